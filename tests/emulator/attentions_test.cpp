// Which attentions cuDNN runs. The op table checks their results.
#include "backend/cuda/cuda_backend.h"
#include "emulator/emulator_test.h"

namespace limn::test {
namespace {

using cuda::AttentionProblem;

class FusedAttention : public EmulatorTest {
 protected:
  std::unique_ptr<cuda::CudaBackend> open_card() {
    GpuFacts facts;
    return cuda::CudaBackend::open(
        {.log = [this](LogLevel, std::string_view text) { warnings += text; }}, facts);
  }

  /// Runs a small attention that cuDNN could take, and returns whether it did.
  bool runs_on_cudnn(DType type) {
    const auto backend = open_card();
    const auto zeros = [&](const Shape& shape) {
      const Tensor tensor{on_device<float>(shape.elements()), type, shape};
      backend->run(ops::Fill{tensor});
      return tensor;
    };
    const ops::Attention op{{zeros({4, 8}), zeros({1, 4, 8}), zeros({1, 4, 8})}, zeros({4, 8})};
    backend->run(op);
    backend->wait();
    EXPECT_THAT(download(op.out.as<uint8_t>(), op.out.bytes()), ::testing::Each(0));
    return backend->workspace_bytes(op) > 0;
  }

  std::string warnings;
};

class FusedAttentionOnEachCard : public FusedAttention,
                                 public ::testing::WithParamInterface<const char*> {};

TEST_P(FusedAttentionOnEachCard, HasAPlanForEveryShapeOfTheRecipes) {
  const ScopedVariable capability("LIMN_EMULATED_CAPABILITY", GetParam());
  const auto backend = open_card();
  const auto encoder = [](int64_t images, int64_t tokens) {
    return AttentionProblem{.groups = images,
                            .query_length = tokens,
                            .kv_length = tokens,
                            .heads = 12,
                            .head_size = 64,
                            .query_stride = 2304,
                            .kv_stride = 2304};
  };
  const AttentionProblem llama{.groups = 40,
                               .query_length = 128,
                               .kv_length = 128,
                               .heads = 9,
                               .kv_heads = 3,
                               .head_size = 64,
                               .query_stride = 960,
                               .kv_stride = 960,
                               .causal = true,
                               .padded = true};
  const AttentionProblem cross{.groups = 409,
                               .query_length = 20,
                               .kv_length = 14,
                               .heads = 4,
                               .head_size = 32,
                               .query_stride = 128,
                               .kv_stride = 256,
                               .padded = true};
  using enum AttentionProblem::Pass;
  // These are DINOv2, frozen and fine-tuned; the translator's cross-attention; SigLIP; and
  // SmolVLM's tower and decoder.
  for (auto [problem, pass] : {std::pair{encoder(64, 257), kForward},
                               {encoder(64, 257), kBackward},
                               {cross, kForward},
                               {cross, kBackward},
                               {encoder(32, 196), kInference},
                               {encoder(8, 1024), kInference},
                               {llama, kForward},
                               {llama, kBackward}}) {
    problem.pass = pass;
    EXPECT_NE(backend->attentions().find_plan(problem), nullptr)
        << problem.query_length << " in pass " << static_cast<int>(pass);
  }
  EXPECT_EQ(warnings, "");
}

INSTANTIATE_TEST_SUITE_P(Capability, FusedAttentionOnEachCard,
                         ::testing::Values("80", "86", "89", "90", "100", "120"),
                         [](const auto& instance) { return instance.param; });

TEST_F(FusedAttention, TakesBoth16BitTypesAndLeavesFp32AndTuringToOurKernel) {
  EXPECT_TRUE(runs_on_cudnn(DType::kBFloat16));
  EXPECT_TRUE(runs_on_cudnn(DType::kFloat16));
  EXPECT_FALSE(runs_on_cudnn(DType::kFloat32));
  const ScopedVariable turing("LIMN_EMULATED_CAPABILITY", "75");
  EXPECT_FALSE(runs_on_cudnn(DType::kFloat16));
  EXPECT_EQ(warnings, "");
}

TEST_F(FusedAttention, AnEngineThatFailsOrIsMissingGivesWayWithAWarning) {
  {
    const ScopedVariable broken("LIMN_EMULATED_BROKEN", "all");
    EXPECT_FALSE(runs_on_cudnn(DType::kBFloat16));
    EXPECT_THAT(warnings, HasSubstr("cuDNN's attention gave CUDNN_STATUS_EXECUTION_FAILED"));
  }
  const ScopedVariable unfused("LIMN_EMULATED_NO_FUSION", "1");
  EXPECT_FALSE(runs_on_cudnn(DType::kBFloat16));
  EXPECT_THAT(warnings, HasSubstr("has no engine for 4 queries and 4 keys in heads of 8"));
}

}  // namespace
}  // namespace limn::test
