#include "limn/eval/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "limn/core/error.h"
#include "limn/core/prefetcher.h"
#include "limn/data/examples.h"
#include "limn/eval/data_summary.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr int64_t kShuffledImages = 256;

/// Sums the loss of a data set's captions, whose word indices need not be the model's.
class LossMeter {
 public:
  /// With a `prompt`, only the captions that are references for it count.
  LossMeter(Pipeline& pipeline, const Dataset& dataset, std::string prompt)
      : pipeline_(pipeline), dataset_(dataset), prompt_(std::move(prompt)) {
    const Tokenizer& tokenizer = pipeline.tokenizer();
    if (tokenizer.is_subword()) return;
    const int32_t unknown = tokenizer.special_tokens().unk.value_or(ops::kNone);
    for (const std::string& word : dataset.vocabulary().words())
      model_index_.push_back(tokenizer.find(word).value_or(unknown));
  }

  /// Each image's captions are paired with the image that is `shift` places further on.
  void add(std::span<const int64_t> images, std::span<const Encoded> encoded, int32_t shift = 0) {
    std::deque<Target> targets;
    std::vector<TargetRow> captions;
    for (int32_t row = 0; row < std::ssize(images); ++row) {
      for (Target& read : read_targets(images[row])) {
        Target& target = targets.emplace_back(std::move(read));
        if (!model_index_.empty()) target.tokens = translate(target.tokens);
        captions.push_back({.tokens = target.tokens,
                            .source = static_cast<int32_t>((row + shift) % images.size()),
                            .prompt = prompt_.empty() ? target.prompt : prompt_});
      }
    }
    if (!measurable_) return;
    const int64_t size = kMostCaptionsAtOnce * std::ssize(images);
    for (int64_t index = 0; index < ceil_div(std::ssize(captions), size); ++index)
      sum_ += pipeline_.loss(encoded, batch_of<TargetRow>(captions, index, size));
    for (const TargetRow& caption : captions) tokens_ += std::ssize(caption.tokens) + 1;
  }

  int64_t tokens() const { return tokens_; }
  std::optional<double> mean() const {
    if (!measurable_ || tokens_ == 0) return std::nullopt;
    return sum_ / static_cast<double>(tokens_);
  }

 private:
  std::vector<Target> read_targets(int64_t image) const {
    std::vector<Target> all = targets_of(dataset_, image, &pipeline_.tokenizer());
    if (prompt_.empty()) return all;
    std::vector<Target> answers;
    for (const size_t answer : dataset_.answers_to(prompt_, image))
      answers.push_back(std::move(all.at(answer)));
    return answers;
  }

  std::vector<int32_t> translate(Caption caption) {
    std::vector<int32_t> translated;
    for (const int32_t word : caption) {
      translated.push_back(model_index_[word]);
      if (translated.back() != ops::kNone || !std::exchange(measurable_, false)) continue;
      log_warning(
          fmt::format("there is no loss to report: the data has the word '{}', and the model has "
                      "no word for it, not even UNK",
                      dataset_.vocabulary().words()[word]));
    }
    return translated;
  }

  Pipeline& pipeline_;
  const Dataset& dataset_;
  std::string prompt_;
  std::vector<int32_t> model_index_;  ///< Empty for a subword tokenizer, which reads no labels.
  bool measurable_ = true;
  double sum_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace

Evaluation evaluate(Pipeline& pipeline, const Dataset& dataset, std::span<const int64_t> images,
                    EvaluationOptions options, Progress& progress) {
  for (const Model* model : pipeline.models()) model->config().require_fit(summarize(dataset));
  pipeline.require_support(options.decoding);
  if (options.decoding.split_image)
    throw UsageError(
        "``split_image`` needs the pictures themselves, and prepared data has only squares; give "
        "``image_folder``");
  const std::string prompt = options.decoding.prompt;
  const int64_t batch_size = options.decoding.batch_size;
  const int64_t batches = ceil_div(std::ssize(images), batch_size);
  Prefetcher<std::vector<Batch>> prefetcher(
      batches,
      [&](int64_t index) {
        std::vector<Example> examples =
            examples_of(dataset, batch_of(images, index, batch_size), {options.cache});
        for (Example& example : examples) {
          if (!prompt.empty()) example.prompt = prompt;
        }
        return pipeline.collate(examples);
      },
      kLoaderThreads);

  ProgressScope task(progress, {"evaluating", "images", std::ssize(images)});
  LossMeter loss(pipeline, dataset, prompt);
  LossMeter shuffled(pipeline, dataset, prompt);
  std::optional<double> gain;
  int64_t cut = 0;
  std::vector<Prediction> predictions;
  std::vector<std::vector<Hypothesis>> hypotheses;
  for (int64_t index = 0; index < batches; ++index) {
    throw_if_interrupted();
    const std::span<const int64_t> batch = batch_of(images, index, batch_size);
    const std::vector<Encoded> encoded = pipeline.encode(prefetcher.next());
    loss.add(batch, encoded);
    if (options.measure_image_gain && batch.size() > 1 &&
        std::ssize(predictions) < kShuffledImages) {
      shuffled.add(batch, encoded, 1);
      gain = shuffled.mean().value() - loss.mean().value();
    }
    options.decoding.first_source = std::ssize(predictions);
    std::vector<Pipeline::Result> captions = pipeline.decode(encoded, options.decoding);
    for (size_t i = 0; i < batch.size(); ++i) {
      predictions.push_back(
          {dataset.id(batch[i]), captions[i].text, std::move(captions[i].attention)});
      hypotheses.push_back(std::move(captions[i].hypotheses));
      cut += captions[i].is_cut ? 1 : 0;
    }
    task.update(std::ssize(predictions));
  }
  return {loss.mean(), loss.tokens(), std::move(predictions), std::move(hypotheses), gain, cut};
}

std::span<const int64_t> first_images(const Dataset& dataset, Split split, int64_t limit) {
  const std::span<const int64_t> all = dataset.images_in(split);
  return limit < 0 ? all : batch_of(all, 0, limit);
}

}  // namespace limn
