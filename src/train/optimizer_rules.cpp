#include "limn/train/optimizer_rules.h"

namespace limn {

std::vector<OptimizerRule> optimizer_rules(const OptimizerSettings& s, const ModelOutline& model) {
  const OptimizerRule encoder{.name = "encoder",
                              .pattern = model.encoder_prefix + "*",
                              .from_step = s.fine_tunes_from(),
                              .optimizer = {.name = s.cnn_optim,
                                            .alpha = s.cnn_optim_alpha,
                                            .beta = s.cnn_optim_beta,
                                            .epsilon = s.optim_epsilon,
                                            .weight_decay = s.cnn_weight_decay,
                                            .l1_decay = s.cnn_l1_decay,
                                            .clip = s.grad_clip,
                                            .max_norm = s.grad_clip_norm,
                                            .average_decay = s.average_decay},
                              .learning_rate = s.cnn_learning_rate,
                              .self_critical_rate = s.cnn_learning_rate};
  const OptimizerRule decoder{.name = "decoder",
                              .pattern = model.decoder_pattern,
                              .optimizer = {.name = s.optim,
                                            .alpha = s.optim_alpha,
                                            .beta = s.optim_beta,
                                            .epsilon = s.optim_epsilon,
                                            .weight_decay = s.weight_decay,
                                            .l1_decay = s.l1_decay,
                                            .clip = s.grad_clip,
                                            .max_norm = s.grad_clip_norm,
                                            .average_decay = s.average_decay,
                                            .mean_l1_decay = s.weight_l1_decay,
                                            .mean_l2_decay = s.weight_l2_decay},
                              .learning_rate = s.learning_rate,
                              .self_critical_rate = s.self_critical_learning_rate};
  if (!model.has_image_encoder()) return {decoder};
  OptimizerRule projection = s.freeze_projection ? encoder : decoder;
  projection.name = "projection";
  projection.pattern = model.projection_prefix + "*";
  projection.learning_rate *= s.projection_rate_scale;
  projection.self_critical_rate *= s.projection_rate_scale;
  return {encoder, projection, decoder};
}

std::vector<nn::GroupRule> group_rules(std::span<const OptimizerRule> rules) {
  std::vector<nn::GroupRule> groups;
  for (const OptimizerRule& rule : rules)
    groups.push_back({rule.name, rule.pattern, rule.from_step != kNever});
  return groups;
}

}  // namespace limn
