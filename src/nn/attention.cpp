#include "limn/nn/attention.h"

#include "limn/nn/rotary.h"
#include "limn/nn/shaping.h"

namespace limn::nn {
namespace {

Linear::Options projection_to(int64_t outputs, const AttentionSizes& sizes) {
  return {.inputs = sizes.width, .outputs = outputs, .has_bias = sizes.has_bias};
}

/// Points `in` at the two halves of each row.
void set_keys_and_values(ops::AttentionInputs& in, const Tensor& both, int64_t length) {
  const int64_t width = both.columns() / 2;
  const Tensor stored = in.slots ? both : both.reshape({both.rows() / length, length, 2 * width});
  in.keys = stored.slice_columns(0, width);
  in.values = stored.slice_columns(width, width);
  in.filled = in.slots ? length : 0;
}

/// What attention reads. If `memory` is absent, each row of `queries` goes on with its key and
/// value.
struct Operands {
  Value queries;
  int64_t width = 0;  ///< Of the queries alone.
  Value memory;
  int64_t kv_length = 0;

  /// Completes `in` with views of the operands, or of their gradients.
  ops::AttentionInputs view(ops::AttentionInputs in, const Tensor& of_queries,
                            const Tensor& of_memory) const {
    in.queries = of_queries.slice_columns(0, width);
    set_keys_and_values(
        in, memory ? of_memory : of_queries.slice_columns(width, of_queries.columns() - width),
        kv_length);
    return in;
  }
};

/// `op` has the heads, the masks and any weights.
Value run_attention(Tape& tape, const Operands& operands, ops::Attention op) {
  Device& device = tape.device();
  const auto& [queries, width, memory, kv_length] = operands;
  const int64_t rows = queries.shape()[0];
  const bool records = tape.needs_backward({queries, memory}, {});
  const Temporary statistics =
      records ? device.temporary(DType::kFloat32, {rows, op.in.heads}) : Temporary();
  Value output(device.activation({rows, width}));
  op.in = operands.view(op.in, queries.tensor(), memory ? Tensor(memory.tensor()) : Tensor());
  op.out = output.tensor();
  op.statistics = statistics;
  device.run(op);

  if (!records) return output;
  tape.record(output, [&tape, &device, operands, op, statistics](const Temporary& gradient) {
    const Temporary grad_queries = device.activation(operands.queries.shape());
    const Temporary grad_memory =
        operands.memory ? device.activation(operands.memory.shape()) : Temporary();
    const ops::AttentionInputs gradients = operands.view(op.in, grad_queries, grad_memory);
    device.run(ops::AttentionBackward{.in = op.in,
                                      .output = op.out,
                                      .statistics = statistics,
                                      .grad_output = gradient,
                                      .grad_queries = gradients.queries,
                                      .grad_keys = gradients.keys,
                                      .grad_values = gradients.values});
    tape.add_gradient(operands.queries, grad_queries);
    tape.add_gradient(operands.memory, grad_memory);
  });
  return output;
}

}  // namespace

Value attend(Tape& tape, const Value& queries, const KeyValues& memory, int64_t heads) {
  return run_attention(tape, {queries, queries.shape()[1], memory.both, memory.length},
                       {.in = {.heads = heads}});
}

SelfAttention::SelfAttention(const Scope& scope, const AttentionNames& names,
                             const AttentionSizes& s)
    : sizes_(s),
      projection_(Linear(scope, names.query, projection_to(s.width, s))
                      .stack(scope, names.key, projection_to(s.kv_width(), s))
                      .stack(scope, names.value, projection_to(s.kv_width(), s))),
      output_(scope, names.output, projection_to(s.width, s)) {}

Value SelfAttention::operator()(Tape& tape, const Value& input, const Context& context) const {
  const Value projected =
      rotate(tape, projection_(tape, input), sizes_.width + sizes_.kv_width(), context.angles);
  return output_(tape, attend_within(tape, projected, context));
}

Value SelfAttention::attend_within(Tape& tape, const Value& projected,
                                   const Context& context) const {
  const Sequences& sequences = context.sequences;
  const int64_t width = sizes_.width;
  const int64_t both = 2 * sizes_.kv_width();
  ops::Attention op{.in = {.heads = sizes_.heads}};
  if (sequences.places) {
    op.in.causal = true;
    op.in.lengths = sequences.lengths;
    const Value padded = gather_rows(tape, projected, sequences.rows);
    return gather_rows(tape, run_attention(tape, {padded, width, {}, sequences.length}, op),
                       sequences.places);
  }

  op.in.groups = sequences.of_rows;
  op.in.causal_positions = sequences.positions;
  if (context.cache != nullptr) {
    const KeyValues all =
        context.cache->append(context.cache_layer, projected.tensor().slice_columns(width, both));
    op.in.slots = all.slots;
    return run_attention(tape, {projected, width, all.both, all.length}, op);
  }
  if (sequences.rows) {
    const Value memory =
        gather_rows(tape, slice_columns(tape, projected, width, both), sequences.rows);
    return run_attention(
        tape, {slice_columns(tape, projected, 0, width), width, memory, sequences.length}, op);
  }
  op.in.causal = sequences.causal;
  op.in.lengths = sequences.lengths;
  op.may_quantize = projection_.precision() != ops::ProductPrecision::kExact;
  return run_attention(tape, {projected, width, {}, sequences.length}, op);
}

CrossAttention::CrossAttention(const Scope& scope, const AttentionNames& names,
                               const AttentionSizes& s)
    : heads_(s.heads),
      query_(scope, names.query, projection_to(s.width, s)),
      memory_(Linear(scope, names.key, projection_to(s.kv_width(), s))
                  .stack(scope, names.value, projection_to(s.kv_width(), s))),
      output_(scope, names.output, projection_to(s.width, s)) {}

Value CrossAttention::operator()(Tape& tape, const Value& input, const Sequences& sequences,
                                 const Source& source) const {
  const Value& both = source.memory.both;
  const int64_t length = source.memory.length;
  const Value queries = query_(tape, input);
  if (sequences.places) {
    const int64_t columns = both.shape()[1];
    const Value by_source = reshape(tape, both, {both.shape()[0] / length, length * columns});
    const Value by_sequence = gather_rows(tape, by_source, source.of_sequences);
    const KeyValues memory{reshape(tape, by_sequence, {by_sequence.shape()[0] * length, columns}),
                           length};
    const Value padded = attend(tape, gather_rows(tape, queries, sequences.rows), memory, heads_);
    return output_(tape, gather_rows(tape, padded, sequences.places));
  }
  ops::Attention op{
      .in = {.heads = heads_, .groups = source.of_rows, .lengths = source.memory.lengths}};
  if (source.weights != nullptr)
    op.weights = *source.weights =
        tape.device().temporary(DType::kFloat32, {queries.shape()[0], heads_, length});
  return output_(tape, run_attention(tape, {queries, query_.outputs(), both, length}, op));
}

}  // namespace limn::nn
