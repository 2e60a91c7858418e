// What the back end does when cuBLASLt or cuDNN refuses, fails, or wants more memory than there is.
#include "backend/cuda/cuda_backend.h"
#include "emulator/emulator_test.h"

namespace limn::test {
namespace {

using ::testing::IsEmpty;
using Values = std::vector<float>;

std::vector<std::string> warnings;

GpuOptions noting_warnings(bool autotune = false) {
  return {.autotune = autotune,
          .log = [](LogLevel, std::string_view message) { warnings.emplace_back(message); }};
}

class Fallbacks : public EmulatorTest {
 protected:
  void SetUp() override { reopen(); }

  void reopen(bool autotune = false) {
    warnings.clear();
    buffers_.clear();
    GpuFacts facts;
    backend_ = cuda::CudaBackend::open(noting_warnings(autotune), facts);
  }

  /// Small whole numbers, whose sums are exact in any order. `offset` spoils the alignment.
  Tensor numbers(const Shape& shape, int64_t offset = 0) {
    Values values(shape.elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * i % 7) - 2;
    const Buffer& buffer =
        buffers_.emplace_back(*backend_, DType::kFloat32, Shape{offset + shape.elements()});
    const Tensor tensor = buffer.tensor().slice(offset, shape.elements()).reshape(shape);
    backend_->upload(values, tensor);
    return tensor;
  }

  /// `out` after the op has run by itself and then from a graph.
  Values result_of(const ops::Op& op, const Tensor& out) {
    backend_->run(op);
    backend_->capture([&] { backend_->run(op); })->replay();
    return backend_->download<float>(out);
  }

  /// It adds to its output, so an attempt that ran and was repeated would show.
  Values product(int64_t bias_offset = 0) {
    const Tensor out = numbers({3, 8});
    return result_of(ops::Gemm{.a = numbers({3, 16}),
                               .b = numbers({16, 8}),
                               .bias = numbers({8}, bias_offset),
                               .out = out,
                               .add = true},
                     out);
  }

  std::vector<Values> convolutions() {
    const auto image = [&] { return numbers({2, 4, 4, 8}); };
    const auto filter = [&] { return numbers({8, 3, 3, 8}); };
    const ops::Conv2d forward{image(), filter(), numbers({8}), image(), {1, 1}, true};
    const ops::Conv2dBackwardData data{image(), filter(), image(), {1, 1}};
    const ops::Conv2dBackwardFilter weights{image(), image(), filter(), {1, 1}, true};
    return {result_of(forward, forward.out), result_of(data, data.grad_input),
            result_of(weights, weights.grad_filter)};
  }

  std::unique_ptr<cuda::CudaBackend> backend_;
  std::vector<Buffer> buffers_;
};

TEST_F(Fallbacks, AnyRefusalOfTheHeuristicLeadsToOurOwnProduct) {
  const Values usual = product();
  for (const auto status : {CUBLAS_STATUS_INVALID_VALUE, CUBLAS_STATUS_NOT_SUPPORTED,
                            CUBLAS_STATUS_ARCH_MISMATCH, CUBLAS_STATUS_INTERNAL_ERROR}) {
    reopen();
    const ScopedVariable fault("LIMN_EMULATED_FAULT",
                               "cublasLtMatmulAlgoGetHeuristic:1:" + std::to_string(status));
    // Its bias cannot be fused, so the first query is the only one.
    EXPECT_EQ(product(1), usual) << status;
  }
}

TEST_F(Fallbacks, ALackOfMemoryIsNotTakenForARefusal) {
  {
    const ScopedVariable fault(
        "LIMN_EMULATED_FAULT",
        "cublasLtMatmulAlgoGetHeuristic:1:" + std::to_string(CUBLAS_STATUS_ALLOC_FAILED));
    EXPECT_THAT(error_of([&] { product(); }), HasSubstr("out of memory"));
  }
  const ScopedVariable fault(
      "LIMN_EMULATED_FAULT",
      "cudnnBackendExecute:1:" +
          std::to_string(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED));
  EXPECT_THAT(error_of([&] { convolutions(); }), HasSubstr("out of memory"));
}

TEST_F(Fallbacks, AProductOfOneRowRunsAndIsMentionedIfLarge) {
  const auto multiply = [&](int64_t size) {
    const ops::Gemm op{numbers({1, size}), numbers({size, size}), {}, numbers({1, size})};
    backend_->run(op);
    return backend_->download<float>(op.out);
  };
  // [-2, -1] times [[-2, -1], [2, 0]].
  EXPECT_THAT(multiply(2), ElementsAre(2, 2));
  EXPECT_THAT(warnings, IsEmpty());
  multiply(4096);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("cuBLASLt refuses gemm(a fp32[1, 4096]")));
}

TEST_F(Fallbacks, OnlyABiasAlignedTo16BytesIsFused) {
  const Values usual = product();
  const auto launches = [&](int64_t bias_offset) {
    const int64_t before = emulator::device().counters.single_launches;
    EXPECT_EQ(product(bias_offset), usual);
    return emulator::device().counters.single_launches - before;
  };
  EXPECT_EQ(launches(4), 1);
  EXPECT_EQ(launches(2), 2);
  EXPECT_EQ(launches(1), 2);
}

TEST_F(Fallbacks, AnAlgorithmThatIsOfferedAndThenRefusedGivesWay) {
  const Values usual = product();
  for (const char* which : {"first", "fused", "all"}) {
    for (const bool autotune : {false, true}) {
      const ScopedVariable broken("LIMN_EMULATED_BROKEN", which);
      reopen(autotune);
      EXPECT_EQ(product(), usual) << which << ", autotune " << autotune;
    }
  }
}

TEST_F(Fallbacks, AnEngineThatFailsItsFirstRunGivesWay) {
  const std::vector<Values> usual = convolutions();
  EXPECT_THAT(warnings, IsEmpty());
  for (const char* which : {"first", "fused"}) {
    for (const bool autotune : {false, true}) {
      SCOPED_TRACE(::testing::Message() << which << ", autotune " << autotune);
      const ScopedVariable broken("LIMN_EMULATED_BROKEN", which);
      reopen(autotune);
      EXPECT_EQ(convolutions(), usual);
      EXPECT_THAT(warnings, ElementsAre(HasSubstr("engine gave CUDNN_STATUS_EXECUTION_FAILED")));
    }
  }
}

TEST_F(Fallbacks, SaysWhenEveryEngineFails) {
  const ScopedVariable broken("LIMN_EMULATED_BROKEN", "all");
  EXPECT_THAT(error_of([&] { convolutions(); }),
              HasSubstr("each of cuDNN's engines gave CUDNN_STATUS_EXECUTION_FAILED"));
}

TEST_F(Fallbacks, NoOtherEngineIsTriedAfterAKernelsFault) {
  const ScopedVariable fault("LIMN_EMULATED_FAULT", "cudnnBackendExecute");
  EXPECT_THAT(error_of([&] { convolutions(); }), HasSubstr("cudnnBackendExecute gave"));
  EXPECT_THAT(warnings, IsEmpty());
}

TEST(WorkspaceLimit, FollowsFreeMemoryOnlyOnACardThatIsMostlyTaken) {
  EXPECT_EQ(cuda::workspace_limit(79 * (size_t{1} << 30), 80 * (size_t{1} << 30)),
            20 * (size_t{1} << 30));
  EXPECT_EQ(cuda::workspace_limit(41 * (size_t{1} << 30), 80 * (size_t{1} << 30)),
            20 * (size_t{1} << 30));
  EXPECT_EQ(cuda::workspace_limit(10 * (size_t{1} << 30), 80 * (size_t{1} << 30)),
            5 * (size_t{1} << 30));
  EXPECT_EQ(cuda::workspace_limit((size_t{1} << 30), 80 * (size_t{1} << 30)), (size_t{1} << 30));
}

TEST_F(Fallbacks, ALargeCardGivesALargeBatchItsBestEngine) {
  const Tensor images{numbers({1}).data, DType::kFloat32, {64, 224, 224, 64}};
  const Tensor filter{images.data, DType::kFloat32, {64, 3, 3, 64}};
  const ops::Conv2dBackwardData op{images, filter, images, {1, 1}};
  const size_t best = cuda::Convolutions(backend_->stream(), {}, SIZE_MAX).workspace_bytes(op);
  ASSERT_GT(best, (size_t{1} << 30));
  for (const auto& [mebibytes, fits] : {std::pair{"81920", true}, {"4096", false}}) {
    const ScopedVariable memory("LIMN_EMULATED_MEMORY_MIB", mebibytes);
    reopen();
    EXPECT_EQ(backend_->workspace_bytes(op) == best, fits) << mebibytes;
  }
}

TEST_F(Fallbacks, SaysWhenTheWorkspaceLimitCostsTheBestEngine) {
  const Shape shape{2, 16, 16, 64};
  const ops::Conv2dBackwardData op{numbers(shape), numbers({64, 3, 3, 64}), numbers(shape), {1, 1}};
  const size_t best = backend_->workspace_bytes(op);
  ASSERT_GT(best, 0U);
  for (const size_t limit : {best, best - 1}) {
    EXPECT_THAT(warnings, IsEmpty());
    cuda::Convolutions convolutions(backend_->stream(), noting_warnings(), limit);
    convolutions.run(op);
    backend_->wait();
  }
  EXPECT_THAT(warnings,
              ElementsAre(AllOf(HasSubstr("of workspace"), HasSubstr("``micro_batch``"))));
}

}  // namespace
}  // namespace limn::test
