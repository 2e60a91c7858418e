#include "limn/train/rehearsal.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "limn/core/random.h"
#include "limn/train/cached_features.h"
#include "limn/train/evaluation.h"
#include "limn/train/forward.h"
#include "limn/train/self_critic.h"

namespace limn {
namespace {

class MadeUpData {
 public:
  explicit MadeUpData(const Model& model) : model_(model), words_(model.max_length) {
    Random random(0, "rehearsal");
    for (int32_t& word : words_) word = random.below(model.vocabulary.size());
  }

  Batch batch(int64_t images, int64_t captions_each, bool as_features) const {
    const Preprocessing& how = model_.preprocessing();
    Batch batch{
        .captions = {static_cast<size_t>(images), std::vector<Caption>(captions_each, words_)},
        .sources = std::vector<int64_t>(images)};
    if (as_features) {
      batch.images = {.count = images,
                      .features = std::vector(images * model_.captioner->feature_size(), 0.5F)};
    } else {
      batch.images = ImageBatch::of_pixels(images, how.image_size);
      batch.images.crop_all_at(how.image_size - how.crop_size);
    }
    return batch;
  }

 private:
  const Model& model_;
  std::vector<int32_t> words_;
};

/// A first part and a last one stand for all of a step's.
int64_t images_in_step(const TrainSettings& settings) {
  const int64_t part = settings.images_at_once();
  const int64_t share = settings.largest_share();
  return part == share ? part : part + 1 + (share - 1) % part;
}

double validate(const Model& model, const Batch& batch, const TrainSettings& settings) {
  nn::Device& device = model.captioner->device();
  const std::vector<SearchMember> encoded = encode_images({&model, 1}, batch.images);
  const PackedCaptions captions =
      pack_captions(captions_of(batch, 0, batch.images.count), model.vocabulary.size(),
                    model.max_length, device.info());
  const auto losses =
      device.backend().download<float>(caption_losses(model, encoded[0].images, captions));
  decode({&model, 1}, encoded,
         {.search = search_options(settings, model.vocabulary), .mapped_images = 1}, 0);
  return std::accumulate(losses.begin(), losses.end(), 0.0);
}

std::vector<double> by_length(int64_t /*image*/, std::span<const Hypothesis> samples) {
  std::vector<double> rewards;
  for (const Hypothesis& sample : samples)
    rewards.push_back(static_cast<double>(sample.words.size()));
  return rewards;
}

}  // namespace

int64_t validation_captions(const Dataset& dataset, const TrainSettings& settings) {
  const auto images = first_images(dataset, Split::kVal, settings.val_images_use);
  const int64_t size = settings.images_at_once();
  int64_t most = 0;
  for (int64_t index = 0; index < ceil_div(std::ssize(images), size); ++index) {
    int64_t captions = 0;
    for (const int64_t image : batch_of(images, index, size))
      captions += dataset.caption_count(image);
    most = std::max(most, ceil_div(captions, size));
  }
  return std::min(most, kMostCaptionsAtOnce);
}

void rehearse_run(Model& model, const TrainSettings& settings, int64_t validation_captions,
                  const std::function<void(const RehearsedStage&)>& after_stage) {
  const MadeUpData data(model);
  Trainer trainer(model, settings);
  const auto step = [&](const std::string& name, int64_t iteration, bool cached) {
    const auto take = [&](const std::string& stage, const Batch& batch) {
      const Trainer::Result result = trainer.step(batch, iteration);
      after_stage({stage, trainer, result.updated && std::isfinite(result.loss)});
    };
    Batch batch = data.batch(images_in_step(settings), settings.seq_per_img, cached);
    take(name, batch);
    if (settings.self_critical_after < 0) return;
    // On the stand-in for a device, samples never end, so these are the longest too.
    SelfCritic critic(model, settings, by_length);
    critic.roll_out(batch, iteration);
    take("self-critical with " + name, batch);
  };

  const bool cached = !settings.feature_cache.empty() && !settings.fine_tunes_at(0);
  if (cached) {
    encode_images({&model, 1}, data.batch(feature_batch_size(settings), 0, false).images);
    model.captioner->device().backend().wait();
    after_stage({"computing features", trainer, true});
  }
  if (!settings.fine_tunes_at(0)) step(cached ? "cached features" : "frozen CNN", 0, cached);
  if (settings.fine_tunes_at_all()) step("fine-tuning", settings.finetune_cnn_after, false);
  if (validation_captions > 0) {
    const Batch batch = data.batch(settings.images_at_once(), validation_captions,
                                   cached && !settings.fine_tunes_at_all());
    after_stage({"validation", trainer, std::isfinite(validate(model, batch, settings))});
  }
}

}  // namespace limn
