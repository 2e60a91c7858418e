#include "limn/train/evaluation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "limn/core/prefetcher.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/train/forward.h"

namespace limn {
namespace {

constexpr int64_t kShuffledImages = 256;

/// Sums the loss of a data set's captions, whose word indices need not be the model's.
class LossMeter {
 public:
  LossMeter(Ensemble models, const Dataset& dataset) : models_(models), dataset_(dataset) {
    const Model& model = models[0];
    const auto unknown = model.vocabulary.find(std::string(Vocabulary::kUnknown));
    for (const std::string& word : dataset.vocabulary().words()) {
      model_index_.push_back(model.vocabulary.find(word).value_or(unknown.value_or(ops::kNone)));
    }
  }

  /// Each image's captions get the vector that is `shift` places further on.
  void add(std::span<const int64_t> images, std::span<const SearchMember> encoded,
           int32_t shift = 0) {
    std::deque<std::vector<int32_t>> words;
    std::vector<BatchCaption> captions;
    for (int32_t row = 0; row < std::ssize(images); ++row) {
      for (int64_t i = 0; i < dataset_.caption_count(images[row]); ++i) {
        captions.push_back({words.emplace_back(translate(dataset_.caption(images[row], i))),
                            static_cast<int32_t>((row + shift) % images.size())});
      }
    }
    if (!measurable_) return;
    const nn::Device& device = models_[0].captioner->device();
    const int64_t size = kMostCaptionsAtOnce * std::ssize(images);
    for (int64_t index = 0; index < ceil_div(std::ssize(captions), size); ++index) {
      const auto some = batch_of(std::span<const BatchCaption>(captions), index, size);
      const PackedCaptions packed =
          pack_captions({some.begin(), some.end()}, models_[0].vocabulary.size(),
                        dataset_.max_length(), device.info());
      sum_ += loss_of(packed, encoded);
      tokens_ += packed.tokens;
    }
  }

  int64_t tokens() const { return tokens_; }
  std::optional<double> mean() const {
    if (!measurable_ || tokens_ == 0) return std::nullopt;
    return sum_ / static_cast<double>(tokens_);
  }

 private:
  /// Of the models' mean probabilities. It is summed in order and in double precision, so that it
  /// does not depend on the device.
  double loss_of(const PackedCaptions& packed, std::span<const SearchMember> encoded) const {
    Backend& backend = models_[0].captioner->device().backend();
    std::vector<std::vector<float>> losses;
    losses.reserve(models_.size());
    for (size_t i = 0; i < models_.size(); ++i) {
      losses.push_back(
          backend.download<float>(caption_losses(models_[i], encoded[i].images, packed)));
    }
    double sum = 0;
    for (int64_t token = 0; token < packed.tokens; ++token) {
      double least = INFINITY;
      for (const auto& of_model : losses) least = std::min<double>(least, of_model[token]);
      double shares = 0;
      for (const auto& of_model : losses) shares += std::exp(least - of_model[token]);
      sum += least - std::log(shares / static_cast<double>(losses.size()));
    }
    return sum;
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

  Ensemble models_;
  const Dataset& dataset_;
  std::vector<int32_t> model_index_;
  bool measurable_ = true;
  double sum_ = 0;
  int64_t tokens_ = 0;
};

}  // namespace

Evaluation evaluate(Ensemble models, const Dataset& dataset, std::span<const int64_t> images,
                    const EvaluationOptions& options, Progress& progress) {
  for (const Model& model : models) require_fit(dataset, model.captioner->architecture());
  const int64_t batches = ceil_div(std::ssize(images), options.batch_size);
  Prefetcher<ImageBatch> prefetcher(
      batches,
      [&](int64_t index) {
        return read_images(dataset, batch_of(images, index, options.batch_size), options.cache);
      },
      kLoaderThreads);

  ProgressScope task(progress, {"evaluating", "images", std::ssize(images)});
  LossMeter loss(models, dataset);
  LossMeter shuffled(models, dataset);
  std::optional<double> gain;
  std::vector<Prediction> predictions;
  std::vector<std::vector<Hypothesis>> hypotheses;
  for (int64_t index = 0; index < batches; ++index) {
    throw_if_interrupted();
    const std::span<const int64_t> batch = batch_of(images, index, options.batch_size);
    const std::vector<SearchMember> vectors = encode_images(models, prefetcher.next());
    loss.add(batch, vectors);
    if (options.measure_image_gain && batch.size() > 1 &&
        std::ssize(predictions) < kShuffledImages) {
      shuffled.add(batch, vectors, 1);
      gain = shuffled.mean().value() - loss.mean().value();
    }
    std::vector<Captioned> captions =
        decode(models, vectors, options.decoding, std::ssize(predictions));
    for (size_t i = 0; i < batch.size(); ++i) {
      predictions.push_back(
          {dataset.id(batch[i]), captions[i].caption, std::move(captions[i].attention)});
      hypotheses.push_back(std::move(captions[i].hypotheses));
    }
    task.update(std::ssize(predictions));
  }
  return {loss.mean(), loss.tokens(), std::move(predictions), std::move(hypotheses), gain};
}

std::span<const int64_t> first_images(const Dataset& dataset, Split split, int64_t limit) {
  const std::span<const int64_t> all = dataset.images_in(split);
  return limit < 0 ? all : batch_of(all, 0, limit);
}

}  // namespace limn
