// cuDNN and cuBLASLt have other engines for VGG's sizes than for the op table's. A card runs these
// at the real sizes, and the emulated module, which has no such engines, at a sliver of them.
#include "backend/host_array.h"
#include "limn/backend/arena.h"
#include "limn/core/random.h"
#include "support/backends.h"

namespace limn::test {
namespace {

class FullSize : public BackendTest {
 protected:
  /// `inputs` and the last argument of `make` are the op's tensors.
  using Make = std::function<ops::Op(const std::vector<Temporary>& inputs, const Tensor& out)>;

  static int64_t sized(int64_t full, int64_t sliver) { return GetParam() == "gpu" ? full : sliver; }

  /// bf16 must agree with fp32, and give the same bits again from a captured graph.
  void expect_agreement(const std::vector<Shape>& inputs, const Shape& output, bool wide_output,
                        const Make& make) {
    if (!backend().info().has_bfloat16) GTEST_SKIP() << "the card has no bf16";
    Arena arena(backend());
    const auto converted = [&](const Tensor& from, DType type) {
      Temporary to = arena.take(type, from.shape);
      backend().run(ops::Copy{.in = from, .out = to});
      return to;
    };
    const auto read = [&](const Tensor& from) {
      return backend().download<float>(converted(from, DType::kFloat32));
    };
    Random random(1, "full size");
    std::vector<Temporary> rounded;
    std::vector<Temporary> full;
    for (const Shape& shape : inputs) {
      std::vector<float> values(shape.elements());
      random.fill_uniform(values, 1);
      const Temporary drawn = arena.take(DType::kFloat32, shape);
      backend().upload(values, drawn);
      rounded.push_back(converted(drawn, DType::kBFloat16));
      full.push_back(converted(rounded.back(), DType::kFloat32));
    }
    const Temporary exact = arena.take(DType::kFloat32, output);
    const Temporary out = arena.take(wide_output ? DType::kFloat32 : DType::kBFloat16, output);
    const ops::Op op = make(rounded, out);
    backend().run(make(full, exact));
    backend().run(op);
    const std::vector<float> expected = read(exact);
    const std::vector<float> found = read(out);
    RelativeError error;
    for (size_t i = 0; i < found.size(); ++i) error.add(found[i], expected[i]);
    EXPECT_LT(error.value(), 0x1p-7) << ops::describe(op);

    backend().run(ops::Fill{out});
    backend().capture([&] { backend().run(op); })->replay();
    EXPECT_TRUE(read(out) == found) << ops::describe(op);
  }
};

TEST_P(FullSize, Convolutions) {
  constexpr ops::ConvParams kSame{.padding = 1};
  for (const auto& [side, in, out] :
       {std::array<int64_t, 3>{224, 8, 64}, {56, 128, 256}, {14, 512, 512}}) {
    const Shape x{sized(16, 1), sized(side, 4), sized(side, 4), sized(in, 8)};
    const Shape y = x.with(3, sized(out, 16));
    const Shape w{y[3], 3, 3, x[3]};
    expect_agreement({x, w, {y[3]}}, y, false, [&](const auto& t, const Tensor& to) {
      return ops::Conv2d{t[0], t[1], t[2], to, kSame, true};
    });
    expect_agreement({y, w}, x, false, [&](const auto& t, const Tensor& to) {
      return ops::Conv2dBackwardData{t[0], t[1], to, kSame};
    });
    expect_agreement({x, y}, w, true, [&](const auto& t, const Tensor& to) {
      return ops::Conv2dBackwardFilter{t[0], t[1], to, kSame};
    });
  }
}

TEST_P(FullSize, Products) {
  // A recurrent step, the output layer, and fc6 with a quarter of its outputs.
  for (const auto& [rows, in, out] :
       {std::array<int64_t, 3>{80, 512, 2048}, {960, 512, 9600}, {16, 25088, 1024}}) {
    const Shape x{sized(rows, 8), sized(in, 16)};
    const Shape y{x[0], sized(out, 24)};
    const Shape w{y[1], x[1]};
    expect_agreement({x, w, {y[1]}}, y, false, [](const auto& t, const Tensor& to) {
      return ops::Gemm{.a = t[0], .b = t[1], .bias = t[2], .out = to, .transpose_b = true};
    });
    expect_agreement({y, w}, x, false, [](const auto& t, const Tensor& to) {
      return ops::Gemm{.a = t[0], .b = t[1], .out = to};
    });
    expect_agreement({y, x}, w, true, [](const auto& t, const Tensor& to) {
      return ops::Gemm{.a = t[0], .b = t[1], .out = to, .transpose_a = true};
    });
  }
}

INSTANTIATE_TEST_SUITE_P(On, FullSize, ::testing::Values("emulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace limn::test
