// Where a line of text runs through a picture.
#pragma once

#include <optional>
#include <vector>

#include "limn/image/image.h"

namespace limn {

struct Point {
  double x = 0;
  double y = 0;
};

struct Box {
  int left = 0;
  int top = 0;
  int width = 0;
  int height = 0;
};

/// A band along a baseline, which may be curved or run in any direction.
class LinePath {
 public:
  /// The baseline must have two different points.
  LinePath(std::vector<Point> baseline, double above, double below);
  /// The whole of a box, which must not be empty.
  explicit LinePath(const Box& box);

  /// The same band, made longer at its two ends.
  LinePath extended(double before, double after) const;
  LinePath scaled(double factor) const;
  /// Straightens the band. Throws if it lies outside the picture, or is far too long.
  Image cut_from(const Image& picture) const;
  /// Around a part of the band, whose ends are given as shares of its length.
  Box box(double from, double to) const;

 private:
  Point at(double distance, double down) const;

  std::vector<Point> baseline_;
  std::vector<double> distances_{0};  ///< Along it, to each point.
  Point direction_;                   ///< From its first point to its last.
  double above_;
  double below_;
};

/// A line as a page's file gives it. Either list may be empty.
struct LineOutline {
  std::vector<Point> baseline;
  std::vector<Point> polygon;
};

/// Polygons often clip the letters, so each band is sized by the spacing of the page's baselines. A
/// line without a baseline gets its polygon's box, and one with neither gets nothing.
std::vector<std::optional<LinePath>> paths_through(const std::vector<LineOutline>& lines);

}  // namespace limn
