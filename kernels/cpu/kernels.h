// The CPU's version of every op but the products and the convolutions.
#pragma once

#include <cstdint>

#include "limn/backend/ops.h"

namespace limn::cpu {

void run(const ops::Fill& op);
void run(const ops::Copy& op);
void run(const ops::CopyColumns& op);
void run(const ops::Transpose& op);
void run(const ops::ColumnSum& op);
void run(const ops::Relu& op);
void run(const ops::ReluBackward& op);
void run(const ops::Activation& op);
void run(const ops::ActivationBackward& op);
void run(const ops::SwiGlu& op);
void run(const ops::SwiGluBackward& op);
void run(const ops::Multiply& op);
void run(const ops::Rotate& op);
void run(const ops::Dropout& op);

void run(const ops::ScaleColumns& op);
void run(const ops::BatchNormBackward& op);
void run(const ops::FoldBatchNorm& op);
void run(const ops::LayerNorm& op);
void run(const ops::LayerNormBackward& op);

void run(const ops::GatherRows& op);
void run(const ops::SegmentSumRows& op);

void run(const ops::PrepareImages& op);
void run(const ops::CutPatches& op);
void run(const ops::Pool2d& op);
void run(const ops::Pool2dBackward& op);
void run(const ops::AveragePool& op);
void run(const ops::AveragePoolBackward& op);

void run(const ops::NormalizeAndPool& op);
void run(const ops::NormalizeAndPoolBackward& op);
void run(const ops::BidirectionalLstm& op);
void run(const ops::BidirectionalLstmBackward& op);
void run(const ops::Ctc& op);

void run(const ops::Attention& op);
void run(const ops::AttentionBackward& op);
void run(const ops::AdditiveAttention& op);
void run(const ops::AdditiveAttentionBackward& op);
void run(const ops::AdditiveAttentionBackwardKeys& op);

void run(const ops::LstmCell& op);
void run(const ops::LstmCellBackward& op);

void run(const ops::SoftmaxCrossEntropy& op);
void run(const ops::MixLogProbs& op);
void run(const ops::BanWords& op);
void run(const ops::TopKTopPFilter& op);
void run(const ops::TopK& op);
void run(const ops::Sample& op);
void run(const ops::ExtendBeams& op);

void run(const ops::SumSquares& op);
void run(const ops::OptimizerStep& op);
void run(const ops::UpdateLossScale& op);

/// Row `index` of a tensor seen as a matrix.
inline float* row_of(const Tensor& tensor, int64_t index) {
  return tensor.as<float>() + index * tensor.row_stride();
}

}  // namespace limn::cpu
