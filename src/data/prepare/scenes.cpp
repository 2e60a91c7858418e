// Lengths and positions are fractions of the picture's side, from its top left corner.
#include "limn/data/scenes.h"

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <string_view>

#include "limn/core/random.h"

namespace limn {
namespace {

using Rgb = std::array<int, 3>;

struct Form {
  std::string_view name;
  /// Whether a point is inside the form as it fills the square from -1 to 1.
  bool (*covers)(double x, double y);
};

struct Colour {
  std::string_view name;
  Rgb rgb;
};

struct Size {
  std::string_view name;
  double radius;
};

struct Place {
  std::string_view name;
  double x;
  double y;
};

/// The positions of two shapes, and the words that relate each to the other.
struct Relation {
  std::array<Place, 2> places;
  std::array<std::string_view, 2> relations;
};

constexpr std::array kForms{
    Form{"circle", [](double x, double y) { return x * x + y * y <= 1; }},
    Form{"square", [](double x, double y) { return std::abs(x) <= 1 && std::abs(y) <= 1; }},
    Form{"triangle", [](double x, double y) { return y <= 1 && 2 * std::abs(x) <= y + 1; }},
};
constexpr std::array kColours{Colour{"red", {235, 50, 45}}, Colour{"green", {45, 200, 70}},
                              Colour{"blue", {55, 105, 250}}, Colour{"yellow", {250, 220, 50}}};
// ImageNet's mean, which an encoder sees as zero. On a dark ground the shapes are a few percent of
// a fresh network's output, and the decoder learns to ignore the picture before they can emerge.
constexpr Rgb kBackground{124, 116, 104};

// These are the largest sizes that keep two shapes apart and inside the picture, so that 32 pixels
// can show them.
constexpr std::array kSizes{Size{"small", 0.16}, Size{"large", 0.22}};
constexpr double kJitter = 0.015;
constexpr Place kLeft{"on the left", 0.255, 0.5};
constexpr Place kRight{"on the right", 0.745, 0.5};
constexpr Place kTop{"at the top", 0.5, 0.255};
constexpr Place kBottom{"at the bottom", 0.5, 0.745};
constexpr std::array kPlaces{kLeft, kRight, kTop, kBottom, Place{"in the middle", 0.5, 0.5}};
constexpr std::array kRelations{Relation{{kLeft, kRight}, {"to the left of", "to the right of"}},
                                Relation{{kTop, kBottom}, {"above", "below"}}};
constexpr double kShareOfPairs = 0.6;

constexpr int kSamplesPerSide = 4;

struct Figure {
  Form form;
  Colour colour;
  Size size;
  Place place;

  std::string name() const { return fmt::format("{} {}", colour.name, form.name); }
  std::string full_name() const { return fmt::format("{} {}", size.name, name()); }
};

template <class Choices>
const auto& pick(const Choices& choices, Random& random) {
  return choices[random.below(std::ssize(choices))];
}

Figure make_figure(const Colour& colour, Place place, Random& random) {
  place.x += kJitter * (2 * random.uniform() - 1);
  place.y += kJitter * (2 * random.uniform() - 1);
  return {pick(kForms, random), colour, pick(kSizes, random), place};
}

std::vector<std::string> describe(const Figure& only) {
  return {fmt::format("a {} {}", only.full_name(), only.place.name),
          fmt::format("a {} {}", only.name(), only.place.name),
          fmt::format("a {}", only.full_name()),
          fmt::format("there is a {} {}", only.full_name(), only.place.name),
          fmt::format("a picture of a {}", only.full_name())};
}

std::vector<std::string> describe(const Figure& first, const Figure& second,
                                  const Relation& relation) {
  const auto& [forward, backward] = relation.relations;
  return {fmt::format("a {} {} a {}", first.full_name(), forward, second.full_name()),
          fmt::format("a {} {} a {}", first.name(), forward, second.name()),
          fmt::format("a {} {} a {}", second.full_name(), backward, first.full_name()),
          fmt::format("a {} and a {}", first.full_name(), second.full_name()),
          fmt::format("there is a {} {} and a {} {}", first.name(), first.place.name, second.name(),
                      second.place.name)};
}

/// How many of a pixel's grid of sample points the figure covers.
int coverage(const Figure& figure, int column, int row, int image_size) {
  const auto from_centre = [&](int pixel, int sample, double centre) {
    return ((pixel + (sample + 0.5) / kSamplesPerSide) / image_size - centre) / figure.size.radius;
  };
  int covered = 0;
  for (int down = 0; down < kSamplesPerSide; ++down) {
    for (int across = 0; across < kSamplesPerSide; ++across) {
      covered += figure.form.covers(from_centre(column, across, figure.place.x),
                                    from_centre(row, down, figure.place.y));
    }
  }
  return covered;
}

void paint(const Figure& figure, Image& image) {
  constexpr int kSamples = kSamplesPerSide * kSamplesPerSide;
  const int size = image.width;
  const auto pixel_at = [&](double position) { return static_cast<int>(position * size); };
  const double radius = figure.size.radius;
  for (int y = pixel_at(figure.place.y - radius); y <= pixel_at(figure.place.y + radius); ++y) {
    for (int x = pixel_at(figure.place.x - radius); x <= pixel_at(figure.place.x + radius); ++x) {
      const int covered = coverage(figure, x, y, size);
      for (int channel = 0; channel < 3; ++channel) {
        uint8_t& value = image.rgb[(y * size + x) * 3 + channel];
        value = (figure.colour.rgb[channel] * covered + value * (kSamples - covered)) / kSamples;
      }
    }
  }
}

Image render(std::initializer_list<Figure> figures, int size) {
  Image image{size, size, std::vector<uint8_t>(size_t{3} * size * size)};
  for (size_t i = 0; i < image.rgb.size(); ++i) image.rgb[i] = kBackground[i % 3];
  for (const Figure& figure : figures) paint(figure, image);
  return image;
}

}  // namespace

Scene draw_scene(uint64_t seed, int64_t index, int image_size) {
  Random random(seed, "scene", index);
  std::vector<Colour> colours(kColours.begin(), kColours.end());
  random.shuffle(colours);
  if (random.uniform() >= kShareOfPairs) {
    const Figure only = make_figure(colours[0], pick(kPlaces, random), random);
    return {render({only}, image_size), describe(only)};
  }
  const Relation& relation = pick(kRelations, random);
  const Figure first = make_figure(colours[0], relation.places[0], random);
  const Figure second = make_figure(colours[1], relation.places[1], random);
  return {render({first, second}, image_size), describe(first, second, relation)};
}

}  // namespace limn
