// The ops that are our own kernels. Each queues its work and returns.
//
// Everything in this folder is C++17, and g++ builds it too, for the emulated module. So: no
// dynamic shared memory, CUB or cooperative groups, and all arithmetic in float.
#pragma once

#include "backend/cuda/stream.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

void run(Stream& stream, const ops::Fill& op);
void run(Stream& stream, const ops::Copy& op);
void run(Stream& stream, const ops::CopyColumns& op);
void run(Stream& stream, const ops::Transpose& op);
void run(Stream& stream, const ops::Relu& op);
void run(Stream& stream, const ops::ReluBackward& op);
void run(Stream& stream, const ops::Gelu& op);
void run(Stream& stream, const ops::GeluBackward& op);
void run(Stream& stream, const ops::Dropout& op);

void run(Stream& stream, const ops::ScaleColumns& op);
void run(Stream& stream, const ops::LayerNorm& op);
void run(Stream& stream, const ops::LayerNormBackward& op);

void run(Stream& stream, const ops::ColumnSum& op);
void run(Stream& stream, const ops::SumSquares& op);

void run(Stream& stream, const ops::GatherRows& op);
void run(Stream& stream, const ops::SegmentSumRows& op);

void run(Stream& stream, const ops::PrepareImages& op);
void run(Stream& stream, const ops::Pool2d& op);
void run(Stream& stream, const ops::Pool2dBackward& op);
void run(Stream& stream, const ops::AveragePool& op);
void run(Stream& stream, const ops::AveragePoolBackward& op);

void run(Stream& stream, const ops::Attention& op);
void run(Stream& stream, const ops::AttentionBackward& op);

void run(Stream& stream, const ops::LstmCell& op);
void run(Stream& stream, const ops::LstmCellBackward& op);

void run(Stream& stream, const ops::SoftmaxCrossEntropy& op);
void run(Stream& stream, const ops::MixLogProbs& op);
void run(Stream& stream, const ops::BanWords& op);
void run(Stream& stream, const ops::TopKTopPFilter& op);
void run(Stream& stream, const ops::TopK& op);
void run(Stream& stream, const ops::Sample& op);
void run(Stream& stream, const ops::ExtendBeams& op);

void run(Stream& stream, const ops::OptimizerStep& op);

/// What a library could not fuse: adds `bias`, if present, to each row, then applies the ReLU.
void run_epilogue(Stream& stream, const Tensor& values, const Tensor& bias, bool relu);
/// For a product that cuBLASLt refuses. It uses no tensor cores.
void run_plain_gemm(Stream& stream, const ops::Gemm& op);

}  // namespace limn::cuda
