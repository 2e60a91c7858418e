#include "limn/nn/attention.h"

namespace limn::nn {
namespace {

Attended attend(Tape& tape, const Value& queries, const KeyValues& memory,
                const AttentionMask& mask, int64_t heads, Parameter* scorer) {
  Device& device = tape.device();
  const int64_t width = queries.shape()[1];
  const int64_t room = memory.capacity > 0 ? memory.capacity : memory.kv_length;
  const Shape stored{memory.keys.shape().elements() / (room * width), room, width};
  const ops::AttentionInputs in{.queries = queries.tensor(),
                                .keys = memory.keys.tensor().reshape(stored),
                                .values = memory.values.tensor().reshape(stored),
                                .groups = mask.groups,
                                .causal_positions = mask.causal_positions,
                                .scorer = scorer != nullptr ? scorer->master : Tensor(),
                                .heads = heads,
 .filled = memory.capacity > 0 ? memory.kv_length : 0};
  const Temporary weights =
      device.temporary(DType::kFloat32, {queries.shape()[0], heads, memory.kv_length});
  const Value output(device.activation(queries.shape()));
  device.run(ops::Attention{.in = in, .weights = weights, .out = output.tensor()});

  if (!tape.needs_backward({queries, memory.keys, memory.values}, {scorer})) return {output, weights};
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

MultiHeadAttention::MultiHeadAttention(const Scope& scope, const Names& names, int64_t width,
                                       int64_t heads)
    : query_(scope, names.query, {width, width}),
      key_(scope, names.key, {width, width}),
      value_(scope, names.value, {width, width}),
      output_(scope, names.output, {width, width}),
      heads_(heads) {}

Attended MultiHeadAttention::operator()(Tape& tape, const Value& input, const KeyValues& memory,
                                        const AttentionMask& mask) const {
  const Attended seen = attend(tape, query_(tape, input), memory, mask, heads_, nullptr);
  return {output_(tape, seen.result), seen.weights};
}

AdditiveAttention::AdditiveAttention(const Scope& scope, const std::string& name,
                                     int64_t query_width, int64_t width)
    : query_(scope, name + "query.", {query_width, width}),
      key_(scope, name + "key.", {width, width}),
      scorer_(scope.add_fp32({name + "scorer", {width}, torch_uniform(width)})) {}

Attended AdditiveAttention::operator()(Tape& tape, const Value& input, const KeyValues& memory,
                                       const AttentionMask& mask) const {
  return attend(tape, query_(tape, input), memory, mask, 1, &scorer_);
}

}  // namespace limn::nn
