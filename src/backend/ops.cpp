// Arguments are checked once, here, above the devices.
#include "limn/backend/ops.h"
#include "limn/core/hash.h"

#include <fmt/format.h>

#include <array>
#include <string_view>

#include "limn/core/error.h"

namespace limn::ops {
namespace {

constexpr DType kF32 = DType::kFloat32;
constexpr DType kInt = DType::kInt32;

/// Walks one op's arguments, finding the first fault and, if asked, describing them.
class Inspector {
 public:
  enum class Purpose : uint8_t { kChecking, kDescribing, kHashing };

  Inspector(Purpose purpose, uint64_t seed) : purpose_(purpose), hash_(seed) {}

  void begin(std::string_view op) { op_ = op; }

  void expect(std::string_view name, const Tensor& tensor, DType type, const Shape& shape) {
    strided(name, tensor, type, shape);
    if (tensor.stride != 0 && fault_.empty()) fault_ = fmt::format("{} must be contiguous", name);
  }

  void strided(std::string_view name, const Tensor& tensor, DType type, const Shape& shape) {
    if (purpose_ == Purpose::kDescribing) {
      arguments_ += fmt::format("{}{} {}", arguments_.empty() ? "" : ", ", name, to_string(tensor));
    } else if (purpose_ == Purpose::kHashing) {
      const std::array<int64_t, 7> place{reinterpret_cast<intptr_t>(tensor.data),
                                         static_cast<int64_t>(tensor.type),
                                         tensor.stride,
                                         tensor.shape[0],
                                         tensor.shape[1],
                                         tensor.shape[2],
                                         tensor.shape[3]};
      hash_ = hash_bytes(std::as_bytes(std::span(place)), hash_);
    }
    bytes_ += tensor.bytes();
    if (!fault_.empty()) return;
    if (!tensor || tensor.elements() <= 0) {
      fault_ = fmt::format("{} is absent or empty", name);
    } else if (tensor.type != type || tensor.shape != shape) {
      fault_ = fmt::format("{} should be {}{}", name, to_string(type), to_string(shape));
    }
  }

  void optional(std::string_view name, const Tensor& tensor, DType type, const Shape& shape) {
    if (tensor) expect(name, tensor, type, shape);
  }

  void require(bool holds, std::string_view rule) {
    if (!holds && fault_.empty()) fault_ = rule;
  }

  size_t bytes() const { return bytes_; }
  uint64_t hash() const { return hash_; }
  const std::string& fault() const { return fault_; }
  std::string description() const { return fmt::format("{}({})", op_, arguments_); }

 private:
  Purpose purpose_;
  uint64_t hash_;
  std::string_view op_;
  std::string arguments_;
  std::string fault_;
  size_t bytes_ = 0;
};

// These return the type or shape that a tensor would have if it were valid; `expect` then finds any
// difference.
DType real(const Tensor& t) {
  return t.type == DType::kBFloat16 || t.type == DType::kFloat16 ? t.type : kF32;
}
DType real_or_int(const Tensor& t) { return t.type == kInt ? kInt : real(t); }
DType real_or_f32(const Tensor& t, DType real_type) { return t.type == kF32 ? kF32 : real_type; }
DType converted(const Tensor& from, const Tensor& to) {
  return from.type == kF32 ? real(to) : real_or_f32(to, real(from));
}
Shape matrix(const Tensor& t) { return {t.shape[0], t.shape[1]}; }
Shape one_row(const Tensor& t) { return {t.shape.rank() > 0 ? t.columns() : 0}; }
Shape images(const Tensor& t) { return {t.shape[0], t.shape[1], t.shape[2], t.shape[3]}; }

Shape convolved(Inspector& in, const Shape& input, const Shape& filter, ConvParams params) {
  const int64_t margin = int64_t{2} * params.padding;
  const bool fits = params.stride > 0 && margin >= 0 && filter[1] <= input[1] + margin &&
                    filter[2] <= input[2] + margin;
  in.require(fits, "the window must fit the padded input, with a positive stride");
  if (!fits) return {};
  return {input[0], params.output_size(input[1], filter[1]),
          params.output_size(input[2], filter[2]), filter[0]};
}

Shape pooled(Inspector& in, const Shape& input, const Pooling& pooling) {
  in.require(pooling.params.padding < pooling.window, "a window must not be all padding");
  return convolved(in, input, {input[3], pooling.window, pooling.window}, pooling.params);
}

/// The filter's shape with the input's channels. cuDNN would take fewer for a grouped convolution.
Shape filter_for(const Tensor& filter, const Tensor& input) {
  return images(filter).with(3, input.shape[3]);
}

void inspect_random(Inspector& in, const RandomSource& random, int64_t rows) {
  in.expect("key", random.key, kInt, {2});
  in.expect("row_ids", random.row_ids, kInt, {rows});
}

void inspect_logits(Inspector& in, const Tensor& logits, int64_t classes) {
  in.expect("logits", logits, real(logits), matrix(logits));
  in.require(classes > 0 && classes <= logits.shape[1], "classes must fit the logits' columns");
}

void inspect(Inspector& in, const Fill& op) {
  in.begin("fill");
  in.expect("out", op.out, real(op.out), op.out.shape);
}

void inspect(Inspector& in, const Copy& op) {
  in.begin("copy");
  in.expect("in", op.in, real(op.in), op.in.shape);
  in.expect("out", op.out, converted(op.in, op.out), op.out.shape);
  in.require(op.in.elements() == op.out.elements(), "the sizes must agree");
}

void inspect(Inspector& in, const CopyColumns& op) {
  in.begin("copy_columns");
  in.strided("in", op.in, real_or_int(op.in), matrix(op.in));
  in.expect("out", op.out, real_or_int(op.in), {op.in.shape[0], op.out.shape[1]});
  in.require(op.count > 0 && op.in_first >= 0 && op.in_first + op.count <= op.in.shape[1] &&
                 op.out_first >= 0 && op.out_first + op.count <= op.out.shape[1],
             "the columns must lie inside both");
}

void inspect(Inspector& in, const Transpose& op) {
  in.begin("transpose");
  const Shape& shape = op.in.shape;
  in.expect("in", op.in, real(op.in), {shape[0], shape[1], shape[2]});
  in.expect("out", op.out, real(op.in), {shape[0], shape[2], shape[1]});
}

void inspect(Inspector& in, const Gemm& op) {
  constexpr std::array kNames{"gemm", "int8_gemm", "bf16_gemm"};
  in.begin(kNames.at(static_cast<size_t>(op.precision)));
  const int64_t m = op.a.shape[op.transpose_a ? 1 : 0];
  const int64_t k = op.a.shape[op.transpose_a ? 0 : 1];
  const int64_t n = op.b.shape[op.transpose_b ? 0 : 1];
  const DType out_type = real_or_f32(op.out, real(op.a));
  in.strided("a", op.a, real(op.a), matrix(op.a));
  const bool widens = op.a.type == kF32 && op.b.type == DType::kBFloat16 && !op.transpose_a;
  in.strided("b", op.b, widens ? op.b.type : real(op.a),
             op.transpose_b ? Shape{n, k} : Shape{k, n});
  in.optional("bias", op.bias, out_type, {n});
  in.strided("out", op.out, out_type, {m, n});
  in.require((!widens && op.precision == ProductPrecision::kExact) ||
                 (op.b.stride == 0 && !op.transpose_a),
             "weights that are widened or rounded must be a whole matrix, beside rows of a");
}

void inspect(Inspector& in, const ColumnSum& op) {
  in.begin("column_sum");
  in.strided("in", op.in, real(op.in), op.in.shape);
  in.expect("out", op.out, kF32, one_row(op.in));
  in.optional("factors", op.factors, real(op.in), op.in.shape);
}

void inspect(Inspector& in, const Relu& op) {
  in.begin("relu");
  in.expect("values", op.values, real(op.values), op.values.shape);
}

void inspect(Inspector& in, const ReluBackward& op) {
  in.begin("relu_backward");
  in.expect("output", op.output, real(op.output), op.output.shape);
  in.expect("gradient", op.gradient, real(op.output), op.output.shape);
  in.optional("grad_bias", op.grad_bias, kF32, one_row(op.output));
  if (!op.grad_pooled) return;
  const Shape& of = op.output.shape;
  in.expect("grad_pooled", op.grad_pooled, real(op.output), pooled(in, of, kMaxPool2x2));
  in.require(of.rank() == 4 && of[1] % 2 + of[2] % 2 == 0, "a pooled map must have even sides");
}

/// Messages and profiles name an activation op after its function.
struct ActivationNames {
  std::string_view forward;
  std::string_view backward;
};

ActivationNames names_of(ActivationFunction function) {
  switch (function) {
    case ActivationFunction::kGelu:
      return {"gelu", "gelu_backward"};
    case ActivationFunction::kSigmoid:
      return {"sigmoid", "sigmoid_backward"};
    case ActivationFunction::kTanh:
      return {"tanh", "tanh_backward"};
    case ActivationFunction::kTanhGelu:
      return {"tanh_gelu", "tanh_gelu_backward"};
    case ActivationFunction::kSoftplus:
      return {"softplus", "softplus_backward"};
  }
  throw Error("an activation op has an unknown function");
}

void inspect(Inspector& in, const Activation& op) {
  in.begin(names_of(op.function).forward);
  in.expect("in", op.in, real(op.in), op.in.shape);
  in.expect("out", op.out, real(op.in), op.in.shape);
}

void inspect(Inspector& in, const ActivationBackward& op) {
  in.begin(names_of(op.function).backward);
  in.expect("input", op.input, real(op.input), op.input.shape);
  in.expect("gradient", op.gradient, real(op.input), op.input.shape);
}

Shape doubled(const Tensor& t) { return {t.shape[0], 2 * t.shape[1]}; }

void inspect(Inspector& in, const SwiGlu& op) {
  in.begin("swiglu");
  in.expect("in", op.in, real(op.out), doubled(op.out));
  in.expect("out", op.out, real(op.out), matrix(op.out));
}

void inspect(Inspector& in, const SwiGluBackward& op) {
  in.begin("swiglu_backward");
  in.expect("input", op.input, real(op.input), doubled(op.grad_output));
  in.expect("grad_output", op.grad_output, real(op.input), matrix(op.grad_output));
  in.expect("grad_input", op.grad_input, real(op.input), op.input.shape);
}

void inspect(Inspector& in, const Multiply& op) {
  in.begin("multiply");
  in.expect("a", op.a, real(op.a), op.a.shape);
  in.expect("b", op.b, real(op.a), op.a.shape);
  in.expect("out", op.out, real(op.a), op.a.shape);
}

void inspect(Inspector& in, const Rotate& op) {
  in.begin("rotate");
  const int64_t size = op.angles.shape[1];
  in.strided("values", op.values, real(op.values), matrix(op.values));
  in.expect("angles", op.angles, kF32, {op.values.shape[0], size});
  in.require(size > 0 && size % 2 == 0 && op.values.shape[1] % size == 0,
             "the columns must be whole heads of an even size");
}

void inspect(Inspector& in, const Dropout& op) {
  in.begin("dropout");
  in.expect("in", op.in, real(op.in), matrix(op.in));
  in.expect("out", op.out, real(op.in), matrix(op.in));
  inspect_random(in, op.random, op.in.shape[0]);
  in.require(op.probability >= 0 && op.probability < 1, "the probability must be in [0, 1)");
}

void inspect(Inspector& in, const ScaleColumns& op) {
  in.begin("scale_columns");
  in.expect("in", op.in, real(op.in), op.in.shape);
  in.optional("mean", op.mean, kF32, one_row(op.in));
  in.optional("variance", op.variance, kF32, one_row(op.in));
  in.optional("gain", op.gain, kF32, one_row(op.in));
  in.optional("bias", op.bias, kF32, one_row(op.in));
  in.optional("residual", op.residual, real(op.in), op.in.shape);
  in.expect("out", op.out, real(op.in), op.in.shape);
}

void inspect_norm(Inspector& in, const BatchNorm& norm, const Shape& channels) {
  in.expect("mean", norm.mean, kF32, channels);
  in.expect("variance", norm.variance, kF32, channels);
  in.expect("gain", norm.gain, kF32, channels);
}

void inspect(Inspector& in, const BatchNormBackward& op) {
  in.begin("batch_norm_backward");
  const DType type = real(op.input);
  in.expect("input", op.input, type, op.input.shape);
  in.optional("output", op.output, type, op.input.shape);
  in.expect("gradient", op.gradient, type, op.input.shape);
  in.expect("grad_input", op.grad_input, type, op.input.shape);
  inspect_norm(in, op.norm, one_row(op.input));
  in.optional("grad_gain", op.grad_gain, kF32, one_row(op.input));
  in.optional("grad_bias", op.grad_bias, kF32, one_row(op.input));
}

void inspect(Inspector& in, const FoldBatchNorm& op) {
  in.begin("fold_batch_norm");
  const Shape channels{op.filter.shape[0]};
  in.expect("filter", op.filter, real(op.filter), images(op.filter));
  inspect_norm(in, op.norm, channels);
  in.expect("bias", op.bias, kF32, channels);
  in.expect("folded_filter", op.folded_filter, real(op.filter), op.filter.shape);
  in.expect("folded_bias", op.folded_bias, real(op.filter), channels);
}

void inspect(Inspector& in, const LayerNorm& op) {
  in.begin(op.rms ? "rms_norm" : "layer_norm");
  in.expect("in", op.in, real(op.in), matrix(op.in));
  in.expect("gain", op.gain, kF32, one_row(op.in));
  in.optional("bias", op.bias, kF32, one_row(op.in));
  in.expect("out", op.out, real(op.in), op.in.shape);
  if (!op.branch) return;
  in.expect("branch", op.branch, real(op.in), op.in.shape);
  in.optional("branch_gain", op.branch_gain, kF32, one_row(op.in));
  in.expect("sum", op.sum, real(op.in), op.in.shape);
}

void inspect(Inspector& in, const LayerNormBackward& op) {
  in.begin(op.rms ? "rms_norm_backward" : "layer_norm_backward");
  const DType type = real(op.input);
  in.expect("input", op.input, type, matrix(op.input));
  in.expect("gain", op.gain, kF32, one_row(op.input));
  in.expect("grad_output", op.grad_output, type, op.input.shape);
  in.expect("grad_input", op.grad_input, type, op.input.shape);
  in.optional("normalized", op.normalized, type, op.input.shape);
}

void inspect(Inspector& in, const GatherRows& op) {
  in.begin("gather_rows");
  in.expect("table", op.table, real_or_int(op.table), matrix(op.table));
  in.expect("indices", op.indices, kInt, {op.indices.shape[0]});
  in.expect("out", op.out, op.table.type == kInt ? kInt : converted(op.table, op.out),
            {op.indices.shape[0], op.table.shape[1]});
  in.require(op.count >= 0 && op.count <= op.table.shape[1], "the columns must be in the table");
}

void inspect(Inspector& in, const SegmentSumRows& op) {
  in.begin("segment_sum_rows");
  in.expect("in", op.in, real(op.in), matrix(op.in));
  in.expect("indices", op.indices, kInt, {op.in.shape[0]});
  in.expect("out", op.out, real_or_f32(op.out, real(op.in)), {op.out.shape[0], op.in.shape[1]});
}

void inspect(Inspector& in, const PrepareImages& op) {
  in.begin("prepare_images");
  const int64_t count = op.pixels.shape[0];
  const int64_t size = op.pixels.shape[2];
  const int64_t crop = op.out.shape[1];
  in.expect("pixels", op.pixels, DType::kUInt8, {count, 3, size, size});
  in.expect("corners", op.corners, kInt, {count, 2});
  in.expect("out", op.out, real(op.out), {count, crop, crop, op.out.shape[3]});
  in.require(crop <= size && op.out.shape[3] >= 3, "the crop must fit, with 3 channels or more");
}

void inspect(Inspector& in, const CutPatches& op) {
  in.begin("cut_patches");
  const Shape& of = op.input.shape;
  in.expect("input", op.input, real(op.input), images(op.input));
  in.require(op.side > 0, "the side must be positive");
  if (op.side <= 0) return;
  in.expect("out", op.out, real(op.input),
            {of[0], of[1] / op.side, of[2] / op.side, op.side * op.side * of[3]});
}

void inspect(Inspector& in, const Conv2d& op) {
  in.begin("conv2d");
  const DType type = real(op.input);
  in.expect("input", op.input, type, images(op.input));
  in.expect("filter", op.filter, type, filter_for(op.filter, op.input));
  in.optional("bias", op.bias, type, {op.filter.shape[0]});
  const Shape whole = convolved(in, op.input.shape, op.filter.shape, op.params);
  in.expect("out", op.out, type, op.fuse_max_pool ? pooled(in, whole, kMaxPool2x2) : whole);
  in.require(op.relu || !op.fuse_max_pool, "a fused max-pool needs the ReLU");
  in.optional("residual", op.residual, type, whole);
  in.require(!op.residual || !op.fuse_max_pool, "a fused max-pool takes no residual");
}

void inspect(Inspector& in, const Conv2dBackwardData& op) {
  in.begin("conv2d_backward_data");
  const DType type = real(op.grad_input);
  in.expect("grad_input", op.grad_input, type, images(op.grad_input));
  in.expect("filter", op.filter, type, filter_for(op.filter, op.grad_input));
  in.expect("grad_output", op.grad_output, type,
            convolved(in, op.grad_input.shape, op.filter.shape, op.params));
}

void inspect(Inspector& in, const Conv2dBackwardFilter& op) {
  in.begin("conv2d_backward_filter");
  in.expect("input", op.input, real(op.input), images(op.input));
  in.expect("grad_filter", op.grad_filter, kF32, filter_for(op.grad_filter, op.input));
  in.expect("grad_output", op.grad_output, real(op.input),
            convolved(in, op.input.shape, op.grad_filter.shape, op.params));
}

void inspect(Inspector& in, const Pool2d& op) {
  in.begin("pool2d");
  in.expect("input", op.input, real(op.input), images(op.input));
  in.expect("out", op.out, real(op.input), pooled(in, op.input.shape, op.pooling));
}

void inspect(Inspector& in, const Pool2dBackward& op) {
  in.begin("pool2d_backward");
  in.expect("input", op.input, real(op.input), images(op.input));
  in.expect("grad_output", op.grad_output, real(op.input), pooled(in, op.input.shape, op.pooling));
  in.expect("grad_input", op.grad_input, real(op.input), op.input.shape);
}

Shape resized(const Tensor& input, const Tensor& to) {
  return {input.shape[0], to.shape[1], to.shape[2], input.shape[3]};
}

void inspect(Inspector& in, const AveragePool& op) {
  in.begin("average_pool");
  in.expect("input", op.input, real(op.input), images(op.input));
  in.expect("out", op.out, real(op.input), resized(op.input, op.out));
}

void inspect(Inspector& in, const AveragePoolBackward& op) {
  in.begin("average_pool_backward");
  in.expect("grad_input", op.grad_input, real(op.grad_input), images(op.grad_input));
  in.expect("grad_output", op.grad_output, real(op.grad_input),
            resized(op.grad_input, op.grad_output));
}

void inspect_attention(Inspector& in, const AttentionInputs& of) {
  const int64_t rows = of.queries.shape[0];
  const int64_t width = of.queries.shape[1];
  const Shape kv_shape =
      of.slots ? matrix(of.keys) : Shape{of.keys.shape[0], of.keys.shape[1], of.keys.shape[2]};
  const int64_t kv_width = kv_shape[kv_shape.rank() - 1];
  in.strided("queries", of.queries, real(of.queries), matrix(of.queries));
  in.strided("keys", of.keys, real(of.queries), kv_shape);
  in.strided("values", of.values, real(of.queries), kv_shape);
  in.optional("groups", of.groups, kInt, {rows});
  in.optional("causal_positions", of.causal_positions, kInt, {rows});
  in.optional("slots", of.slots, kInt, matrix(of.slots));
  in.optional("lengths", of.lengths, kInt, {of.group_count()});
  if (!in.fault().empty()) return;
  const bool whole_heads = of.heads > 0 && width % of.heads == 0;
  in.require(whole_heads, "the heads must share the width equally");
  in.require(whole_heads && kv_width % of.head_size() == 0 && width % kv_width == 0,
             "the keys' heads must share the queries' equally");
  in.require(of.keys.stride == of.values.stride, "the keys and the values must have one stride");
  in.require(of.groups || rows % of.group_count() == 0, "the groups must share the rows equally");
  in.require(
      !of.causal || (!of.groups && !of.causal_positions && of.rows_per_group() == of.kv_length()),
      "causal attention needs a query for each key, in equal runs");
  in.require(!of.slots || (of.filled > 0 && of.filled <= of.slots.shape[1]),
             "the filled positions must fit the slots");
}

void inspect(Inspector& in, const Attention& op) {
  in.begin("attention");
  inspect_attention(in, op.in);
  in.expect("out", op.out, real(op.in.queries), op.in.queries.shape);
  in.optional("statistics", op.statistics, kF32, {op.in.queries.shape[0], op.in.heads});
  in.optional("weights", op.weights, kF32, op.weights_shape());
}

void inspect(Inspector& in, const AttentionBackward& op) {
  in.begin("attention_backward");
  const DType type = real(op.in.queries);
  inspect_attention(in, op.in);
  in.expect("output", op.output, type, op.in.queries.shape);
  in.expect("statistics", op.statistics, kF32, {op.in.queries.shape[0], op.in.heads});
  in.expect("grad_output", op.grad_output, type, op.in.queries.shape);
  in.require(!op.in.slots, "a key-value cache has no gradient");
  in.strided("grad_queries", op.grad_queries, type, op.in.queries.shape);
  in.strided("grad_keys", op.grad_keys, type, op.in.keys.shape);
  in.strided("grad_values", op.grad_values, type, op.in.keys.shape);
  in.require(op.grad_queries.stride == op.in.queries.stride &&
                 op.grad_keys.stride == op.in.keys.stride &&
                 op.grad_values.stride == op.in.keys.stride,
             "each gradient must have its input's stride");
}

/// `by_row` is the output or its gradient.
void inspect_additive(Inspector& in, const AdditiveAttentionInputs& of, const Tensor& weights,
                      std::string_view name, const Tensor& by_row) {
  const Shape rows = matrix(of.queries);
  const Shape grid{of.keys.shape[0], of.cells(), rows[1]};
  in.expect("queries", of.queries, real(of.queries), rows);
  in.expect("keys", of.keys, real(of.queries), grid);
  in.expect("values", of.values, real(of.queries), grid);
  in.expect("groups", of.groups, kInt, {rows[0]});
  in.expect("scorer", of.scorer, kF32, {rows[1]});
  in.expect("weights", weights, kF32, {rows[0], of.cells()});
  in.strided(name, by_row, real(of.queries), rows);
}

void inspect(Inspector& in, const AdditiveAttention& op) {
  in.begin("additive_attention");
  inspect_additive(in, op.in, op.weights, "out", op.out);
}

void inspect(Inspector& in, const AdditiveAttentionBackward& op) {
  in.begin("additive_attention_backward");
  inspect_additive(in, op.in, op.weights, "grad_output", op.grad_output);
  in.expect("grad_scores", op.grad_scores, kF32, op.weights.shape);
  in.expect("grad_queries", op.grad_queries, real(op.in.queries), op.in.queries.shape);
}

void inspect(Inspector& in, const AdditiveAttentionBackwardKeys& op) {
  in.begin("additive_attention_backward_keys");
  inspect_additive(in, op.in, op.weights, "grad_output", op.grad_output);
  in.expect("grad_scores", op.grad_scores, kF32, op.weights.shape);
  in.expect("grad_keys", op.grad_keys, real(op.in.queries), op.in.keys.shape);
  in.expect("grad_values", op.grad_values, real(op.in.queries), op.in.keys.shape);
  in.expect("grad_scorer", op.grad_scorer, kF32, op.in.keys.shape);
}

void inspect(Inspector& in, const LstmCell& op) {
  in.begin("lstm_cell");
  const Shape units = matrix(op.cell);
  in.expect("cell", op.cell, kF32, units);
  in.expect("gates", op.gates, kF32, {units[0], 4 * units[1]});
  in.expect("bias", op.bias, kF32, {4 * units[1]});
  in.optional("previous_cell", op.previous_cell, kF32, units);
  in.strided("hidden", op.hidden, real(op.hidden), units);
}

void inspect(Inspector& in, const LstmCellBackward& op) {
  in.begin("lstm_cell_backward");
  const Shape units = matrix(op.cell);
  in.expect("cell", op.cell, kF32, units);
  in.expect("gates", op.gates, kF32, {units[0], 4 * units[1]});
  in.optional("previous_cell", op.previous_cell, kF32, units);
  in.strided("grad_hidden", op.grad_hidden, real(op.grad_hidden), units);
  in.expect("grad_cell", op.grad_cell, kF32, units);
  in.expect("grad_gates", op.grad_gates, real(op.grad_hidden), op.gates.shape);
}

void inspect(Inspector& in, const SoftmaxCrossEntropy& op) {
  in.begin("softmax_cross_entropy");
  const Shape rows{op.logits.shape[0]};
  inspect_logits(in, op.logits, op.classes);
  in.expect("targets", op.targets, kInt, rows);
  in.optional("weights", op.weights, kF32, rows);
  in.expect("losses", op.losses, kF32, rows);
}

void inspect(Inspector& in, const MixLogProbs& op) {
  in.begin("mix_log_probs");
  inspect_logits(in, op.logits, op.classes);
  in.expect("out", op.out, kF32, op.logits.shape);
}

void inspect(Inspector& in, const BanWords& op) {
  in.begin("ban_words");
  in.expect("log_probs", op.log_probs, kF32, matrix(op.log_probs));
  in.optional("history", op.history, kInt, {op.log_probs.shape[0], op.history.shape[1]});
  in.require(op.word >= kNone && op.word < op.log_probs.shape[1], "the word must be a column");
}

void inspect(Inspector& in, const TopKTopPFilter& op) {
  in.begin("top_k_top_p_filter");
  in.expect("log_probs", op.log_probs, kF32, matrix(op.log_probs));
  in.require(op.count > 0 && op.count <= op.classes && op.classes <= op.log_probs.shape[1],
             "the count must fit the classes, and they the columns");
  in.require(op.mass > 0 && op.temperature > 0, "the mass and the temperature must be positive");
}

void inspect(Inspector& in, const TopK& op) {
  in.begin("top_k");
  const Shape best{op.logits.shape[0], op.indices.shape[1]};
  inspect_logits(in, op.logits, op.classes);
  in.expect("indices", op.indices, kInt, best);
  in.expect("log_probs", op.log_probs, kF32, best);
  in.require(best[1] <= op.classes, "k must not exceed the classes");
}

void inspect(Inspector& in, const Sample& op) {
  in.begin("sample");
  const Shape rows{op.logits.shape[0]};
  inspect_logits(in, op.logits, op.classes);
  in.expect("indices", op.indices, kInt, rows);
  in.expect("log_probs", op.log_probs, kF32, rows);
  inspect_random(in, op.random, rows[0]);
  in.require(op.temperature > 0, "the temperature must be positive");
}

void inspect(Inspector& in, const ExtendBeams& op) {
  in.begin("extend_beams");
  const Shape kept = matrix(op.next_scores);
  const Shape beams{kept[0], op.scores ? op.scores.shape[1] : 1};
  const Shape choices{beams.elements(), op.choices.shape[1]};
  in.optional("scores", op.scores, kF32, beams);
  if (op.scores) in.expect("words", op.words, kInt, beams);
  in.expect("choices", op.choices, kInt, choices);
  in.expect("log_probs", op.log_probs, kF32, choices);
  in.expect("next_scores", op.next_scores, kF32, kept);
  in.expect("next_words", op.next_words, kInt, kept);
  in.expect("parents", op.parents, kInt, kept);
  in.require(kept.elements() <= choices.elements(), "no more can be kept than there are choices");
}

void inspect_strip(Inspector& in, const Strip& strip) {
  in.expect("spans", strip.spans, kInt, {strip.lines(), 2});
  in.expect("owners", strip.owners, kInt, {strip.frames()});
}

/// Returns the pooled shape.
Shape inspect_block(Inspector& in, const LineBlock& block) {
  const Shape& map = block.map.shape;
  in.expect("map", block.map, real(block.map), images(block.map).with(0, 1));
  inspect_strip(in, block.strip);
  in.optional("gain", block.gain, kF32, {map[3]});
  in.expect("bias", block.bias, kF32, {map[3]});
  in.optional("slopes", block.slopes, kF32, {map[3]});
  if (block.gain) in.expect("moments", block.moments, kF32, {block.strip.lines(), 2, map[3]});
  const bool fits = block.strip.frames() > 0 && block.pool_columns > 0 && block.pool_rows > 0 &&
                    map[1] % (block.strip.frames() * block.pool_columns) == 0;
  in.require(fits, "each frame must have whole windows of the pool");
  return fits ? block.pooled_shape() : Shape();
}

void inspect(Inspector& in, const NormalizeAndPool& op) {
  in.begin("normalize_and_pool");
  in.expect("out", op.out, real(op.in.map), inspect_block(in, op.in));
  if (op.in.gain)
    in.expect("partials", op.partials, kF32, {op.in.strip.frames(), 2, op.in.map.shape[3]});
}

void inspect(Inspector& in, const NormalizeAndPoolBackward& op) {
  in.begin("normalize_and_pool_backward");
  in.expect("grad_output", op.grad_output, real(op.in.map), inspect_block(in, op.in));
  const Shape sums{op.in.strip.lines(), NormalizeAndPoolBackward::kSums, op.in.map.shape[3]};
  in.expect("partials", op.partials, kF32, sums.with(0, op.in.strip.frames()));
  in.expect("sums", op.sums, kF32, sums);
  in.expect("grad_map", op.grad_map, real(op.in.map), op.in.map.shape);
}

void inspect_directions(Inspector& in, const Strip& strip,
                        const std::array<LstmDirection, 2>& directions, const Tensor& cells) {
  const int64_t units = cells.shape[1] / 2;
  inspect_strip(in, strip);
  for (const LstmDirection& each : directions) {
    in.expect("weights", each.weights, real(directions[0].weights), {4 * units, units});
    in.expect("bias", each.bias, kF32, {4 * units});
    in.expect("gates", each.gates, kF32, {strip.frames(), 4 * units});
  }
  in.expect("cells", cells, kF32, {strip.frames(), 2 * units});
}

void inspect(Inspector& in, const BidirectionalLstm& op) {
  in.begin("bidirectional_lstm");
  inspect_directions(in, op.strip, op.directions, op.cells);
  in.expect("hidden", op.hidden, real(op.directions[0].weights), op.cells.shape);
}

void inspect(Inspector& in, const BidirectionalLstmBackward& op) {
  in.begin("bidirectional_lstm_backward");
  inspect_directions(in, op.strip, op.directions, op.cells);
  const DType type = real(op.directions[0].weights);
  in.expect("grad_hidden", op.grad_hidden, type, op.cells.shape);
  for (const Tensor& each : op.grad_gates)
    in.expect("grad_gates", each, type, op.directions[0].gates.shape);
}

void inspect(Inspector& in, const Ctc& op) {
  in.begin("ctc");
  const Shape all{op.strip.frames(), op.log_probs.shape[1]};
  in.expect("log_probs", op.log_probs, kF32, all);
  in.require(op.classes > 0 && op.classes <= all[1], "classes must fit the columns");
  inspect_strip(in, op.strip);
  in.expect("labels", op.labels, kInt, {op.strip.lines(), op.labels.shape[1]});
  in.expect("lattice", op.lattice, kF32, {2, all[0], 2 * op.labels.shape[1] + 1});
  in.expect("losses", op.losses, kF32, {op.strip.lines()});
  in.optional("weights", op.weights, kF32, {op.strip.lines()});
  if (op.weights) in.expect("grad_logits", op.grad_logits, real(op.grad_logits), all);
}

void inspect(Inspector& in, const SumSquares& op) {
  in.begin("sum_squares");
  in.expect("in", op.in, kF32, op.in.shape);
  in.expect("out", op.out, kF32, {1});
}

void inspect(Inspector& in, const OptimizerStep& op) {
  in.begin("optimizer_step");
  const Shape flat{op.weights.shape[0]};
  in.expect("weights", op.weights, kF32, flat);
  in.expect("gradient", op.gradient, kF32, flat);
  if (op.rule.uses_momentum()) in.expect("momentum", op.momentum, kF32, flat);
  if (op.rule.uses_squares()) in.expect("squares", op.squares, kF32, flat);
  in.optional("rounded", op.rounded,
              op.rounded.type == DType::kFloat16 ? DType::kFloat16 : DType::kBFloat16, flat);
  in.expect("rate", op.rate, kF32, {1});
  in.expect("guard", op.guard, kF32, {1});
  if (op.rule.optimizer == Optimizer::kAdamW) in.expect("plain_rate", op.plain_rate, kF32, {1});
  in.optional("loss_scale", op.loss_scale, kF32, {1});
}

void inspect(Inspector& in, const UpdateLossScale& op) {
  in.begin("update_loss_scale");
  in.expect("state", op.state, kF32, {UpdateLossScale::kEntries});
  in.expect("guard", op.guard, kF32, {1});
}

Inspector inspected(const Op& op, Inspector::Purpose purpose = Inspector::Purpose::kChecking,
                    uint64_t seed = 0) {
  Inspector inspector(purpose, seed);
  std::visit([&](const auto& arguments) { inspect(inspector, arguments); }, op);
  return inspector;
}

}  // namespace

void check(const Op& op) {
  const Inspector inspector = inspected(op);
  if (!inspector.fault().empty()) throw Error(describe(op) + ": " + inspector.fault());
}

std::string describe(const Op& op) {
  return inspected(op, Inspector::Purpose::kDescribing).description();
}

uint64_t hash_tensors(const Op& op, uint64_t seed) {
  return inspected(op, Inspector::Purpose::kHashing, seed + op.index()).hash();
}

size_t bytes_touched(const Op& op) {
  const size_t all = inspected(op).bytes();
  if (const auto* gather = std::get_if<GatherRows>(&op)) return all - gather->table.bytes();
  if (const auto* copy = std::get_if<CopyColumns>(&op)) {
    return 2 * copy->in.rows() * copy->count * size_of(copy->in.type);
  }
  const auto* sums = std::get_if<SegmentSumRows>(&op);
  return sums != nullptr && sums->add ? all - sums->out.bytes() : all;
}

}  // namespace limn::ops
