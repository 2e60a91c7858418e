#include "limn/nn/transformer_block.h"

#include "limn/nn/pointwise.h"

namespace limn::nn {
namespace {

template <class Layer, class... Arguments>
std::optional<Layer> if_named(const std::string& name, const Arguments&... arguments) {
  if (name.empty()) return std::nullopt;
  return Layer(arguments...);
}

Linear expansion(const Scope& scope, const TransformerBlock::Names& n,
                 const TransformerBlock::Options& o) {
  const Linear::Options options{
      .inputs = o.width,
      .outputs = o.feedforward_size,
      .activation = o.activation || !n.gate.empty() ? Activation::kNone : Activation::kRelu,
      .has_bias = o.has_bias};
  if (n.gate.empty()) return {scope, n.expand, options};
  return Linear(scope, n.gate, options).stack(scope, n.expand, options);
}

Parameter* layer_scale(const Scope& scope, const std::string& name, int64_t width) {
  return name.empty() ? nullptr : &scope.add_fp32({name, {width}, constant(1)});
}

}  // namespace

TransformerBlock::Names TransformerBlock::own_names(const std::string& prefix,
                                                    bool has_cross_attention) {
  const auto attention = [](const std::string& in) {
    return AttentionNames{in + "query.", in + "key.", in + "value.", in + "output."};
  };
  return {.self_norm = prefix + "self_norm.",
          .self_attention = attention(prefix + "self_attention."),
          .cross_norm = has_cross_attention ? prefix + "cross_norm." : "",
          .cross_attention = attention(prefix + "cross_attention."),
          .feedforward_norm = prefix + "feedforward_norm.",
          .expand = prefix + "expand.",
          .contract = prefix + "contract."};
}

TransformerBlock::TransformerBlock(const Scope& scope, const Names& n, const Options& o)
    : options_(o),
      is_gated_(!n.gate.empty()),
      self_norm_(scope, n.self_norm, o.width, o.epsilon, o.rms_norm),
      self_attention_(scope, n.self_attention, {o.width, o.heads, o.kv_heads, o.has_bias}),
      cross_norm_(
          if_named<LayerNorm>(n.cross_norm, scope, n.cross_norm, o.width, o.epsilon, o.rms_norm)),
      cross_attention_(
          if_named<CrossAttention>(n.cross_norm, scope, n.cross_attention,
                                   AttentionSizes{o.width, o.heads, o.kv_heads, o.has_bias})),
      feedforward_norm_(scope, n.feedforward_norm, o.width, o.epsilon, o.rms_norm),
      expand_(expansion(scope, n, o)),
      contract_(scope, n.contract,
                {.inputs = o.feedforward_size, .outputs = o.width, .has_bias = o.has_bias}),
      attention_scale_(layer_scale(scope, n.attention_scale, o.width)),
      feedforward_scale_(layer_scale(scope, n.feedforward_scale, o.width)) {}

void TransformerBlock::operator()(Tape& tape, ResidualStream& stream,
                                  const Context& context) const {
  uint32_t site = options_.dropout_site;
  const auto add_branch = [&](const LayerNorm& norm, Parameter* gain, const auto& layer) {
    const Value branch = layer(options_.normalizes_after ? stream.x : norm(tape, stream));
    stream.branch = dropout(tape, branch, options_.dropout, site++, context.row_ids);
    stream.gain = gain;
    if (options_.normalizes_after) stream = {norm(tape, stream)};
  };
  add_branch(self_norm_, attention_scale_,
             [&](const Value& x) { return self_attention_(tape, x, context.self); });
  if (cross_attention_) {
    add_branch(*cross_norm_, nullptr, [&](const Value& x) {
      return (*cross_attention_)(tape, x, context.self.sequences, context.source);
    });
  }
  add_branch(feedforward_norm_, feedforward_scale_,
             [&](const Value& x) { return feedforward(tape, x); });
}

Value TransformerBlock::feedforward(Tape& tape, const Value& x) const {
  Value hidden = expand_(tape, x);
  if (is_gated_) hidden = swiglu(tape, hidden);
  if (options_.activation) hidden = activate(tape, hidden, *options_.activation);
  return contract_(tape, hidden);
}

}  // namespace limn::nn
