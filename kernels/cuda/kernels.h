// The ops that are our own kernels. Each queues its work and returns.
//
// Everything in this folder is C++17, and g++ builds it too, for the emulated module. So a kernel
// may not use dynamic shared memory, CUB or cooperative groups, and does all arithmetic in float.
#pragma once

#include "cuda/launch_context.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

void run(LaunchContext& context, const ops::Fill& op);
void run(LaunchContext& context, const ops::Copy& op);
void run(LaunchContext& context, const ops::CopyColumns& op);
void run(LaunchContext& context, const ops::Transpose& op);
void run(LaunchContext& context, const ops::Relu& op);
void run(LaunchContext& context, const ops::ReluBackward& op);
void run(LaunchContext& context, const ops::Activation& op);
void run(LaunchContext& context, const ops::ActivationBackward& op);
void run(LaunchContext& context, const ops::SwiGlu& op);
void run(LaunchContext& context, const ops::SwiGluBackward& op);
void run(LaunchContext& context, const ops::Multiply& op);
void run(LaunchContext& context, const ops::Rotate& op);
void run(LaunchContext& context, const ops::Dropout& op);

void run(LaunchContext& context, const ops::ScaleColumns& op);
void run(LaunchContext& context, const ops::BatchNormBackward& op);
void run(LaunchContext& context, const ops::FoldBatchNorm& op);
void run(LaunchContext& context, const ops::LayerNorm& op);
void run(LaunchContext& context, const ops::LayerNormBackward& op);

void run(LaunchContext& context, const ops::ColumnSum& op);
void run(LaunchContext& context, const ops::SumSquares& op);

void run(LaunchContext& context, const ops::GatherRows& op);
void run(LaunchContext& context, const ops::SegmentSumRows& op);

void run(LaunchContext& context, const ops::PrepareImages& op);
void run(LaunchContext& context, const ops::CutPatches& op);
void run(LaunchContext& context, const ops::Pool2d& op);
void run(LaunchContext& context, const ops::Pool2dBackward& op);
void run(LaunchContext& context, const ops::AveragePool& op);
void run(LaunchContext& context, const ops::AveragePoolBackward& op);

void run(LaunchContext& context, const ops::NormalizeAndPool& op);
void run(LaunchContext& context, const ops::NormalizeAndPoolBackward& op);
void run(LaunchContext& context, const ops::BidirectionalLstm& op);
void run(LaunchContext& context, const ops::BidirectionalLstmBackward& op);
void run(LaunchContext& context, const ops::Ctc& op);

void run(LaunchContext& context, const ops::Attention& op);
void run(LaunchContext& context, const ops::AttentionBackward& op);
void run(LaunchContext& context, const ops::AdditiveAttention& op);
void run(LaunchContext& context, const ops::AdditiveAttentionBackward& op);
void run(LaunchContext& context, const ops::AdditiveAttentionBackwardKeys& op);

void run(LaunchContext& context, const ops::LstmCell& op);
void run(LaunchContext& context, const ops::LstmCellBackward& op);

void run(LaunchContext& context, const ops::SoftmaxCrossEntropy& op);
void run(LaunchContext& context, const ops::MixLogProbs& op);
void run(LaunchContext& context, const ops::BanWords& op);
void run(LaunchContext& context, const ops::TopKTopPFilter& op);
void run(LaunchContext& context, const ops::TopK& op);
void run(LaunchContext& context, const ops::Sample& op);
void run(LaunchContext& context, const ops::ExtendBeams& op);

void run(LaunchContext& context, const ops::OptimizerStep& op);
void run(LaunchContext& context, const ops::UpdateLossScale& op);

/// Adds `bias`, if present, to each row, then applies the ReLU. It runs where a library could not
/// fuse them.
void run_epilogue(LaunchContext& context, const Tensor& values, const Tensor& bias, bool relu);
// These two serve cuDNN's attention.
void fill_integers(LaunchContext& context, const Tensor& out, int32_t value);
/// Zeroes the gradients of the keys and the values that the op's `lengths` mask.
void zero_masked_gradients(LaunchContext& context, const ops::AttentionBackward& op);

/// Computes a product that cuBLASLt refuses, without tensor cores.
void run_plain_gemm(LaunchContext& context, const ops::Gemm& op);

}  // namespace limn::cuda
