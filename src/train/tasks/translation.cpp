#include "limn/eval/translation.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/process/log.h"
#include "limn/train/run_plan.h"
#include "tasks.h"

namespace limn {
namespace {

class TranslationValidation final : public ValidationSet {
 public:
  TranslationValidation(const ParallelText& text, const RunPlan& plan)
      : pairs_(text.pairs(Split::kVal, plan.settings.validation.val_images_use)),
        options_(plan.settings.decoding),
        is_scored_(plan.settings.validation.language_eval) {
    const ModelConfig& model = *plan.model.config;
    basis_ = {"val", std::ssize(pairs_), options_.describe(*model.tokenizer),
              model.tokenizer->kind(), TaskKind::kTranslate};
    // The memory was planned for this many of the longest sentences.
    options_.batch_size = ceil_div(plan.settings.step.at_once(), model.largest_example().cost);
  }

  const ScoreBasis& basis() const override { return basis_; }
  std::string metric() const override { return is_scored_ ? "BLEU" : ""; }
  ImageId id(int64_t example) const override { return pairs_[example].line; }

  uint64_t hash() const override {
    uint64_t sum = hash_text(to_string(basis_));
    for (const SentencePair& pair : pairs_) sum += hash_text(pair.target, hash_text(pair.source));
    return sum;
  }

  Shown show(int64_t example) const override {
    const SentencePair& pair = pairs_[example];
    return {fmt::format("line {}", pair.line), {}, pair.source, {pair.target}};
  }

  Evaluation evaluate(Model& model, int64_t first, int64_t count, const FeatureCache* /*cache*/,
                      Progress& progress) const override {
    Pipeline pipeline(model);
    return limn::evaluate(pipeline, std::span(pairs_).subspan(first, count), options_, progress);
  }

  Metrics score(std::span<const Prediction> predictions, Progress& /*progress*/) const override {
    return score_translations(pairs_, predictions, basis_.tokenizer).metrics;
  }

  void review(const Evaluation& evaluation, const RunState& state) const override {
    const double distinct = distinct_share(evaluation.predictions);
    if (distinct >= 0.5) return;
    log_info(fmt::format(
        "iteration {}: only {:.0f}% of the translations are distinct. That is usual at first; if "
        "it lasts, check that the two files' lines belong together",
        state.iteration, 100 * distinct));
  }

 private:
  std::vector<SentencePair> pairs_;
  DecodeOptions options_;
  bool is_scored_;
  ScoreBasis basis_;
};

class Translation final : public Task {
 public:
  explicit Translation(const DataSettings& data) : text_(data.input_h5, data.input_json) {}

  TaskKind kind() const override { return TaskKind::kTranslate; }
  int64_t size(Split split) const override { return text_.size(split); }
  std::string fingerprint() const override { return "parallel text with the id " + text_.id(); }

  std::string describe(bool /*with_labels*/) const override {
    return fmt::format(
        "{} train, {} val and {} test pairs of sentences; {} subwords, at most {} a sentence ({})",
        size(Split::kTrain), size(Split::kVal), size(Split::kTest), text_.tokenizer()->size(),
        text_.longest(), text_.place_of_longest());
  }

  DataSummary summary(const RunSettings& settings) const override {
    return summarize(text_, settings.validation.val_images_use);
  }

  void require_support(const ChosenRun& run) const override {
    refuse_settings(run,
                    {"augment", "feature_cache", "seq_per_img", "self_critical_after",
                     "finetune_cnn_after", "references", "meteor_jar"},
                    text_.h5_file().string() + " is parallel text");
    if (const int64_t batch_size = run.settings.step.batch_size; batch_size < largest_cost()) {
      log_warning(fmt::format(
          "``batch_size`` counts tokens in translation, so {} is less than the {} that {} takes; "
          "some thousands are usual",
          batch_size, largest_cost(), text_.place_of_longest()));
    }
  }

  Costs costs() const override {
    Costs all{.largest_example = largest_cost()};
    for (const LengthBatches::Lengths& each : lengths()) all.epoch += each.padded;
    return all;
  }

  std::unique_ptr<Batching> batching(const StepSettings& step) const override {
    return length_batches(step);
  }

  Reader reader(const StepSettings& step, const Augmentation& /*augmentation*/,
                const Tokenizer& /*tokenizer*/) const override {
    return [this, batches = std::shared_ptr(length_batches(step))](int64_t position, int64_t count,
                                                                   const ImageSource&) {
      const auto [pairs, padded] = batches->examples_at(position, count);
      std::vector<Example> examples;
      for (const int64_t pair : pairs) {
        const auto source = text_.source_tokens(pair);
        const auto target = text_.target_tokens(pair);
        examples.push_back({.targets = {{{target.begin(), target.end()}}},
                            .index = pair,
                            .source_tokens = {source.begin(), source.end()},
                            .cost = padded});
      }
      return examples;
    };
  }

  void size_work(const RunSettings& settings, Workload& work) const override {
    work.step.seq_per_img = 1;
    const int64_t limit = settings.validation.val_images_use;
    work.val_target_counts.assign(std::min<size_t>(limit, size(Split::kVal)), 1);
    work.decoding.max_length = Pipeline::longest_translation(text_.longest());
  }

  std::unique_ptr<ValidationSet> validation_set(const RunPlan& plan) const override {
    return std::make_unique<TranslationValidation>(text_, plan);
  }

 private:
  /// Each side takes one more row than it has tokens, for BOS or EOS.
  static int32_t cost_of(int64_t tokens) { return static_cast<int32_t>(padded_length(tokens + 1)); }
  int64_t largest_cost() const { return cost_of(text_.longest()); }

  std::vector<LengthBatches::Lengths> lengths() const {
    std::vector<LengthBatches::Lengths> all;
    for (int64_t pair = 0; pair < size(Split::kTrain); ++pair) {
      const auto source = static_cast<int32_t>(text_.source_tokens(pair).size());
      const auto target = static_cast<int32_t>(text_.target_tokens(pair).size());
      all.push_back({cost_of(std::max(source, target)), target, source});
    }
    return all;
  }

  std::unique_ptr<LengthBatches> length_batches(const StepSettings& step) const {
    return std::make_unique<LengthBatches>(lengths(), step.batch_size, step.seed);
  }

  ParallelText text_;
};

}  // namespace

std::unique_ptr<Task> open_translation(const DataSettings& data) {
  return std::make_unique<Translation>(data);
}

}  // namespace limn
