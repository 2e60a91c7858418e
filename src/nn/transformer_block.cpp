#include "limn/nn/transformer_block.h"

#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"

namespace limn::nn {
namespace {

template <class Layer, class... Arguments>
std::optional<Layer> if_named(const std::string& name, const Arguments&... arguments) {
  if (name.empty()) return std::nullopt;
  return Layer(arguments...);
}

Linear::Options expansion(const TransformerBlock::Options& o) {
  return {.inputs = o.width,
          .outputs = o.feedforward_size,
          .activation = o.activation ? Activation::kNone : Activation::kRelu,
          .has_bias = o.has_bias};
}

}  // namespace

TransformerBlock::TransformerBlock(const Scope& scope, const Names& n, const Options& o)
    : options_(o),
      self_norm_(scope, n.self_norm, o.width, o.epsilon, o.rms_norm),
      self_attention_(scope, n.self_attention, {o.width, o.heads, o.kv_heads, o.has_bias}),
      cross_norm_(
          if_named<LayerNorm>(n.cross_norm, scope, n.cross_norm, o.width, o.epsilon, o.rms_norm)),
      cross_attention_(if_named<MultiHeadAttention>(
          n.cross_norm, scope, n.cross_attention,
          MultiHeadAttention::Options{o.width, o.heads, o.kv_heads, o.has_bias,
                                      /*returns_weights=*/true})),
      feedforward_norm_(scope, n.feedforward_norm, o.width, o.epsilon, o.rms_norm),
      gate_(if_named<Linear>(n.gate, scope, n.gate, expansion(o))),
      expand_(scope, n.expand, expansion(o)),
      contract_(scope, n.contract,
                {.inputs = o.feedforward_size, .outputs = o.width, .has_bias = o.has_bias}),
      attention_scale_(if_named<LayerScale>(n.attention_scale, scope, n.attention_scale, o.width)),
      feedforward_scale_(
          if_named<LayerScale>(n.feedforward_scale, scope, n.feedforward_scale, o.width)) {}

Attended TransformerBlock::operator()(Tape& tape, Value x, const Context& context) const {
  uint32_t site = options_.dropout_site;
  const auto add_branch = [&](const Value& branch, const std::optional<LayerScale>& scale) {
    const Value kept = dropout(tape, branch, options_.dropout, site++, context.row_ids);
    x = scale ? (*scale)(tape, kept, x) : add(tape, x, kept);
  };

  Value branch = self_norm_(tape, x);
  branch = self_attention_(tape, branch, own_keys_and_values(tape, branch, context), context.mask,
                           context.angles)
               .result;
  add_branch(branch, attention_scale_);

  Attended cross;
  if (cross_attention_) {
    cross = (*cross_attention_)(tape, (*cross_norm_)(tape, x), context.source, context.source_mask);
    add_branch(cross.result, std::nullopt);
  }

  branch = feedforward(tape, feedforward_norm_(tape, x));
  add_branch(branch, feedforward_scale_);
  return {x, cross.weights};
}

Value TransformerBlock::feedforward(Tape& tape, const Value& x) const {
  Value hidden = (gate_ ? *gate_ : expand_)(tape, x);
  if (options_.activation) hidden = activate(tape, hidden, *options_.activation);
  if (gate_) hidden = multiply(tape, hidden, expand_(tape, x));
  return contract_(tape, hidden);
}

KeyValues TransformerBlock::own_keys_and_values(Tape& tape, const Value& x,
                                                const Context& context) const {
  KeyValues own = self_attention_.project_keys_and_values(tape, x, context.length, context.angles);
  if (context.cache != nullptr) return context.cache->append(context.cache_layer, own);
  if (!context.sequence_rows) return own;
  return {gather_rows(tape, own.keys, context.sequence_rows),
          gather_rows(tape, own.values, context.sequence_rows), context.length};
}

}  // namespace limn::nn
