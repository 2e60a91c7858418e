#include <fmt/format.h>

#include "limn/core/hash.h"
#include "limn/eval/held_out.h"
#include "limn/eval/meteor.h"
#include "limn/eval/scoring.h"
#include "limn/process/log.h"
#include "limn/train/run_plan.h"
#include "tasks.h"
#include "try_scoring.h"

namespace limn {
namespace {

/// A model whose loss rises by less than this, in nats a token, with the wrong images ignores them.
constexpr double kNegligibleGain = 0.005;

class CaptionValidation final : public ValidationSet {
 public:
  CaptionValidation(const Dataset& dataset, const RunPlan& plan)
      : dataset_(dataset),
        settings_(plan.settings.validation),
        options_{.decoding = plan.settings.decoding, .measure_image_gain = true},
        images_(select_validation_images(plan.trained_on, dataset, settings_.val_images_use)) {
    const Tokenizer& tokenizer = *plan.model.config->tokenizer;
    basis_ = {"val", std::ssize(images_), options_.decoding.describe(tokenizer), tokenizer.kind()};
    options_.decoding.batch_size = plan.settings.step.at_once();
    options_.decoding.attention_maps = kShownOutputs;
    if (images_.empty() || !settings_.language_eval) return;
    scorer_.emplace(dataset, images_, settings_.reference_file());
    scorer_->warn();
    if (!settings_.meteor_jar.empty())
      try_scoring([&] { require_meteor_jar(settings_.meteor_jar); });
  }

  const ScoreBasis& basis() const override { return basis_; }
  std::string metric() const override { return scorer_ ? "CIDEr" : ""; }
  ImageId id(int64_t example) const override { return dataset_.id(images_[example]); }

  /// The parts are added up, so that the order of the images and of their captions does not matter.
  uint64_t hash() const override {
    uint64_t sum = scorer_ ? hash_text(basis_.decoding, dataset_.max_length()) : 0;
    const std::vector<ImageFingerprint> fingerprints = dataset_.fingerprints(images_);
    for (size_t i = 0; i < images_.size(); ++i) {
      const uint64_t pixels = fingerprints[i].resized;
      if (scorer_) {
        for (const std::string& text : scorer_->references_of(i)) sum += hash_text(text, pixels);
        continue;
      }
      for (int64_t k = 0; k < dataset_.caption_count(images_[i]); ++k)
        sum += hash_bytes(std::as_bytes(dataset_.caption(images_[i], k)), pixels);
    }
    return sum;
  }

  Shown show(int64_t example) const override {
    const int64_t image = images_[example];
    const std::vector<std::string> prompts = dataset_.read_prompts(image);
    return {dataset_.name(image), dataset_.read_image(image), prompts.empty() ? "" : prompts[0],
            Scorer(dataset_, {&image, 1}, {}).references_of(0)};
  }

  Evaluation evaluate(Model& model, int64_t first, int64_t count, const FeatureCache* cache,
                      Progress& progress) const override {
    Pipeline pipeline(model);
    EvaluationOptions options = options_;
    options.cache = cache;
    return limn::evaluate(pipeline, dataset_, std::span(images_).subspan(first, count), options,
                          progress);
  }

  Metrics score(std::span<const Prediction> predictions, Progress& progress) const override {
    return score_captions(scorer_.value().pair_with(predictions), basis_.tokenizer, {}, progress)
        .metrics;
  }

  void add_external_scores(std::span<const Prediction> predictions,
                           Metrics& metrics) const override {
    if (!scorer_ || settings_.meteor_jar.empty() || metrics.contains("METEOR")) return;
    metrics.emplace(
        "METEOR", meteor(settings_.meteor_jar, scorer_->pair_with(predictions), basis_.tokenizer));
  }

  void review(const Evaluation& evaluation, const RunState& state) const override {
    const std::optional<double>& gain = evaluation.image_gain;
    log_info(fmt::format(
        "iteration {}: {:.0f}% of the captions are distinct{}", state.iteration,
        100 * distinct_share(evaluation.predictions),
        gain ? fmt::format("; shuffled images change the loss by {:+.3f}", *gain) : ""));
    if (const std::string warning = one_caption_warning(evaluation.predictions); !warning.empty())
      log_warning(warning);
    const int64_t images = std::ssize(dataset_.images_in(Split::kTrain));
    if (state.images_seen < images || !gain || *gain >= kNegligibleGain) return;
    // A decoder that starts from nothing needs about this many images to learn what they show.
    constexpr int64_t kEnoughImages = 1000;
    log_warning(fmt::format(
        "so far the images make no difference: the val captions fit another image as well as their "
        "own. {}If it lasts, check that the captions belong to their images",
        images < kEnoughImages
            ? fmt::format("That is common with only {} images to learn from. ", images)
            : ""));
  }

 private:
  const Dataset& dataset_;
  const ValidationSettings& settings_;
  EvaluationOptions options_;
  std::vector<int64_t> images_;
  ScoreBasis basis_;
  std::optional<Scorer> scorer_;
};

}  // namespace

std::unique_ptr<ValidationSet> caption_validation(const Dataset& dataset, const RunPlan& plan) {
  return std::make_unique<CaptionValidation>(dataset, plan);
}

}  // namespace limn
