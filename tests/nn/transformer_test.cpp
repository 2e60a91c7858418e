#include "limn/core/random.h"
#include "limn/nn/loss.h"
#include "limn/nn/transformer_block.h"
#include "support/backends.h"

namespace limn::test {
namespace {

using ::testing::FloatNear;

class Transformer : public ::testing::TestWithParam<std::string> {
 protected:
  static constexpr int64_t kWidth = 16;

  void SetUp() override {
    if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
    device = std::make_unique<nn::Device>(open_backend(GetParam()), DType::kFloat32);
    key = device->upload(nn::random_key(1));
  }

  Temporary draw(const Shape& shape, int64_t seed) const {
    std::vector<float> values(shape.elements());
    Random(seed, "transformer").fill_uniform(values, 1);
    return device->upload(values, DType::kFloat32, shape);
  }

  std::vector<float> read(const Tensor& tensor) const {
    return device->backend().download<float>(tensor);
  }

  /// Only the parameters that match `pattern` get gradients.
  static void train_only(nn::Parameters& parameters, const std::string& pattern) {
    parameters.allocate(std::vector<nn::GroupRule>{{"trained", pattern}});
    nn::Scope(parameters, "").initialize(1);
    parameters.groups().front().unfreeze();
  }

  std::unique_ptr<nn::Device> device;
  Temporary key;
};

TEST_P(Transformer, ValuesLearnThoughTheQueriesAreFrozen) {
  const auto gradient_of_values = [&](const std::string& pattern) {
    nn::Parameters parameters(*device);
    const nn::SelfAttention attention({parameters, ""}, {"q.", "k.", "v.", "o."}, {kWidth, 2});
    train_only(parameters, pattern);
    nn::Tape tape(*device, key);
    const nn::Value x(draw({6, kWidth}, 1));
    tape.add_gradient(attention(tape, x, {{3}}), draw({6, kWidth}, 2));
    tape.backward();
    return read(nn::Scope(parameters, "v.weight").parameters().at(0)->gradient);
  };
  const std::vector<float> alone = gradient_of_values("v.*");
  EXPECT_GT(std::ranges::max(alone), 0.01);
  EXPECT_EQ(alone, gradient_of_values("*"));
}

TEST_P(Transformer, AGpuProjectsQueriesKeysAndValuesInOneProductAndKeepsNoWeights) {
  constexpr int64_t kLength = 512;
  nn::Parameters parameters(*device);
  const nn::SelfAttention attention({parameters, ""}, {"q.", "k.", "v.", "o."}, {kWidth, 1});
  train_only(parameters, "*");
  const nn::Value x(draw({kLength, kWidth}, 1));
  const Temporary gradient = draw({kLength, kWidth}, 2);
  const std::vector<TimedOp> timed = device->backend().time_ops([&] {
    nn::Tape tape(*device, key);
    tape.add_gradient(attention(tape, x, {{kLength}}), gradient);
    tape.backward();
  });
  const auto is_product = [](const TimedOp& each) {
    return std::holds_alternative<ops::Gemm>(each.op);
  };
  // Each projection has a product and a gradient, and the output's passes a gradient back.
  EXPECT_EQ(std::ranges::count_if(timed, is_product), device->info().is_gpu ? 5 : 9);
  EXPECT_LT(device->arena().take_high_water(), kLength * kLength * sizeof(float) / 2);
}

TEST_P(Transformer, TheCacheTakesATokenInPlaceAndAllocatesNothing) {
  constexpr int64_t kLength = 40;
  nn::KeyValueCache cache(*device,
                          {.layers = 1, .width = kWidth, .hypotheses = 2, .length = kLength});
  const Temporary token = draw({2, 2 * kWidth}, 1);
  cache.begin_token(2);
  const void* place = cache.append(0, token).both.tensor().data;
  const size_t bytes = device->arena().bytes_in_use();
  for (int64_t length = 2; length <= kLength; ++length) {
    cache.begin_token(2);
    const nn::KeyValues all = cache.append(0, token);
    EXPECT_EQ(all.both.tensor().data, place);
    EXPECT_EQ(all.length, length);
    EXPECT_EQ(device->arena().bytes_in_use(), bytes);
  }
}

TEST_P(Transformer, TheLossInChunksEqualsTheWholeAndTakesLessMemory) {
  constexpr int64_t kRows = 200;
  constexpr int64_t kClasses = 1024;
  struct Found {
    std::vector<float> losses, grad_hidden, grad_weight;
    size_t bytes;
  };
  const auto run = [&](int64_t most_logits) {
    nn::Parameters parameters(*device);
    const nn::Linear output({parameters, ""}, "", {kWidth, kClasses});
    train_only(parameters, "*");
    std::vector<int32_t> tokens(kRows);
    for (int32_t i = 0; i < kRows; ++i) tokens[i] = i % 9 == 0 ? ops::kNone : 5 * i;
    const Temporary targets = device->upload(tokens);
    const Temporary weights = draw({kRows}, 3);

    Found found;
    nn::Tape tape(*device, key);
    const nn::Value hidden(draw({kRows, kWidth}, 4));
    tape.record(hidden, [&](const Temporary& gradient) { found.grad_hidden = read(gradient); });
    device->arena().take_high_water();
    found.losses = read(nn::linear_cross_entropy(tape, output, hidden,
                                                 {targets, weights, kClasses, 0.1F}, most_logits));
    tape.backward();
    found.grad_weight = read(parameters.all().front().gradient);
    found.bytes = device->arena().take_high_water();
    return found;
  };
  device->arena().reserve(size_t{8} << 20);
  const Found whole = run(nn::kMostLogits);
  const Found chunked = run(64 * kClasses);
  EXPECT_THAT(chunked.losses, ::testing::Pointwise(FloatNear(1e-5F), whole.losses));
  EXPECT_THAT(chunked.grad_hidden, ::testing::Pointwise(FloatNear(1e-5F), whole.grad_hidden));
  EXPECT_THAT(chunked.grad_weight, ::testing::Pointwise(FloatNear(1e-5F), whole.grad_weight));
  EXPECT_LT(chunked.bytes, whole.bytes / 2);
}

LIMN_TEST_ON_EVERY_BACKEND(Transformer);

}  // namespace
}  // namespace limn::test
