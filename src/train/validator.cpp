#include "validator.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/hash.h"
#include "limn/eval/meteor.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

/// A model whose loss rises by less than this, in nats a token, with the wrong images ignores them.
constexpr double kNegligibleGain = 0.005;

bool try_scoring(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    log_warning(fmt::format("{}. Training goes on without that score", error.what()));
    return false;
  }
}

}  // namespace

ScoreBasis validation_basis(const RunPlan& plan, std::span<const int64_t> images) {
  const Tokenizer& tokenizer = *plan.model.config->tokenizer;
  return {"val", std::ssize(images), plan.settings.decoding.describe(tokenizer), tokenizer.kind()};
}

Validator::Validator(const TrainingJob& job)
    : job_(job),
      settings_(job.plan.settings.validation),
      options_{.decoding = job.plan.settings.decoding, .measure_image_gain = true},
      images_(job.val_images),
      basis_(validation_basis(job.plan, images_)) {
  options_.decoding.batch_size = job.plan.settings.step.images_at_once();
  options_.decoding.attention_maps = kShownCaptions;
  if (!enabled() && settings_.val_images_use != 0) {
    log_warning(
        "the data has no val images, so there is no validation; ``num_val`` sets some aside when "
        "it is prepared");
  }
  if (enabled() && settings_.language_eval) {
    scorer_.emplace(job.dataset, images_, settings_.reference_file());
    scorer_->warn();
    if (!settings_.meteor_jar.empty())
      try_scoring([&] { require_meteor_jar(settings_.meteor_jar); });
  }
  measure_ = fmt::format("{} on {} images, {}", scorer_ ? "CIDEr" : "loss", images_.size(),
                         to_hex(hash_data()));
}

/// The parts are added up, so that the order of the images and of their captions does not matter.
uint64_t Validator::hash_data() const {
  const Dataset& dataset = job_.dataset;
  uint64_t sum = scorer_ ? hash_text(basis_.decoding, dataset.max_length()) : 0;
  const std::vector<ImageFingerprint> fingerprints = dataset.fingerprints(images_);
  for (size_t i = 0; i < images_.size(); ++i) {
    const uint64_t pixels = fingerprints[i].resized;
    if (scorer_) {
      for (const std::string& text : scorer_->references_of(i)) sum += hash_text(text, pixels);
      continue;
    }
    for (int64_t k = 0; k < dataset.caption_count(images_[i]); ++k)
      sum += hash_bytes(std::as_bytes(dataset.caption(images_[i], k)), pixels);
  }
  return sum;
}

void Validator::try_one_batch(const FeatureCache* cache, RunState& state) const {
  if (!enabled()) return;
  Evaluation again = evaluate_on(batch_of(images_, 0, options_.decoding.batch_size), cache);
  for (size_t i = 0; i < std::min(again.predictions.size(), state.val_predictions.size()); ++i) {
    Prediction& saved = state.val_predictions[i];
    if (saved.caption == again.predictions[i].caption)
      saved.attention = std::move(again.predictions[i].attention);
  }
}

Evaluation Validator::evaluate_all(const FeatureCache* cache) const {
  const Cluster& cluster = job_.cluster;
  const Share share = cluster.share_of(std::ssize(images_));
  Evaluation own;
  cluster.together([&] { own = evaluate_on(images_.subspan(share.first, share.count), cache); });
  if (cluster.size() == 1) return own;

  Evaluation all{.tokens = cluster.sum(own.tokens)};
  all.loss = cluster.sum(own.loss.value_or(0) * own.tokens) / all.tokens;
  if (const int64_t shuffled = cluster.sum(own.image_gain ? own.tokens : 0)) {
    all.image_gain = cluster.sum(own.image_gain.value_or(0) * own.tokens) / shuffled;
  }
  nlohmann::json captions = nlohmann::json::array();
  for (const Prediction& prediction : own.predictions) captions.push_back(prediction.caption);
  for (const auto& packed : cluster.gather_lists(nlohmann::json::to_msgpack(captions))) {
    for (const nlohmann::json& caption : nlohmann::json::from_msgpack(packed)) {
      all.predictions.push_back({job_.dataset.id(images_[all.predictions.size()]), caption});
    }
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
  if (!scorer_) return metrics;
  try_scoring([&] {
    metrics = score_captions(scorer_->pair_with(evaluation.predictions), basis_.tokenizer, {},
                             job_.progress)
                  .metrics;
  });
  return metrics;
}

std::optional<double> Validator::score_of(const Evaluation& evaluation,
                                          const Metrics& metrics) const {
  if (!scorer_) return -evaluation.loss.value();
  return metrics.empty() ? std::nullopt : std::optional(metrics.at("CIDEr"));
}

std::optional<double> Validator::record(Evaluation evaluation, RunState& state) const {
  const double loss = evaluation.loss.value();
  const Metrics metrics = metrics_of(evaluation);
  const std::optional<double> score = score_of(evaluation, metrics);
  log_info(fmt::format("iteration {}: validation loss {:.4f}{}{}  ({})", state.iteration, loss,
                       metrics.empty() ? "" : "  ", to_string(metrics), to_string(basis_)));
  check_use_of_images(evaluation, state);
  state.val_loss_history[state.iteration] = loss;
  state.val_predictions = std::move(evaluation.predictions);
  if (!metrics.empty()) state.val_metrics_history[state.iteration] = metrics;
  return score;
}

bool Validator::add_meteor(RunState& state) const {
  if (!scorer_ || settings_.meteor_jar.empty() || state.val_loss_history.empty()) return false;
  const auto newest = state.val_metrics_history.find(state.val_loss_history.rbegin()->first);
  if (newest == state.val_metrics_history.end() || newest->second.contains("METEOR")) return false;
  // A resumed run may validate on other images than those that these captions are of.
  const auto id_of = [&](int64_t image) { return job_.dataset.id(image); };
  if (!std::ranges::equal(images_, state.val_predictions, {}, id_of, &Prediction::image_id))
    return false;
  return try_scoring([&] {
    const double score =
        meteor(settings_.meteor_jar, scorer_->pair_with(state.val_predictions), basis_.tokenizer);
    newest->second["METEOR"] = score;
    log_info(
        fmt::format("iteration {}: METEOR {:.3f}  ({})", newest->first, score, to_string(basis_)));
  });
}

Evaluation Validator::evaluate_on(std::span<const int64_t> images,
                                  const FeatureCache* cache) const {
  Pipeline pipeline(job_.model);
  EvaluationOptions options = options_;
  options.cache = cache;
  return evaluate(pipeline, job_.dataset, images, options, job_.progress);
}

void Validator::check_use_of_images(const Evaluation& evaluation, const RunState& state) const {
  const std::optional<double>& gain = evaluation.image_gain;
  log_info(
      fmt::format("iteration {}: {:.0f}% of the captions are distinct{}", state.iteration,
                  100 * distinct_share(evaluation.predictions),
                  gain ? fmt::format("; shuffled images change the loss by {:+.3f}", *gain) : ""));
  if (const std::string warning = one_caption_warning(evaluation.predictions); !warning.empty()) {
    log_warning(warning);
  }
  const bool had_time = state.images_seen >= std::ssize(job_.dataset.images_in(Split::kTrain));
  if (!had_time || !gain || *gain >= kNegligibleGain) return;
  // A decoder that starts from nothing needs about this many images to learn what they show.
  constexpr size_t kEnoughImages = 1000;
  const size_t images = job_.dataset.images_in(Split::kTrain).size();
  log_warning(fmt::format(
      "so far the images make no difference: the val captions fit another image as well as their "
      "own. {}If it lasts, check that the captions belong to their images",
      images < kEnoughImages
          ? fmt::format("That is common with only {} images to learn from. ", images)
          : ""));
}

}  // namespace limn
