// The caches of cuDNN's and cuBLASLt's plans are bounded, and evicting from them changes nothing.
#include <optional>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/graph.h"
#include "emulator/emulator_test.h"
#include "limn/core/random.h"

namespace limn::test {
namespace {

constexpr size_t kCapacity = 2;
constexpr size_t kWorkspaceLimit = size_t{1} << 30;

class PlanEviction : public EmulatorTest {
 protected:
  Tensor random(const Shape& shape) {
    std::vector<float> values(shape.elements());
    random_.fill_uniform(values, 1);
    const Tensor tensor = buffers_.emplace_back(*backend_, DType::kFloat32, shape).tensor();
    backend_->upload(values, tensor);
    return tensor;
  }

  ops::Conv2d convolution(int64_t width) {
    return {random({1, 4, width, 8}), random({8, 3, 3, 8}), {}, random({1, 4, width, 8}), {1, 1}};
  }

  ops::Gemm product(int64_t rows) {
    return {random({rows, 16}), random({16, 8}), {}, random({rows, 8})};
  }

  /// Runs enough new shapes to evict every plan, without waiting for any of them.
  void evict_all(cuda::Convolutions& convolutions) {
    for (int64_t width = 5; width < 8; ++width) convolutions.run(convolution(width));
    EXPECT_EQ(convolutions.cached_problems(), kCapacity);
  }

  /// Reads the tensor and then clears it, so that a later result cannot pass by being stale.
  std::vector<float> take(const Tensor& out) {
    std::vector<float> values = backend_->download<float>(out);
    backend_->zero(out);
    return values;
  }

  static int64_t launches() { return emulator::device().counters.single_launches; }

  GpuFacts facts_;
  std::unique_ptr<cuda::CudaBackend> backend_ = cuda::CudaBackend::open({}, facts_);
  cuda::Stream& queue_ = backend_->stream();
  std::vector<Buffer> buffers_;
  Random random_{1, "plan eviction"};
};

TEST_F(PlanEviction, AQueuedConvolutionFinishesBeforeItsPlanIsDestroyed) {
  cuda::Convolutions convolutions(queue_, {}, kWorkspaceLimit, kCapacity);
  const ops::Conv2d op = convolution(4);
  convolutions.run(op);
  evict_all(convolutions);
  const std::vector<float> first = take(op.out);
  convolutions.run(op);
  EXPECT_EQ(take(op.out), first);
}

TEST_F(PlanEviction, AGraphKeepsItsPlansUntilItsLastLaunchHasFinished) {
  cuda::Convolutions convolutions(queue_, {}, kWorkspaceLimit, kCapacity);
  const ops::Conv2d op = convolution(4);
  convolutions.run(op);
  const std::vector<float> eager = take(op.out);
  std::optional<cuda::Graph> graph(std::in_place, queue_, [&] { convolutions.run(op); });
  evict_all(convolutions);
  graph->launch();
  graph.reset();
  EXPECT_EQ(take(op.out), eager);
}

TEST_F(PlanEviction, AStepWithMoreShapesThanFitCanStillBeCaptured) {
  cuda::Convolutions convolutions(queue_, {}, kWorkspaceLimit, kCapacity);
  const std::vector ops{convolution(4), convolution(5), convolution(6)};
  const auto step = [&] {
    for (const ops::Conv2d& op : ops) convolutions.run(op);
  };
  step();
  const std::vector<float> eager = take(ops[0].out);
  cuda::Graph(queue_, step).launch();
  EXPECT_EQ(take(ops[0].out), eager);
}

TEST_F(PlanEviction, AConvolutionGetsTheSameEngineAgain) {
  for (const bool autotune : {false, true}) {
    SCOPED_TRACE(autotune ? "chosen by timing" : "chosen after a failure");
    const ScopedVariable broken("LIMN_EMULATED_BROKEN", "first");
    cuda::Convolutions convolutions(queue_, {.autotune = autotune}, kWorkspaceLimit, kCapacity);
    const ops::Conv2d op = convolution(4);
    convolutions.run(op);
    const size_t workspace = convolutions.workspace_bytes(op);
    const std::vector<float> first = take(op.out);
    evict_all(convolutions);

    EXPECT_EQ(convolutions.workspace_bytes(op), workspace);
    // Only a capture gives a broken engine no chance to be replaced.
    cuda::Graph(queue_, [&] { convolutions.run(op); }).launch();
    EXPECT_EQ(take(op.out), first);
    const int64_t before = launches();
    convolutions.run(op);
    EXPECT_EQ(launches() - before, 1) << "nothing is timed again";
    backend_->wait();
  }
}

TEST_F(PlanEviction, AProductKeepsTheAlgorithmThatTimingChose) {
  const ScopedVariable second("LIMN_EMULATED_FASTEST", "1");
  cuda::Products products(queue_, {.autotune = true}, kCapacity);
  const ops::Gemm op = product(2);
  products.run(op);
  const std::vector<float> first = take(op.out);
  for (int64_t rows = 3; rows < 6; ++rows) products.run(product(rows));
  EXPECT_EQ(products.cached_plans(), kCapacity);
  backend_->wait();

  const double lost = emulator::device().lost_seconds;
  const int64_t before = launches();
  products.run(op);
  EXPECT_EQ(launches() - before, 1) << "nothing is timed again";
  EXPECT_EQ(take(op.out), first);
  EXPECT_EQ(emulator::device().lost_seconds, lost) << "the fastest algorithm ran";
}

}  // namespace
}  // namespace limn::test
