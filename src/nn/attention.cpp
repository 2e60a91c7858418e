#include "limn/nn/attention.h"

namespace limn::nn {
namespace {

struct Scoring {
  int64_t heads = 1;
  bool returns_weights = false;
  Parameter* scorer = nullptr;
};

Attended run_attention(Tape& tape, const Value& queries, const KeyValues& memory,
                       const AttentionMask& mask, const Scoring& scoring) {
  Device& device = tape.device();
  Parameter* scorer = scoring.scorer;
  const Tensor& keys = memory.keys.tensor();
  const Shape stored =
      memory.slots ? keys.shape
                   : Shape{keys.rows() / memory.kv_length, memory.kv_length, keys.columns()};
  const ops::AttentionInputs in{.queries = queries.tensor(),
                                .keys = memory.keys.tensor().reshape(stored),
                                .values = memory.values.tensor().reshape(stored),
                                .groups = mask.groups,
                                .causal_positions = mask.causal_positions,
                                .scorer = scorer != nullptr ? scorer->master : Tensor(),
                                .heads = scoring.heads,
                                .slots = memory.slots,
                                .filled = memory.slots ? memory.kv_length : 0};
  const bool records = tape.needs_backward({queries, memory.keys, memory.values}, {scorer});
  const Temporary weights =
      records || scoring.returns_weights
          ? device.temporary(DType::kFloat32, {queries.shape()[0], in.heads, memory.kv_length})
          : Temporary();
  const Value output(device.activation(queries.shape()));
  device.run(ops::Attention{.in = in, .weights = weights, .out = output.tensor()});

  if (!records) return {output, weights};
  tape.record(
      output, {scorer},
      [&tape, &device, queries, memory, scorer, in, weights](const Temporary& gradient) {
        const Temporary grad_queries = device.activation(in.queries.shape);
        const Temporary grad_keys = device.activation(in.keys.shape);
        const Temporary grad_values = device.activation(in.keys.shape);
        const Temporary grad_scorer =
            in.scorer ? device.temporary(DType::kFloat32, in.queries.shape) : Temporary();
        device.run(
            ops::AttentionBackward{.in = in,
                                   .weights = weights,
                                   .grad_output = gradient,
                                   .grad_scores = device.temporary(DType::kFloat32, weights.shape),
                                   .grad_queries = grad_queries,
                                   .grad_keys = grad_keys,
                                   .grad_values = grad_values,
                                   .grad_scorer = grad_scorer});
        if (scorer != nullptr && tape.trains(*scorer)) {
          device.run(ops::ColumnSum{
              .in = grad_scorer, .out = scorer->gradient, .add = scorer->add_to_gradient()});
        }
        tape.add_gradient(queries, grad_queries);
        tape.add_gradient(memory.keys, grad_keys);
        tape.add_gradient(memory.values, grad_values);
      });
  return {output, weights};
}

}  // namespace

Value attend(Tape& tape, const Value& queries, const KeyValues& memory, int64_t heads) {
  return run_attention(tape, queries, memory, {}, {heads}).result;
}

MultiHeadAttention::MultiHeadAttention(const Scope& scope, const Names& names, const Options& o)
    : query_(scope, names.query, {.inputs = o.width, .outputs = o.width, .has_bias = o.has_bias}),
      key_(scope, names.key,
           {.inputs = o.width, .outputs = o.width / o.heads * o.kv_heads, .has_bias = o.has_bias}),
      value_(scope, names.value,
             {.inputs = o.width, .outputs = key_.outputs(), .has_bias = o.has_bias}),
      output_(scope, names.output, {.inputs = o.width, .outputs = o.width, .has_bias = o.has_bias}),
      options_(o) {}

Attended MultiHeadAttention::operator()(Tape& tape, const Value& input, const KeyValues& memory,
                                        const AttentionMask& mask, const Tensor& angles) const {
  const Attended seen = run_attention(tape, rotate(tape, query_(tape, input), angles), memory, mask,
                                      {options_.heads, options_.returns_weights});
  return {output_(tape, seen.result), seen.weights};
}

AdditiveAttention::AdditiveAttention(const Scope& scope, const std::string& name,
                                     int64_t query_width, int64_t width)
    : query_(scope, name + "query.", {query_width, width}),
      key_(scope, name + "key.", {width, width}),
      scorer_(scope.add_fp32({name + "scorer", {width}, torch_uniform(width)})) {}

Attended AdditiveAttention::operator()(Tape& tape, const Value& input, const KeyValues& memory,
                                       const AttentionMask& mask) const {
  return run_attention(tape, query_(tape, input), memory, mask,
                       {.returns_weights = true, .scorer = &scorer_});
}

}  // namespace limn::nn
