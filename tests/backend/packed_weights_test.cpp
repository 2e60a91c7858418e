#include <algorithm>

#include "backend/host_array.h"
#include "support/backends.h"

namespace limn::test {
namespace {

/// Uses one tensor as a filter and as a matrix, both ways round. Each is packed differently.
class PackedWeights : public ::testing::Test {
 protected:
  static constexpr int64_t kChannels = 32;
  static constexpr int64_t kCount = 9 * kChannels * kChannels;

  std::vector<float> results_with(const Tensor& weights) const {
    const HostArray images({1, 16, 16, kChannels}, 1), maps(images.shape, 2);
    const HostArray rows({4, 96}, 3), straight(rows.shape, 4), turned(rows.shape, 5);
    backend->run(
        ops::Conv2d{images, weights.reshape({kChannels, 3, 3, kChannels}), {}, maps, {1, 1}});
    backend->run(ops::Gemm{rows, weights.reshape({96, 96}), {}, straight});
    backend->run(ops::Gemm{rows, weights.reshape({96, 96}), {}, turned, false, true});
    std::vector<float> all = maps.copy();
    for (const HostArray* part : {&straight, &turned}) {
      all.insert(all.end(), part->values().begin(), part->values().end());
    }
    return all;
  }

  /// The third use is the first from a kept copy alone.
  void expect_current(const Tensor& weights) const {
    const HostArray undeclared({kCount}, 0);
    std::copy_n(weights.as<float>(), kCount, undeclared.as<float>());
    const std::vector<float> expected = results_with(undeclared);
    for (int use = 0; use < 3; ++use) EXPECT_TRUE(results_with(weights) == expected) << use;
  }

  std::unique_ptr<Backend> backend = open_backend("cpu");
};

TEST_F(PackedWeights, FollowEveryChange) {
  const Buffer buffer(*backend, DType::kFloat32, {kCount});
  const Tensor& weights = buffer.tensor();
  backend->declare_weights(weights);
  backend->upload(HostArray({kCount}, 6).values(), weights);
  expect_current(weights);

  backend->upload(std::vector{5.0F}, weights.slice(kCount - 1, 1));
  expect_current(weights);

  const HostArray gradient({kCount}, 7), rate({1}, 8);
  backend->run(ops::OptimizerStep{.weights = weights,
                                  .gradient = gradient,
                                  .rate = rate,
                                  .guard = rate,
                                  .rule = {.optimizer = ops::Optimizer::kSgd, .clip = 1}});
  expect_current(weights);

  backend->zero(weights.slice(3, 5000));
  expect_current(weights);
}

TEST_F(PackedWeights, AreKeptOnlyWhileDeclared) {
  const HostArray weights({kCount}, 6);
  const auto change_unannounced = [&] { weights.values()[0] += 1; };
  backend->declare_weights(weights);
  expect_current(weights);
  const std::vector<float> before = results_with(weights);
  change_unannounced();
  EXPECT_TRUE(results_with(weights) == before);

  backend->trim();
  expect_current(weights);
  backend->forget_weights(weights);
  change_unannounced();
  expect_current(weights);
}

TEST(ZeroOnTheCpu, ClearsExactlyWhatItIsGiven) {
  const auto backend = open_backend("cpu");
  const Buffer buffer(*backend, DType::kFloat32, {100'000});
  for (const auto& [first, count] :
       std::vector<std::array<int64_t, 2>>{{0, 100'000}, {7, 50}, {1000, 1030}, {1021, 70'001}}) {
    backend->run(ops::Fill{buffer.tensor(), 1});
    backend->zero(buffer.tensor().slice(first, count));
    std::vector<float> expected(100'000, 1);
    std::fill_n(&expected[first], count, 0);
    EXPECT_TRUE(backend->download<float>(buffer.tensor()) == expected) << first;
  }
}

}  // namespace
}  // namespace limn::test
