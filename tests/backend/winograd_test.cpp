// Winograd's rounding is spread over a tile, so it is held to a norm, and not element by element as
// in the op table.
#include <omp.h>

#include <array>

#include "backend/host_array.h"
#include "support/backends.h"
#include "support/vgg_layers.h"

namespace limn::test {
namespace {

constexpr double kLimit = 2e-5;

struct Layer {
  int64_t images, height, width, inputs, outputs;
  int padding = 1;

  Shape input() const { return {images, height, width, inputs}; }
  Shape filter() const { return {outputs, 3, 3, inputs}; }
  Shape output() const {
    const int64_t growth = int64_t{2} * padding - 2;
    return {images, height + growth, width + growth, outputs};
  }
};

std::ostream& operator<<(std::ostream& out, const Layer& layer) {
  return out << to_string(layer.input()) << " to " << to_string(layer.output());
}

/// One pixel; tiles of both sizes, whole and cut; channels that fill no vector, no run and no
/// panel; more tiles than one block holds; and each padding.
const std::vector<Layer> kOddLayers{{1, 1, 1, 1, 1},     {2, 2, 3, 3, 5},      {1, 8, 12, 16, 16},
                                    {3, 7, 5, 17, 33},   {1, 14, 14, 70, 130}, {37, 9, 6, 24, 20},
                                    {2, 48, 54, 19, 18}, {1, 53, 49, 32, 67},  {2, 9, 11, 9, 20, 0},
                                    {2, 6, 5, 20, 9, 2}, {1, 50, 51, 5, 4, 0}, {2, 5, 5, 300, 7}};

/// A layer's operands, and what a back end makes of them.
struct Passes {
  Passes(Backend& backend, const Layer& layer)
      : x(layer.input(), 1, true),
        w(layer.filter(), 2),
        dy(layer.output(), 3),
        y(layer.output(), 4),
        dx(layer.input(), 5),
        dw(layer.filter(), 6) {
    const ops::ConvParams params{.padding = layer.padding};
    backend.run(ops::Conv2d{x, w, {}, y, params});
    backend.run(ops::Conv2dBackwardData{dy, w, dx, params});
    backend.run(ops::Conv2dBackwardFilter{x, dy, dw, params});
    EXPECT_TRUE(y.guards_hold() && dx.guards_hold() && dw.guards_hold()) << layer;
  }

  HostArray x, w, dy, y, dx, dw;
};

double error_between(const HostArray& found, const HostArray& expected) {
  RelativeError error;
  for (int64_t i = 0, count = found.elements(); i < count; ++i) error.add(found[i], expected[i]);
  return error.value();
}

/// Of the forward pass and the two gradients against float64, on a sample of their elements.
std::array<double, 3> sampled_errors(const Layer& l, const Passes& p) {
  const int64_t height = l.output()[1];
  const int64_t width = l.output()[2];
  // The input pixel that a tap brings to an output pixel; with `back`, the other way. -1 if none.
  const auto partner = [&](int64_t pixel, int64_t tap, bool back) -> int64_t {
    const int64_t from_height = back ? l.height : height, from_width = back ? l.width : width;
    const int64_t to_height = back ? height : l.height, to_width = back ? width : l.width;
    const int64_t sign = back ? -1 : 1;
    const int64_t y = pixel / from_width % from_height + sign * (tap / 3 - l.padding);
    const int64_t x = pixel % from_width + sign * (tap % 3 - l.padding);
    if (y < 0 || y >= to_height || x < 0 || x >= to_width) return -1;
    return (pixel / from_width / from_height * to_height + y) * to_width + x;
  };
  Random random(7, "samples");
  RelativeError forward, data, filter;
  for (int sample = 0; sample < 400; ++sample) {
    const int64_t i = random.below(p.y.elements());
    const int64_t j = random.below(p.dx.elements());
    double y = 0, dx = 0;
    for (int64_t tap = 0; tap < 9; ++tap) {
      const int64_t in = partner(i / l.outputs, tap, false);
      for (int64_t c = 0; in >= 0 && c < l.inputs; ++c) {
        y += p.x[in * l.inputs + c] * p.w[(i % l.outputs * 9 + tap) * l.inputs + c];
      }
      const int64_t out = partner(j / l.inputs, tap, true);
      for (int64_t k = 0; out >= 0 && k < l.outputs; ++k) {
        dx += p.dy[out * l.outputs + k] * p.w[(k * 9 + tap) * l.inputs + j % l.inputs];
      }
    }
    forward.add(p.y[i], y);
    data.add(p.dx[j], dx);
  }
  for (int64_t sample = 0; sample < 27; ++sample) {
    const int64_t k = random.below(l.outputs), c = random.below(l.inputs), tap = sample % 9;
    double dw = 0;
    for (int64_t pixel = 0; pixel < l.images * height * width; ++pixel) {
      const int64_t in = partner(pixel, tap, false);
      if (in >= 0) dw += p.x[in * l.inputs + c] * p.dy[pixel * l.outputs + k];
    }
    filter.add(p.dw[(k * 9 + tap) * l.inputs + c], dw);
  }
  return {forward.value(), data.value(), filter.value()};
}

class Winograd : public BackendTest {
 protected:
  static std::unique_ptr<Backend> winograd() {
    return open_backend(GetParam(), CpuConvolutions::kWinogradWherePossible);
  }
  static std::unique_ptr<Backend> direct() {
    return open_backend(GetParam(), CpuConvolutions::kAlwaysDirect);
  }
};

TEST_P(Winograd, AgreesWithOneDnnAndFloat64AtAnySize) {
  for (const Layer& layer : kOddLayers) {
    const Passes ours(*winograd(), layer);
    const Passes reference(*direct(), layer);
    EXPECT_LT(error_between(ours.y, reference.y), kLimit) << layer;
    EXPECT_LT(error_between(ours.dx, reference.dx), kLimit) << layer;
    EXPECT_LT(error_between(ours.dw, reference.dw), kLimit) << layer;
    EXPECT_THAT(sampled_errors(layer, ours), ::testing::Each(::testing::Lt(kLimit))) << layer;
  }
}

TEST_P(Winograd, AddsToTheFiltersGradient) {
  const Layer layer{3, 7, 5, 17, 33};
  const Passes passes(*winograd(), layer);
  const std::vector<float> once = passes.dw.copy();
  winograd()->run(ops::Conv2dBackwardFilter{passes.x, passes.dy, passes.dw, {1, 1}, true});
  for (size_t i = 0; i < once.size(); ++i) ASSERT_EQ(passes.dw[i], 2 * once[i]) << i;
}

TEST_P(Winograd, FusesTheBiasTheReluAndThePooling) {
  for (const Layer& layer : kOddLayers) {
    const Shape whole = layer.output();
    if (whole[1] < 2) continue;
    const HostArray x(layer.input(), 1), w(layer.filter(), 2), bias({layer.outputs}, 3);
    const ops::ConvParams params{.padding = layer.padding};
    const HostArray expected(whole, 4);
    direct()->run(ops::Conv2d{x, w, bias, expected, params, true});

    for (const auto& backend : {winograd(), direct()}) {
      const Shape half{whole[0], whole[1] / 2, whole[2] / 2, whole[3]};
      const HostArray y(whole, 5), apart(half, 6), fused(half, 7);
      backend->run(ops::Conv2d{x, w, bias, y, params, true});
      EXPECT_LT(error_between(y, expected), kLimit) << layer;
      backend->run(ops::Pool2d{y, apart, ops::kMaxPool2x2});
      backend->run(ops::Conv2d{x, w, bias, fused, params, true, true});
      EXPECT_TRUE(fused.copy() == apart.copy() && fused.guards_hold()) << layer;
    }
  }
}

TEST_P(Winograd, GivesTheSameBitsOnAnyNumberOfThreads) {
  const auto backend = winograd();
  const int usual = omp_get_max_threads();
  for (const Layer& layer : {Layer{1, 14, 14, 70, 130}, Layer{2, 48, 54, 19, 18}}) {
    omp_set_num_threads(1);
    const Passes alone(*backend, layer);
    for (const int threads : {2, 7}) {
      omp_set_num_threads(threads);
      const Passes shared(*backend, layer);
      EXPECT_TRUE(shared.y.copy() == alone.y.copy() && shared.dx.copy() == alone.dx.copy() &&
                  shared.dw.copy() == alone.dw.copy())
          << layer << " on " << threads;
    }
  }
  omp_set_num_threads(usual);
}

LIMN_TEST_ON_EVERY_CPU_TARGET(Winograd);

TEST(VggOnTheCpu, EachLayerIsCloseToFloat64) {
  const auto backend = open_backend("cpu");
  for (const auto& [side, inputs, outputs] : vgg_layers(3)) {
    const Layer layer{16, side, side, inputs, outputs};
    const auto errors = sampled_errors(layer, Passes(*backend, layer));
    EXPECT_THAT(errors, ::testing::Each(::testing::Lt(kLimit))) << layer;
    std::cout << layer << ": " << ::testing::PrintToString(errors) << '\n';
  }
}

}  // namespace
}  // namespace limn::test
