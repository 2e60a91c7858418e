// What the op table cannot see: plans, capture, and the messages for failures.
#include "backend/cuda/cuda_backend.h"

#include <array>

#include "emulator/emulator_test.h"
#include "limn/core/random.h"
#include "support/vgg_layers.h"

namespace limn::test {
namespace {

constexpr DType kF32 = DType::kFloat32;
constexpr DType kBf16 = DType::kBFloat16;
constexpr size_t kGiB = size_t{1} << 30;

/// Every op once, each on tensors of its own.
class EveryOp {
 public:
  EveryOp(Backend& backend, DType real) : backend_(backend) {
    backend.upload(std::vector<uint8_t>(memory_.tensor().bytes()), memory_.tensor());
    const auto x = [&](const Shape& shape) { return random(real, shape); };
    const auto f = [&](const Shape& shape) { return random(kF32, shape); };
    const auto indices = [&](const Shape& shape) { return zeros(DType::kInt32, shape); };
    const Shape image{2, 4, 4, 8};
    const Shape filter{8, 3, 3, 8};
    const Shape rows{3, 16};
    const ops::RandomSource source{indices({2}), indices({3})};
    const ops::Pooling pooling{2, {2, 0}};
    const Shape memory{2, 4, 16};
    const ops::AttentionInputs attention{x(rows), x(memory),    x(memory),
                                         2,       indices({3}), indices({3})};
    const ops::AdditiveAttentionInputs additive{x(rows), x(memory), x(memory), indices({3}),
                                                f({16})};
    rate_ = f({1});
    const ops::Strip strip{indices({1, 2}), indices({4})};
    const Tensor labels = indices({1, 1});
    backend_.upload(std::vector<int32_t>{0, 4}, strip.spans);
    backend_.upload(std::vector<int32_t>{2}, labels);
    const ops::LineBlock block{x({1, 8, 4, 8}), strip, f({8}), f({8}), {},
                               f({1, 2, 8}),    0,     1,      2,      2};
    const std::array<ops::LstmDirection, 2> directions{
        {{x({8, 2}), f({8}), f({4, 8})}, {x({8, 2}), f({8}), f({4, 8})}}};
    ops_ = {
        ops::Fill{x(rows), 2},
        ops::Copy{x(rows), f(rows), true},
        ops::Transpose{x({2, 3, 5}), x({2, 5, 3})},
        ops::Gemm{x(rows), x({16, 5}), x({5}), x({3, 5})},
        ops::ColumnSum{x({600, 8}), f({8}), true},
        ops::Relu{x(rows)},
        ops::ReluBackward{x(rows), x(rows)},
        ops::Dropout{x(rows), x(rows), 0.5F, source},
        ops::GatherRows{x(rows), indices({3}), x(rows)},
        ops::SegmentSumRows{x(rows), indices({3}), f(rows), true},
        ops::PrepareImages{
            zeros(DType::kUInt8, {2, 3, 5, 5}), indices({2, 2}), x(image), {1, 2, 3}, {4, 5, 6}},
        ops::Conv2d{x(image), x(filter), x({8}), x(image), {1, 1}, true},
        ops::Conv2dBackwardData{x(image), x(filter), x(image), {1, 1}},
        ops::Conv2dBackwardFilter{x(image), x(image), f(filter), {1, 1}, true},
        ops::Pool2d{x(image), x({2, 2, 2, 8}), pooling},
        ops::Pool2dBackward{x(image), x({2, 2, 2, 8}), x(image), pooling},
        ops::LstmCell{f({3, 64}), f({64}), f(rows), f(rows), x(rows)},
        ops::LstmCellBackward{f({3, 64}), f(rows), f(rows), x(rows), f(rows), x({3, 64})},
        ops::SoftmaxCrossEntropy{x(rows), indices({3}), f({3}), f({3}), 11},
        ops::TopK{x(rows), indices({3, 2}), f({3, 2}), 11},
        ops::Sample{x(rows), indices({3}), f({3}), 11, 1, source},
        ops::ExtendBeams{
            {}, {}, indices({3, 1}), f({3, 1}), f({3, 1}), indices({3, 1}), indices({3, 1})},
        ops::CopyColumns{x(rows), x(rows), 1, 2, 3},
        ops::Activation{x(rows), x(rows)},
        ops::ActivationBackward{x(rows), x(rows)},
        ops::Multiply{x(rows), x(rows), x(rows)},
        ops::Rotate{x(rows), f({3, 8})},
        ops::SwiGlu{x(rows), x({3, 8})},
        ops::SwiGluBackward{x(rows), x({3, 8}), x(rows)},
        ops::CutPatches{x(image), x({2, 2, 2, 32}), 2},
        ops::ScaleColumns{.in = x(rows), .gain = f({16}), .out = x(rows)},
        ops::BatchNormBackward{
            x(rows), x(rows), x(rows), x(rows), {f({16}), f({16}), f({16}), 2}, f({16}), f({16})},
        ops::FoldBatchNorm{x(filter), {f({8}), f({8}), f({8}), 2}, f({8}), x(filter), x({8})},
        ops::UpdateLossScale{f({3}), f({1}), 2},
        ops::LayerNorm{x(rows), f({16}), f({16}), x(rows)},
        ops::LayerNormBackward{x(rows), f({16}), x(rows), x(rows), x(rows)},
        ops::AveragePool{x(image), x({2, 3, 3, 8})},
        ops::AveragePoolBackward{x({2, 3, 3, 8}), x(image)},
        ops::Attention{attention, x(rows), f({3, 2})},
        ops::AttentionBackward{attention, x(rows), f({3, 2}), x(rows), x(rows), x(memory),
                               x(memory)},
        ops::AdditiveAttention{additive, f({3, 4}), x(rows)},
        ops::AdditiveAttentionBackward{additive, f({3, 4}), x(rows), f({3, 4}), x(rows)},
        ops::AdditiveAttentionBackwardKeys{additive, f({3, 4}), x(rows), f({3, 4}), x(memory),
                                           x(memory), f(memory)},
        ops::NormalizeAndPool{block, f({4, 2, 8}), x({1, 4, 2, 8})},
        ops::NormalizeAndPoolBackward{block, x({1, 4, 2, 8}), f({4, 3, 8}), f({1, 3, 8}),
                                      x(block.map.shape)},
        ops::BidirectionalLstm{strip, directions, f({4, 4}), x({4, 4})},
        ops::BidirectionalLstmBackward{
            strip, directions, f({4, 4}), x({4, 4}), {x({4, 8}), x({4, 8})}},
        ops::Ctc{f({4, 8}), strip, labels, f({2, 4, 3}), f({1}), f({1}), x({4, 8}), 5},
        ops::MixLogProbs{x(rows), f(rows), 11},
        ops::BanWords{f(rows), indices({3, 4}), 2},
        ops::TopKTopPFilter{f(rows), 11, 5, 0.5F},
        ops::SumSquares{f({9000}), f({1}), true},
        ops::OptimizerStep{f({99}),
                           f({99}),
                           f({99}),
                           {},
                           random(kBf16, {99}),
                           rate_,
                           f({1}),
                           {.optimizer = ops::Optimizer::kSgdMomentum, .alpha = 0.9F, .clip = 1}},
    };
    EXPECT_EQ(ops_.size(), std::variant_size_v<ops::Op>);
  }

  const std::vector<ops::Op>& ops() const { return ops_; }
  void set_rate(float rate) { backend_.upload(std::vector{rate}, rate_); }
  void run() {
    for (const ops::Op& op : ops_) backend_.run(op);
  }

  std::vector<uint8_t> contents() { return backend_.download<uint8_t>(memory_.tensor()); }

 private:
  Tensor zeros(DType type, const Shape& shape) {
    const int64_t bytes = round_up(shape.elements() * size_of(type), Backend::kAlignment);
    used_ += bytes;
    return {memory_.tensor().slice(used_ - bytes, bytes).data, type, shape};
  }

  Tensor random(DType type, const Shape& shape) {
    std::vector<float> values(shape.elements());
    random_.fill_uniform(values, 1);
    const Tensor staged = zeros(kF32, shape);
    const Tensor tensor = zeros(type, shape);
    backend_.upload(values, staged);
    backend_.run(ops::Copy{.in = staged, .out = tensor});
    return tensor;
  }

  Backend& backend_;
  Random random_{1, "every op"};
  Buffer memory_{backend_, DType::kUInt8, {1 << 19}};
  int64_t used_ = 0;
  Tensor rate_;
  std::vector<ops::Op> ops_;
};

std::unique_ptr<cuda::CudaBackend> open(const GpuOptions& options = {}) {
  GpuFacts facts;
  return cuda::CudaBackend::open(options, facts);
}

class CudaBackend : public EmulatorTest {
 protected:
  static std::string error_opening(int device = 0) {
    std::string message = error_of([&] { open({.device = device}); });
    EXPECT_THAT(message, Not(HasSubstr("\n")));
    return message;
  }

  std::unique_ptr<cuda::CudaBackend> backend_ = open();
};

TEST_F(CudaBackend, DescribesTheCard) {
  const DeviceInfo& info = backend_->info();
  EXPECT_TRUE(info.is_gpu && info.has_bfloat16 && info.pads_sequences);
  EXPECT_EQ(info.image_channels, 8);
  EXPECT_EQ(info.tile, 64);

  const ScopedVariable turing("LIMN_EMULATED_CAPABILITY", "75");
  const ScopedVariable two("LIMN_EMULATED_DEVICES", "2");
  const DeviceInfo older = open({.device = 1})->info();
  EXPECT_EQ(older.name, "cuda:1 emulated GPU");
  EXPECT_FALSE(older.has_bfloat16);
}

TEST_F(CudaBackend, KnownShapesNeitherAllocateNorWait) {
  EveryOp step(*backend_, kBf16);
  step.run();
  const emulator::Counters before = emulator::device().counters;
  step.set_rate(0.5F);
  step.run();
  EXPECT_EQ(emulator::device().counters.allocations, before.allocations);
  EXPECT_EQ(emulator::device().counters.waits, before.waits);
}

TEST_F(CudaBackend, ReplayedOpsEqualEagerOnes) {
  for (const DType real : {kF32, kBf16}) {
    EveryOp eager(*backend_, real);
    EveryOp replayed(*backend_, real);
    eager.run();
    replayed.run();
    const auto graph = backend_->capture([&] { replayed.run(); });
    for (const float rate : {0.5F, 0.25F, 0.125F}) {
      eager.set_rate(rate);
      eager.run();
      EXPECT_FALSE(replayed.contents() == eager.contents());
      replayed.set_rate(rate);
      graph->replay();
      EXPECT_TRUE(replayed.contents() == eager.contents());
    }
  }
}

TEST_F(CudaBackend, OutgrownScratchStaysValid) {
  EveryOp eager(*backend_, kBf16);
  EveryOp replayed(*backend_, kBf16);
  eager.run();
  const auto graph = backend_->capture([&] { replayed.run(); });
  backend_->stream().scratch(cuda::Stream::kLeastScratchBytes + 1);
  graph->replay();
  EXPECT_TRUE(replayed.contents() == eager.contents());
}

TEST_F(CudaBackend, FallsBackWhereNothingFuses) {
  // In fp32 the doubles add in the same order either way.
  EveryOp fused(*backend_, kF32);
  fused.run();

  const ScopedVariable refusing("LIMN_EMULATED_NO_FUSION", "1");
  const auto plain_backend = open();
  EveryOp plain(*plain_backend, kF32);
  plain.run();
  EXPECT_TRUE(plain.contents() == fused.contents());
  EXPECT_TRUE(cuda::Convolutions(plain_backend->stream(), {}, kGiB)
                  .find_plans({.input = {2, 4, 4, 8}, .filter = {8, 3, 3, 8}, .relu = true})
                  .empty());
}

TEST_F(CudaBackend, VggGetsFusedPlansOnTensorCoresOnlyInBf16) {
  using Pass = cuda::ConvolutionProblem::Pass;
  cuda::Convolutions convolutions(backend_->stream(), {}, kGiB);
  for (const auto& [side, in, out] : vgg_layers(8)) {
    for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
      for (const auto& [type, batch] :
           {std::pair{kBf16, 1}, {kBf16, 16}, {kBf16, 256}, {kF32, 16}}) {
        SCOPED_TRACE(::testing::Message()
                     << in << " to " << out << " channels in " << to_string(type) << ", batch "
                     << batch << ", pass " << static_cast<int>(pass));
        const bool fused = pass == Pass::kForward;
        const auto& plans = convolutions.find_plans(
            {pass, type, {batch, side, side, in}, {out, 3, 3, in}, {1, 1}, fused, fused});
        ASSERT_EQ(plans.size(), 1U);
        EXPECT_EQ(plans[0].uses_tensor_cores(), type == kBf16);
      }
    }
  }
}

TEST_F(CudaBackend, ResNetsHavePlansForEveryKindOfConvolution) {
  using Pass = cuda::ConvolutionProblem::Pass;
  struct Layer {
    int64_t side, in, out, window;
    ops::ConvParams params;
  };
  std::vector<Layer> layers{{224, 8, 64, 7, {2, 3}}};
  for (const int64_t scale : {1, 2, 4}) {
    const int64_t side = 56 / scale;
    layers.insert(layers.end(), {{side, 256 * scale, 128 * scale, 1, {1, 0}},
                                 {side, 128 * scale, 128 * scale, 3, {2, 1}},
                                 {side, 256 * scale, 512 * scale, 1, {2, 0}},
                                 {side / 2, 128 * scale, 128 * scale, 3, {1, 1}}});
  }
  cuda::Convolutions convolutions(backend_->stream(), {}, kGiB);
  for (const auto& [side, in, out, window, params] : layers) {
    for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
      for (const DType type : {kBf16, kF32}) {
        // Pixels need no gradient.
        if (side == 224 && pass == Pass::kBackwardData) continue;
        SCOPED_TRACE(::testing::Message()
                     << in << " to " << out << " channels by " << window << " in "
                     << to_string(type) << ", pass " << static_cast<int>(pass));
        const auto& plans = convolutions.find_plans(
            {pass, type, {16, side, side, in}, {out, window, window, in}, params});
        ASSERT_EQ(plans.size(), 1U);
        EXPECT_EQ(plans[0].uses_tensor_cores(), type == kBf16);
      }
    }
  }
}

TEST_F(CudaBackend, AResNetsBlockEndsInOneKernelOnTensorCoresInBf16AndOnATuringInFp16) {
  for (const auto& [capability, type] : {std::pair{"90", kBf16}, {"75", DType::kFloat16}}) {
    const ScopedVariable card("LIMN_EMULATED_CAPABILITY", capability);
    cuda::Convolutions convolutions(backend_->stream(), {}, kGiB);
    for (const int64_t scale : {1, 2, 4, 8}) {
      const auto& plans =
          convolutions.find_plans({.type = type,
                                   .input = {64, 56 / scale, 56 / scale, 64 * scale},
                                   .filter = {256 * scale, 1, 1, 64 * scale},
                                   .bias = true,
                                   .relu = true,
                                   .residual = true});
      ASSERT_EQ(plans.size(), 1U) << capability;
      EXPECT_TRUE(plans[0].uses_tensor_cores()) << capability;
    }
  }
}

TEST_F(CudaBackend, ATuringHasTensorCorePlansForVggInFp16) {
  using Pass = cuda::ConvolutionProblem::Pass;
  const ScopedVariable turing("LIMN_EMULATED_CAPABILITY", "75");
  cuda::Convolutions convolutions(backend_->stream(), {}, kGiB);
  for (const auto& [side, in, out] : vgg_layers(8)) {
    for (const Pass pass : {Pass::kForward, Pass::kBackwardData, Pass::kBackwardFilter}) {
      const auto& plans = convolutions.find_plans(
          {pass, DType::kFloat16, {16, side, side, in}, {out, 3, 3, in}, {1, 1}});
      ASSERT_EQ(plans.size(), 1U);
      EXPECT_TRUE(plans[0].uses_tensor_cores())
          << in << " to " << out << ", pass " << static_cast<int>(pass);
    }
  }
}

TEST_F(CudaBackend, OnlyAutotuneFindsAFasterAlgorithmThanTheFirst) {
  const ScopedVariable second("LIMN_EMULATED_FASTEST", "1");
  std::vector<uint8_t> untuned;
  for (const bool autotune : {false, true}) {
    const auto backend = open({.autotune = autotune});
    EveryOp step(*backend, kF32);
    step.run();
    // Trials leave no trace in the results.
    if (autotune) {
      EXPECT_TRUE(step.contents() == untuned);
    }
    untuned = step.contents();
    const double before = emulator::device().lost_seconds;
    const int64_t launches = emulator::device().counters.single_launches;
    step.run();
    backend->wait();
    EXPECT_EQ(emulator::device().lost_seconds > before, !autotune);
    EXPECT_LT(emulator::device().counters.single_launches - launches, 2 * std::ssize(step.ops()))
        << "nothing is timed again";
  }
}

TEST_F(CudaBackend, AStepsImagesTravelWithoutDrainingTheStream) {
  constexpr int64_t kBytes = 20'000'000;
  const Buffer images(*backend_, DType::kUInt8, {kBytes});
  const Buffer number(*backend_, kF32, {1});
  const size_t free = backend_->free_bytes();
  const size_t foretold = backend_->bytes_for({.workspace = 1 << 27, .upload = kBytes});
  backend_->reserve({.workspace = 1 << 27, .upload = kBytes});
  EXPECT_EQ(free - backend_->free_bytes(), foretold);

  const auto step = backend_->capture([&] { backend_->run(ops::Fill{number.tensor()}); });
  const int64_t waits = emulator::device().counters.waits;
  for (uint8_t value = 1; value <= 6; ++value) {
    backend_->upload(std::vector(kBytes, value), images.tensor());
    step->replay();
  }
  EXPECT_EQ(emulator::device().counters.waits, waits);
  EXPECT_TRUE(backend_->download<uint8_t>(images.tensor()) == std::vector<uint8_t>(kBytes, 6));
}

TEST_F(CudaBackend, DebugSyncNamesAnIndexOutOfRange) {
  const auto backend = open({.debug_sync = true});
  const Buffer table(*backend, kF32, {5, 8});
  const Buffer indices(*backend, DType::kInt32, {3});
  const Buffer out(*backend, kF32, {3, 8});
  backend->upload(std::vector{4, -1, 12}, indices.tensor());
  EXPECT_THAT(error_of([&] {
                backend->run(ops::GatherRows{table.tensor(), indices.tensor(), out.tensor()});
              }),
              AllOf(HasSubstr("gather_rows(table fp32[5, 8]"),
                    HasSubstr("index 2 is 12, but must be from 0 to 4")));
}

TEST_F(CudaBackend, SaysWhyItCannotOpen) {
  struct Case {
    const char* variable;
    std::string value;
    std::string what;
    std::string remedy;
  };
  for (const Case& c : std::vector<Case>{
           {"LIMN_EMULATED_DRIVER", "0", "no NVIDIA driver", "install"},
           {"LIMN_EMULATED_DRIVER", "11040", "CUDA up to 11.4", "update the driver"},
           {"LIMN_EMULATED_DEVICES", "0", "no GPU is visible", "CUDA_VISIBLE_DEVICES"},
           {"LIMN_EMULATED_MEMORY_MIB", "86", "6.0 MiB of 86.0 MiB was free", "out of memory"},
           {"LIMN_EMULATED_MEMORY_MIB", "116", "cudnnCreate gave CUDNN_STATUS_INTERNAL_ERROR",
            "out of memory"},
           {"LIMN_EMULATED_FAULT", "cublasLtCreate", "CUBLAS_STATUS_NOT_INITIALIZED", "nvidia-smi"},
           {"LIMN_EMULATED_FAULT", "cudaSetDevice", "another process", "``gpuid``"},
           {"LIMN_EMULATED_FAULT", "cudaMallocHost:2", "cannot pin", "limits"},
           {"LIMN_EMULATED_FAULT", "cudaLaunchKernelEx:1:209", "no code for the card",
            "CMAKE_CUDA_ARCHITECTURES"}}) {
    const ScopedVariable setting(c.variable, c.value);
    EXPECT_THAT(error_opening(), AllOf(HasSubstr(c.what), HasSubstr(c.remedy)));
  }
  const ScopedVariable two("LIMN_EMULATED_DEVICES", "2");
  EXPECT_THAT(error_opening(2), AllOf(HasSubstr("no GPU 2"), HasSubstr("``gpuid`` 0 to 1")));
}

TEST_F(CudaBackend, RunningOutOfMemoryIsExplainedAndSurvived) {
  const ScopedVariable limit("LIMN_EMULATED_MEMORY_MIB", "100");
  EXPECT_THAT(error_of([&] { backend_->allocate(size_t{50} << 20); }),
              AllOf(HasSubstr("allocating 50.0 MiB"), HasSubstr("20.0 MiB of 100.0 MiB was free"),
                    HasSubstr("``batch_size``")));
  EXPECT_TRUE(Buffer(*backend_, kF32, {1000}).tensor());
}

TEST_F(CudaBackend, AFailureNamesTheOpTheStatusAndACause) {
  EveryOp step(*backend_, kBf16);
  const auto error_from = [&](const char* function) {
    const ScopedVariable fault("LIMN_EMULATED_FAULT", function);
    std::string message = error_of([&] { step.run(); });
    emulator::forget_faults();
    return message;
  };
  EXPECT_THAT(error_from("cudnnBackendExecute:2"),
              AllOf(HasSubstr("conv2d_backward_data(grad_input bf16[2, 4, 4, 8]"),
                    HasSubstr("CUDNN_STATUS_EXECUTION_FAILED"), HasSubstr("earlier kernel")));
  EXPECT_THAT(error_from("cublasLtMatmul"),
              AllOf(HasSubstr("gemm(a bf16[3, 16]"), HasSubstr("CUBLAS_STATUS_EXECUTION_FAILED")));
  EXPECT_THAT(error_from("cudaLaunchKernelEx"),
              AllOf(HasSubstr("fill(out bf16[3, 16]) failed on cuda:0"),
                    HasSubstr("cudaErrorLaunchFailure")));
}

TEST_F(CudaBackend, SaysWhenCudnnHasNoEngine) {
  const ScopedVariable turing("LIMN_EMULATED_CAPABILITY", "75");
  const auto bf16 = [&](const Shape& shape) { return Tensor{on_device<float>(999), kBf16, shape}; };
  const ops::Conv2d convolution{bf16({1, 3, 3, 8}), bf16({8, 3, 3, 8}), {}, bf16({1, 1, 1, 8})};
  EXPECT_THAT(error_of([&] { backend_->run(convolution); }), HasSubstr("``precision`` fp32"));
}

TEST_F(CudaBackend, AKernelFaultSurfacesAtTheNextDownload) {
  {
    EveryOp step(*backend_, kF32);
    const ScopedVariable fault("LIMN_EMULATED_FAULT", "kernel:3");
    step.run();
    EXPECT_THAT(error_of([&] { step.contents(); }),
                AllOf(HasSubstr("cudaErrorIllegalAddress"), HasSubstr("earlier kernel")));
  }
  backend_.reset();  // With every call failing, and without throwing.
}

}  // namespace
}  // namespace limn::test
