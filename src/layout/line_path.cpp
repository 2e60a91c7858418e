#include "limn/layout/line_path.h"

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn {
namespace {

double distance_between(Point a, Point b) { return std::hypot(a.x - b.x, a.y - b.y); }

Box box_around(const std::vector<Point>& points) {
  const auto [left, right] = std::ranges::minmax(points, {}, &Point::x);
  const auto [top, bottom] = std::ranges::minmax(points, {}, &Point::y);
  const auto pixel = [](double value) {
    return static_cast<int>(std::lrint(std::max(0.0, value)));
  };
  return {pixel(left.x), pixel(top.y), pixel(right.x) - pixel(left.x),
          pixel(bottom.y) - pixel(top.y)};
}

bool has_baseline(const LineOutline& line) {
  return !line.baseline.empty() &&
         distance_between(line.baseline.front(), line.baseline.back()) >= 1;
}

/// How far below the line's middle another baseline passes, in the line's own frame.
std::optional<double> distance_down(const LineOutline& line, const LineOutline& other) {
  const Point start = line.baseline.front();
  const Point end = line.baseline.back();
  const double length = distance_between(start, end);
  const auto seen_from_middle = [&](Point point) {
    const double x = point.x - (start.x + end.x) / 2;
    const double y = point.y - (start.y + end.y) / 2;
    return Point{(x * (end.x - start.x) + y * (end.y - start.y)) / length,
                 (y * (end.x - start.x) - x * (end.y - start.y)) / length};
  };
  const Point from = seen_from_middle(other.baseline.front());
  const Point to = seen_from_middle(other.baseline.back());
  if (from.x >= 0 || to.x <= 0) return std::nullopt;
  return from.y - from.x / (to.x - from.x) * (to.y - from.y);
}

std::optional<double> median_of(std::vector<double> values) {
  if (values.empty()) return std::nullopt;
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

/// A page of very few lines has no spacing to measure, so its polygons' heights stand in.
std::optional<double> line_spacing(const std::vector<LineOutline>& lines) {
  std::vector<double> spacings;
  std::vector<double> heights;
  for (const LineOutline& line : lines) {
    if (!has_baseline(line)) continue;
    std::optional<double> nearest;
    for (const LineOutline& other : lines) {
      const auto down = has_baseline(other) ? distance_down(line, other) : std::nullopt;
      if (down > 2 && (!nearest || down < nearest)) nearest = down;
    }
    if (nearest) spacings.push_back(*nearest);
    const Box box = line.polygon.empty() ? Box() : box_around(line.polygon);
    if (const int side = std::min(box.width, box.height); side > 2) heights.push_back(side);
  }
  const std::optional<double> spacing = median_of(spacings);
  const std::optional<double> height = median_of(heights);
  // The cells of a form lie much further apart than their writing is tall.
  return height && (!spacing || spacing > 2 * *height) ? height : spacing;
}

}  // namespace

LinePath::LinePath(std::vector<Point> baseline, double above, double below)
    : above_(above), below_(below) {
  for (const Point point : baseline) {
    const double step = baseline_.empty() ? 0 : distance_between(baseline_.back(), point);
    if (step > 0) distances_.push_back(distances_.back() + step);
    if (step > 0 || baseline_.empty()) baseline_.push_back(point);
  }
  const double chord = distance_between(baseline.front(), baseline.back());
  direction_ = {(baseline.back().x - baseline.front().x) / chord,
                (baseline.back().y - baseline.front().y) / chord};
}

LinePath::LinePath(const Box& box)
    : LinePath({{1.0 * box.left, 1.0 * box.top}, {1.0 * box.left + box.width, 1.0 * box.top}}, 0,
               box.height) {}

LinePath LinePath::extended(double before, double after) const {
  const auto moved = [&](Point point, double by) {
    return Point{point.x + by * direction_.x, point.y + by * direction_.y};
  };
  std::vector<Point> longer{moved(baseline_.front(), -before)};
  longer.insert(longer.end(), baseline_.begin(), baseline_.end());
  longer.push_back(moved(baseline_.back(), after));
  return {longer, above_, below_};
}

LinePath LinePath::scaled(double factor) const {
  std::vector<Point> points = baseline_;
  for (Point& point : points) point = {point.x * factor, point.y * factor};
  return {points, above_ * factor, below_ * factor};
}

/// Every column is cut in one direction, since a normal that followed each kink would tear letters.
Point LinePath::at(double distance, double down) const {
  const auto i =
      std::upper_bound(distances_.begin() + 1, distances_.end() - 1, distance) - distances_.begin();
  const double share = (distance - distances_[i - 1]) / (distances_[i] - distances_[i - 1]);
  return {std::lerp(baseline_[i - 1].x, baseline_[i].x, share) - down * direction_.y,
          std::lerp(baseline_[i - 1].y, baseline_[i].y, share) + down * direction_.x};
}

Image LinePath::cut_from(const Image& picture) const {
  const Box whole = box(0, 1);
  if (whole.left >= picture.width || whole.top >= picture.height || whole.width == 0 ||
      whole.height == 0)
    throw Error("it lies outside the picture");
  const double width = std::max(1.0, std::round(distances_.back()));
  const double height = std::max(1.0, std::round(above_ + below_));
  if (width * height > std::min(4.0 * picture.width * picture.height + 1e6, 1.0 * kMaxImagePixels))
    throw Error("it is larger than the picture");
  Image line{static_cast<int>(width), static_cast<int>(height)};
  line.rgb.resize(size_t{3} * line.width * line.height);
  for (int64_t x = 0; x < line.width; ++x) {
    const Point top = at(static_cast<double>(x) + 0.5, 0.5 - above_);
    for (int64_t y = 0; y < line.height; ++y) {
      const auto down = static_cast<double>(y);
      const double u = std::clamp(top.x - down * direction_.y - 0.5, 0.0, picture.width - 1.0);
      const double v = std::clamp(top.y + down * direction_.x - 0.5, 0.0, picture.height - 1.0);
      const auto column = static_cast<int64_t>(u);
      const auto row = static_cast<int64_t>(v);
      const int64_t right = column + 1 < picture.width ? 3 : 0;
      const int64_t under = row + 1 < picture.height ? int64_t{3} * picture.width : 0;
      for (int64_t c = 0; c < 3; ++c) {
        const uint8_t* corner = &picture.rgb[3 * (row * picture.width + column) + c];
        const double upper = corner[0] + (u - column) * (corner[right] - corner[0]);
        const double lower = corner[under] + (u - column) * (corner[under + right] - corner[under]);
        line.rgb[3 * (y * line.width + x) + c] = std::lrint(upper + (v - row) * (lower - upper));
      }
    }
  }
  return line;
}

Box LinePath::box(double from, double to) const {
  std::vector<double> stops{from * distances_.back(), to * distances_.back()};
  for (const double distance : distances_) {
    if (distance > stops[0] && distance < stops[1]) stops.push_back(distance);
  }
  std::vector<Point> corners;
  for (const double stop : stops)
    corners.insert(corners.end(), {at(stop, -above_), at(stop, below_)});
  return box_around(corners);
}

std::vector<std::optional<LinePath>> paths_through(const std::vector<LineOutline>& lines) {
  const std::optional<double> spacing = line_spacing(lines);
  std::vector<std::optional<LinePath>> paths;
  for (const LineOutline& line : lines) {
    std::optional<LinePath>& path = paths.emplace_back();
    if (spacing && has_baseline(line)) {
      path = LinePath(line.baseline, 0.8 * *spacing, 0.45 * *spacing)
                 .extended(0.25 * *spacing, 0.35 * *spacing);
    } else if (const Box box = line.polygon.empty() ? Box() : box_around(line.polygon);
               box.width > 0 && box.height > 0) {
      path.emplace(box);
    }
  }
  return paths;
}

}  // namespace limn
