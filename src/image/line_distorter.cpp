#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "limn/image/text_line.h"

namespace limn {
namespace {

double draw_normal(Random& random, double deviation) {
  float value = 0;
  random.fill_normal({&value, 1}, static_cast<float>(deviation));
  return value;
}

/// Draws by rejection from all the angles that are not vanishingly rare.
double draw_von_mises(Random& random, double concentration) {
  const double widest = std::min(std::numbers::pi, 10 / std::sqrt(concentration));
  while (true) {
    const double angle = (2 * random.uniform() - 1) * widest;
    if (random.uniform() < std::exp(concentration * (std::cos(angle) - 1))) return angle;
  }
}

/// Half the side of a kernel of 3 to 15 cells.
int draw_radius(Random& random, double rate) {
  std::array<double, 7> sums{};
  for (size_t i = 0; i < sums.size(); ++i)
    sums[i] = (i > 0 ? sums[i - 1] : 0) + std::pow(1 - rate, 2 * i);
  return 1 + static_cast<int>(std::ranges::lower_bound(sums, random.uniform() * sums.back()) -
                              sums.begin());
}

/// A line with a margin of paper, so that reading near its edge needs no test.
class MarginedInk {
 public:
  MarginedInk(const Ink& line, int64_t margin)
      : margin_(margin),
        stride_(line.height + 2 * margin),
        values_((line.width + 2 * margin) * stride_) {
    for (int64_t x = 0; x < line.width; ++x)
      std::copy_n(&line.values[x * line.height], line.height,
                  &values_[(x + margin) * stride_ + margin]);
  }

  /// Calls `take(i, value)` for `count` bilinear samples down a column, from (x, y) on.
  template <class Take>
  void sample(float x, float y, int64_t count, const Take& take) const {
    x += static_cast<float>(margin_);
    y += static_cast<float>(margin_);
    const auto column = static_cast<int64_t>(x);
    const auto row = static_cast<int64_t>(y);
    const float* left = &values_[column * stride_ + row];
    const float* right = left + stride_;
    const float across = x - static_cast<float>(column);
    const float down = y - static_cast<float>(row);
    for (int64_t i = 0; i < count; ++i) {
      const float upper = left[i] + across * (right[i] - left[i]);
      const float lower = left[i + 1] + across * (right[i + 1] - left[i + 1]);
      take(i, upper + down * (lower - upper));
    }
  }

 private:
  int64_t margin_;
  int64_t stride_;
  std::vector<float> values_;
};

/// Dilates or erodes. Laia's kernels suit lines of 128 pixels, and would wipe out the strokes of a
/// smaller one, so their cells are scaled with the height.
template <class Choose>
void morph(Ink& line, Random& random, double size_rate, double cell_rate, const Choose& choose) {
  const float cell = static_cast<float>(line.height) / 128;
  const int rows = draw_radius(random, size_rate);
  const int columns = draw_radius(random, size_rate);
  const MarginedInk before(line,
                           std::lrint(cell * static_cast<float>(std::max(rows, columns))) + 3);
  for (int across = -columns; across <= columns; ++across) {
    for (int down = -rows; down <= rows; ++down) {
      const double distance = std::hypot(across, down);
      if (distance == 0 || random.uniform() >= std::exp(-cell_rate * distance)) continue;
      for (int64_t x = 0; x < line.width; ++x) {
        float* column = &line.values[x * line.height];
        before.sample(static_cast<float>(x) + cell * static_cast<float>(across),
                      cell * static_cast<float>(down), line.height,
                      [&](int64_t y, float value) { column[y] = choose(column[y], value); });
      }
    }
  }
}

/// Random shifts at the knots of a grid, blended in between, so that each letter changes in its own
/// way (Wigington et al., 2017). The ends stay where they are, so no ink leaves by them.
class GridShifts {
 public:
  static constexpr int64_t kCellsDown = 3;
  using Column = std::array<float, kCellsDown + 1>;

  GridShifts(const Ink& line, double deviation, Random& random)
      : cells_(std::max<int64_t>(1, kCellsDown * line.width / line.height)),
        cells_per_column_(static_cast<float>(cells_) / static_cast<float>(line.width)),
        knots_(cells_ + 1) {
    for (int64_t i = 1; deviation > 0 && i < cells_; ++i)
      random.fill_normal(knots_[i], static_cast<float>(deviation));
  }

  Column at_column(int64_t x) const {
    const float place = (static_cast<float>(x) + 0.5F) * cells_per_column_;
    const int64_t cell = std::min(static_cast<int64_t>(place), cells_ - 1);
    Column column{};
    for (size_t i = 0; i < column.size(); ++i)
      column[i] = std::lerp(knots_[cell][i], knots_[cell + 1][i], place - static_cast<float>(cell));
    return column;
  }

  /// `depth` is a share of the height, and under 1.
  static float at_depth(const Column& column, float depth) {
    const float place = depth * kCellsDown;
    const auto cell = static_cast<size_t>(place);
    return column[cell] + (place - static_cast<float>(cell)) * (column[cell + 1] - column[cell]);
  }

 private:
  int64_t cells_;
  float cells_per_column_;
  std::vector<Column> knots_;
};

/// Scale, shear and rotation about the centre, then a shift, and then the grid's shifts.
struct LineWarp {
  double scale = 1;
  double shear = 0;
  double angle = 0;
  double shift_x = 0;
  double shift_y = 0;
  double grid_deviation = 0;

  Ink apply(const Ink& line, int64_t narrowest, int64_t widest, Random& random) const {
    const auto width = static_cast<double>(line.width);
    const auto height = static_cast<double>(line.height);
    const double xx = scale * std::cos(angle);
    const double yx = scale * std::sin(angle);
    const double xy = xx * shear - yx;
    const double yy = yx * shear + xx;
    const double extent = std::abs(xx) * width + std::abs(xy) * height + std::abs(shift_x);
    Ink out{std::clamp<int64_t>(std::lrint(extent), narrowest, widest), line.height};
    out.values.resize(out.width * out.height);

    const MarginedInk source(line, 2);
    const GridShifts sideways(out, grid_deviation, random);
    const GridShifts downwards(out, grid_deviation, random);
    const double area = scale * scale;
    for (int64_t x = 0; x < out.width; ++x) {
      const double across =
          ((static_cast<double>(x) + 0.5) / static_cast<double>(out.width) - 0.5) * extent -
          shift_x / 2;
      const double top = (1 - height) / 2 - shift_y;
      double u = (yy * across - xy * top) / area + (width - 1) / 2;
      double v = (xx * top - yx * across) / area + (height - 1) / 2;
      const GridShifts::Column u_shifts = sideways.at_column(x);
      const GridShifts::Column v_shifts = downwards.at_column(x);
      for (int64_t y = 0; y < out.height; ++y, u -= xy / area, v += xx / area) {
        const float depth = static_cast<float>(y) / static_cast<float>(out.height);
        const double from_x = u + GridShifts::at_depth(u_shifts, depth);
        const double from_y = v + GridShifts::at_depth(v_shifts, depth);
        if (from_x <= -1 || from_x >= width || from_y <= -1 || from_y >= height) continue;
        source.sample(static_cast<float>(from_x), static_cast<float>(from_y), 1,
                      [&](int64_t, float value) { out.values[x * out.height + y] = value; });
      }
    }
    return out;
  }
};

}  // namespace

Ink LineDistorter::operator()(const Ink& line, int64_t narrowest, int64_t widest,
                              Random& random) const {
  const auto happens = [&](double probability) { return random.uniform() < probability; };
  const auto width = static_cast<double>(line.width);
  const auto height = static_cast<double>(line.height);
  LineWarp warp;
  if (happens(scale_prob)) warp.scale = std::exp(draw_normal(random, scale_stdv));
  if (happens(shear_prob)) warp.shear = draw_von_mises(random, shear_prec);
  if (happens(rotate_prob))
    warp.angle = draw_von_mises(random, rotate_prec * std::max(width / height, height / width));
  if (happens(translate_prob)) {
    warp.shift_x = draw_normal(random, translate_stdv) * width;
    warp.shift_y = draw_normal(random, translate_stdv) * height;
  }
  if (happens(grid_prob)) warp.grid_deviation = grid_stdv * height;
  Ink out = warp.apply(line, narrowest, widest, random);
  if (happens(dilate_prob))
    morph(out, random, dilate_srate, dilate_rrate, [](float a, float b) { return a > b ? a : b; });
  if (happens(erode_prob))
    morph(out, random, erode_srate, erode_rrate, [](float a, float b) { return a < b ? a : b; });
  return out;
}

}  // namespace limn
