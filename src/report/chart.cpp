#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "html.h"

namespace limn::html {
namespace {

// These lengths are in the SVG's own units.
constexpr double kWidth = 480;
constexpr double kHeight = 240;
constexpr double kLeft = 44;
constexpr double kRight = kWidth - 22;
constexpr double kTop = 10;
constexpr double kBottom = kHeight - 24;

constexpr size_t kMostPoints = 400;
constexpr size_t kMostDots = 40;

struct Point {
  double x;
  double y;
};

/// A long curve is drawn as the means of runs of its points.
std::vector<Point> thinned(const Curve& curve) {
  const size_t run = curve.points.size() / kMostPoints + 1;
  std::vector<Point> points;
  size_t index = 0;
  for (const auto& [iteration, value] : curve.points) {
    if (index % run == 0) points.push_back({});
    const auto count = static_cast<double>(index++ % run + 1);
    points.back().x += (static_cast<double>(iteration) - points.back().x) / count;
    points.back().y += (value - points.back().y) / count;
  }
  return points;
}

/// An axis that covers a range with about five ticks at round numbers.
class Axis {
 public:
  Axis(double low, double high, double least_step) {
    const double rough = std::max((high - low) / 5, least_step);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step_ = power * (rough > 5 * power ? 10 : rough > 2 * power ? 5 : rough > power ? 2 : 1);
    first_ = std::floor(low / step_);
    steps_ = static_cast<int>(std::clamp(std::ceil(high / step_) - first_, 1.0, 10.0));
  }

  int steps() const { return steps_; }
  double tick(int index) const { return (first_ + index) * step_; }
  double place(double value, double from, double to) const {
    return from + (to - from) * (value / step_ - first_) / steps_;
  }

 private:
  double step_;
  double first_;
  int steps_;
};

std::string grid(const Axis& across, const Axis& up) {
  std::string text;
  for (int i = 0; i <= up.steps(); ++i) {
    text += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{:.5g}</text>)",
        kLeft, up.place(up.tick(i), kBottom, kTop), kRight, kLeft - 6,
        up.place(up.tick(i), kBottom, kTop) + 4, up.tick(i));
  }
  for (int i = 0; i <= across.steps(); ++i) {
    text += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{:.0f}</text>)",
                        across.place(across.tick(i), kLeft, kRight), kHeight - 6, across.tick(i));
  }
  return text;
}

std::string line(const std::vector<Point>& points, const Axis& across, const Axis& up) {
  std::string corners;
  std::string dots;
  for (const Point& point : points) {
    const double x = across.place(point.x, kLeft, kRight);
    const double y = up.place(point.y, kBottom, kTop);
    corners += fmt::format("{:.1f},{:.1f} ", x, y);
    if (points.size() > kMostDots) continue;
    dots += fmt::format(
        R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.4g} at iteration {:.0f}</title></circle>)",
        x, y, point.y, point.x);
  }
  return fmt::format(R"(<polyline points="{}"/>{})", corners, dots);
}

}  // namespace

std::string chart(const Chart& chart) {
  std::vector<std::vector<Point>> curves;
  double last = 0;
  double low = std::numeric_limits<double>::infinity();
  double high = -low;
  for (const Curve& curve : chart.curves) {
    for (const Point& point : curves.emplace_back(thinned(curve))) {
      last = std::max(last, point.x);
      low = std::min(low, point.y);
      high = std::max(high, point.y);
    }
  }
  if (!std::isfinite(high - low)) return "";
  const Axis across(0, last, 1);
  const Axis up(low, high, 0.01);

  std::string legend;
  std::string drawing = grid(across, up);
  for (size_t i = 0; i < curves.size(); ++i) {
    if (curves[i].empty()) continue;
    legend += fmt::format(R"( <span class="curve{}">{}</span>)", i, escape(chart.curves[i].name));
    drawing += fmt::format(R"(<g class="curve{}">{}</g>)", i, line(curves[i], across, up));
  }
  return fmt::format(
      R"(<figure><figcaption><b>{0}</b>{1}</figcaption><svg viewBox="0 0 {2} {3}" role="img" )"
      R"(aria-label="{0}">{4}</svg></figure>)",
      escape(chart.title), legend, kWidth, kHeight, drawing);
}

}  // namespace limn::html
