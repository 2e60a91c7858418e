#include "support/backends.h"
#include "support/vgg_layers.h"

namespace limn::test {
namespace {

Tensor shaped(const Shape& shape) {
  static float unread = 0;
  return {&unread, DType::kFloat32, shape};
}

// oneDNN falls back without a word to reference loops that are a hundred times slower.
TEST(CpuConvolution, NoVggLayerFallsToAReferenceKernel) {
  struct Scale {
    int64_t images, narrower, smaller;
  };
  for (const Scale scale : {Scale{1, 1, 1}, Scale{16, 1, 1}, Scale{16, 8, 4}}) {
    for (const auto& [full_side, full_inputs, full_outputs] : vgg_layers(3)) {
      const int64_t side = full_side / scale.smaller;
      const int64_t inputs = full_inputs == 3 ? 3 : full_inputs / scale.narrower;
      const int64_t outputs = full_outputs / scale.narrower;
      const Tensor x = shaped({scale.images, side, side, inputs});
      const Tensor w = shaped({outputs, 3, 3, inputs});
      const Tensor y = shaped({scale.images, side, side, outputs});
      const ops::ConvParams same{.padding = 1};
      for (const ops::Op& op : {ops::Op(ops::Conv2d{x, w, shaped({outputs}), y, same, true}),
                                ops::Op(ops::Conv2dBackwardData{y, w, x, same}),
                                ops::Op(ops::Conv2dBackwardFilter{x, y, w, same})}) {
        EXPECT_THAT(cpu_convolution_kernel(op),
                    AllOf(Not(HasSubstr("ref")), ::testing::ContainsRegex("winograd|:")))
            << ops::describe(op);
      }
    }
  }
}

TEST(CpuConvolution, WinogradTakesOnlyWhatItIsFasterAt) {
  open_backend("cpu");
  const auto by_winograd = [](int64_t side, int64_t inputs, int64_t window, int stride) {
    const ops::ConvParams params{stride, static_cast<int>(window / 2)};
    const int64_t steps = params.output_size(side, window);
    return cpu_convolution_kernel(ops::Conv2d{shaped({1, side, side, inputs}),
                                              shaped({512, window, window, inputs}),
                                              {},
                                              shaped({1, steps, steps, 512}),
                                              params}) == "winograd";
  };
  EXPECT_TRUE(by_winograd(224, 64, 3, 1));
  EXPECT_TRUE(by_winograd(14, 512, 3, 1));
  EXPECT_FALSE(by_winograd(224, 3, 3, 1));
  EXPECT_FALSE(by_winograd(7, 512, 3, 1));
  EXPECT_FALSE(by_winograd(56, 64, 3, 2));
  EXPECT_FALSE(by_winograd(56, 64, 1, 1));
}

}  // namespace
}  // namespace limn::test
