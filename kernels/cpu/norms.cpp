#include <cmath>
#include <vector>

#include "cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/norms.cpp"
#include <hwy/foreach_target.h>

#include "cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

struct Moments {
  float mean;
  float inverse_deviation;

  HWY_INLINE Vec normalize(Vec x) const { return (x - splat(mean)) * splat(inverse_deviation); }
};

/// The moments take two passes, since a Transformer's rows can have a mean far above their spread.
Moments moments_of(const float* row, int64_t columns, float epsilon, bool rms) {
  const float mean = rms ? 0 : sum_of(0, columns, [&](int64_t c, auto lanes) LIMN_INLINE {
                                 return lanes.get(row + c);
                               }) / columns;
  const double squares = sum_of(0, columns, [&](int64_t c, auto lanes) LIMN_INLINE {
    const Vec offset = lanes.get(row + c, mean) - splat(mean);
    return offset * offset;
  });
  return {mean, static_cast<float>(1 / std::sqrt(squares / columns + epsilon))};
}

/// Writes a row of the sum, and returns it.
const float* add_branch(const ops::LayerNorm& op, int64_t row) {
  const float* in = row_of(op.in, row);
  const float* branch = row_of(op.branch, row);
  const auto* gain = op.branch_gain.as<float>();
  float* sum = row_of(op.sum, row);
  for_each_vector(0, op.in.columns(), [=](int64_t c, auto lanes) LIMN_INLINE {
    const Vec factor = gain != nullptr ? lanes.get(gain + c) : splat(1);
    lanes.put(hn::MulAdd(lanes.get(branch + c), factor, lanes.get(in + c)), sum + c);
  });
  return sum;
}

}  // namespace

void scale_columns(const ops::ScaleColumns& op) {
  const int64_t columns = op.in.columns();
  std::vector<float> scales(columns, op.scale);
  std::vector<float> shifts(columns, 0);
  for (int64_t c = 0; c < columns; ++c) {
    if (op.variance) scales[c] /= std::sqrt(op.variance.as<float>()[c] + op.epsilon);
    if (op.gain) scales[c] *= op.gain.as<float>()[c];
    if (op.mean) shifts[c] -= op.mean.as<float>()[c] * scales[c];
    if (op.bias) shifts[c] += op.bias.as<float>()[c];
  }
  for_each_index(op.in.rows(), op.in.elements(), [&](int64_t row) {
    const float* in = op.in.as<float>() + row * columns;
    const float* residual = op.residual ? op.residual.as<float>() + row * columns : nullptr;
    float* out = op.out.as<float>() + row * columns;
    for_each_vector(
        0, columns,
        [=, scale = scales.data(), shift = shifts.data(), relu = op.relu](int64_t c, auto lanes)
            LIMN_INLINE {
              Vec y = hn::MulAdd(lanes.get(in + c), lanes.get(scale + c), lanes.get(shift + c));
              if (residual != nullptr) y += lanes.get(residual + c);
              lanes.put(relu ? hn::IfThenZeroElse(y < splat(0), y) : y, out + c);
            });
  });
}

void layer_norm(const ops::LayerNorm& op) {
  const int64_t columns = op.in.columns();
  const auto* gain = op.gain.as<float>();
  const auto* bias = op.bias.as<float>();
  for_each_index(op.in.rows(), op.in.elements(), [&](int64_t row) {
    const float* in = op.branch ? add_branch(op, row) : row_of(op.in, row);
    float* out = row_of(op.out, row);
    const Moments moments = moments_of(in, columns, op.epsilon, op.rms);
    for_each_vector(0, columns, [=](int64_t c, auto lanes) LIMN_INLINE {
      lanes.put(hn::MulAdd(moments.normalize(lanes.get(in + c)), lanes.get(gain + c),
                           bias != nullptr ? lanes.get(bias + c) : splat(0)),
                out + c);
    });
  });
}

void layer_norm_backward(const ops::LayerNormBackward& op) {
  const int64_t columns = op.input.columns();
  const auto* gain = op.gain.as<float>();
  for_each_index(op.input.rows(), op.input.elements(), [&](int64_t row) {
    const float* in = row_of(op.input, row);
    const float* gradient = row_of(op.grad_output, row);
    float* normalized = op.normalized ? row_of(op.normalized, row) : nullptr;
    float* out = row_of(op.grad_input, row);
    const Moments moments = moments_of(in, columns, op.epsilon, op.rms);
    const auto scaled = [=](int64_t c, auto lanes)
                            LIMN_INLINE { return lanes.get(gradient + c) * lanes.get(gain + c); };
    const float mean = op.rms ? 0 : sum_of(0, columns, scaled) / columns;
    const float slope = sum_of(0, columns,
                               [=](int64_t c, auto lanes) LIMN_INLINE {
                                 const Vec x = moments.normalize(lanes.get(in + c));
                                 if (normalized != nullptr) lanes.put(x, normalized + c);
                                 return scaled(c, lanes) * x;
                               }) /
                        columns;
    for_each_vector(0, columns, [=, add = op.add](int64_t c, auto lanes) LIMN_INLINE {
      const Vec rest =
          scaled(c, lanes) - splat(mean) - splat(slope) * moments.normalize(lanes.get(in + c));
      lanes.put(
          hn::MulAdd(rest, splat(moments.inverse_deviation), add ? lanes.get(out + c) : splat(0)),
          out + c);
    });
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(scale_columns);
void run(const ops::ScaleColumns& op) { HWY_DYNAMIC_DISPATCH(scale_columns)(op); }

void run(const ops::BatchNormBackward& op) {
  const auto& [mean, variance, gain, epsilon] = op.norm;
  if (op.output) run(ops::ReluBackward{.output = op.output, .gradient = op.gradient});
  if (op.grad_gain) {
    // The input's gradient holds the normalised input for a moment.
    run(ops::ScaleColumns{.in = op.input,
                          .mean = mean,
                          .variance = variance,
                          .out = op.grad_input,
                          .epsilon = epsilon});
    run(ops::ColumnSum{
        .in = op.gradient, .out = op.grad_gain, .add = op.add, .factors = op.grad_input});
  }
  if (op.grad_bias) run(ops::ColumnSum{.in = op.gradient, .out = op.grad_bias, .add = op.add});
  run(ops::ScaleColumns{.in = op.gradient,
                        .variance = variance,
                        .gain = gain,
                        .out = op.grad_input,
                        .epsilon = epsilon});
}

void run(const ops::FoldBatchNorm& op) {
  const ops::BatchNorm& norm = op.norm;
  const int64_t each = op.filter.elements() / op.bias.elements();
  for (int64_t k = 0; k < op.bias.elements(); ++k) {
    const float scale =
        norm.gain.as<float>()[k] / std::sqrt(norm.variance.as<float>()[k] + norm.epsilon);
    op.folded_bias.as<float>()[k] = op.bias.as<float>()[k] - scale * norm.mean.as<float>()[k];
    for (int64_t i = k * each; i < (k + 1) * each; ++i)
      op.folded_filter.as<float>()[i] = scale * op.filter.as<float>()[i];
  }
}

HWY_EXPORT(layer_norm);
void run(const ops::LayerNorm& op) { HWY_DYNAMIC_DISPATCH(layer_norm)(op); }

HWY_EXPORT(layer_norm_backward);
void run(const ops::LayerNormBackward& op) { HWY_DYNAMIC_DISPATCH(layer_norm_backward)(op); }

}  // namespace limn::cpu
#endif
