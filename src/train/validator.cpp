#include "validator.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/hash.h"
#include "limn/process/log.h"
#include "try_scoring.h"

namespace limn {

Validator::Validator(const TrainingJob& job)
    : job_(job), set_(job.validation), size_(set_.basis().count) {
  const std::string_view examples = terms_of(job.task.kind()).examples;
  if (!enabled() && job.plan.settings.validation.val_images_use != 0) {
    log_warning(fmt::format(
        "the data has no val {}, so there is no validation; ``num_val`` sets some aside when it is "
        "prepared",
        examples));
  }
  measure_ = fmt::format("{} on {} {}, {}", set_.metric().empty() ? "loss" : set_.metric(), size_,
                         examples, to_hex(set_.hash()));
}

void Validator::try_one_batch(const FeatureCache* cache, RunState& state) const {
  if (!enabled()) return;
  const int64_t count =
      std::min(size_, job_.plan.settings.step.examples_at_once(job_.task.costs().largest_example));
  Evaluation again = set_.evaluate(job_.model, 0, count, cache, job_.progress);
  for (size_t i = 0; i < std::min(again.predictions.size(), state.val_predictions.size()); ++i) {
    Prediction& saved = state.val_predictions[i];
    if (saved.caption == again.predictions[i].caption)
      saved.attention = std::move(again.predictions[i].attention);
  }
}

Evaluation Validator::evaluate_all(const FeatureCache* cache) const {
  const Cluster& cluster = job_.cluster;
  const Share share = cluster.share_of(size_);
  Evaluation own;
  cluster.together(
      [&] { own = set_.evaluate(job_.model, share.first, share.count, cache, job_.progress); });
  if (cluster.size() == 1) return own;

  Evaluation all{.tokens = cluster.sum(own.tokens)};
  all.loss = cluster.sum(own.loss.value_or(0) * own.tokens) / all.tokens;
  if (const int64_t shuffled = cluster.sum(own.image_gain ? own.tokens : 0)) {
    all.image_gain = cluster.sum(own.image_gain.value_or(0) * own.tokens) / shuffled;
  }
  nlohmann::json texts = nlohmann::json::array();
  for (const Prediction& prediction : own.predictions) texts.push_back(prediction.caption);
  for (const auto& packed : cluster.gather_lists(nlohmann::json::to_msgpack(texts))) {
    for (const nlohmann::json& text : nlohmann::json::from_msgpack(packed))
      all.predictions.push_back({set_.id(std::ssize(all.predictions)), text});
  }
  // Attention maps stay where they were made, so the page shows only the leader's.
  std::ranges::move(own.predictions, all.predictions.begin() + share.first);
  return all;
}

std::optional<double> Validator::score_current_weights() const {
  const Evaluation evaluation = evaluate_all(nullptr);
  return score_of(evaluation, metrics_of(evaluation));
}

Metrics Validator::metrics_of(const Evaluation& evaluation) const {
  Metrics metrics;
  if (!set_.metric().empty())
    try_scoring([&] { metrics = set_.score(evaluation.predictions, job_.progress); });
  return metrics;
}

std::optional<double> Validator::score_of(const Evaluation& evaluation,
                                          const Metrics& metrics) const {
  if (set_.metric().empty()) return -evaluation.loss.value();
  if (metrics.empty()) return std::nullopt;
  return sign_of(set_.metric()) * metrics.at(set_.metric());
}

std::optional<double> Validator::record(Evaluation evaluation, RunState& state) const {
  const double loss = evaluation.loss.value();
  const Metrics metrics = metrics_of(evaluation);
  const std::optional<double> score = score_of(evaluation, metrics);
  log_info(fmt::format("iteration {}: validation loss {:.4f}{}{}  ({})", state.iteration, loss,
                       metrics.empty() ? "" : "  ", to_string(metrics), to_string(set_.basis())));
  set_.review(evaluation, state);
  state.val_loss_history[state.iteration] = loss;
  state.val_predictions = std::move(evaluation.predictions);
  if (!metrics.empty()) state.val_metrics_history[state.iteration] = metrics;
  return score;
}

bool Validator::add_external_scores(RunState& state) const {
  if (state.val_loss_history.empty() || std::ssize(state.val_predictions) != size_) return false;
  const auto newest = state.val_metrics_history.find(state.val_loss_history.rbegin()->first);
  if (newest == state.val_metrics_history.end()) return false;
  // A resumed run may validate on other examples than those that these outputs are of.
  for (int64_t i = 0; i < size_; ++i) {
    if (state.val_predictions[i].image_id != set_.id(i)) return false;
  }
  Metrics added = newest->second;
  try_scoring([&] { set_.add_external_scores(state.val_predictions, added); });
  std::erase_if(added, [&](const auto& entry) { return newest->second.contains(entry.first); });
  if (added.empty()) return false;
  log_info(fmt::format("iteration {}: {}  ({})", newest->first, to_string(added),
                       to_string(set_.basis())));
  newest->second.merge(added);
  return true;
}

}  // namespace limn
