#include "limn/train/cached_features.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/hash.h"
#include "limn/core/interrupt.h"
#include "limn/core/log.h"
#include "limn/core/memory.h"
#include "limn/data/prefetcher.h"
#include "limn/nn/transfer.h"
#include "limn/train/forward.h"

namespace limn {
namespace {

FeatureCache::Origin origin_of(Captioner& captioner) {
  Hasher weights;
  for (const nn::Parameter& parameter : captioner.encoder_group().parameters()) {
    weights.add(parameter.name);
    nn::fetch_weights(captioner.device().backend(), parameter,
                      [&](std::span<const float> values) { weights.add(std::as_bytes(values)); });
  }
  for (const auto& [name, value] : captioner.architecture().encoder.config)
    weights.add(fmt::format("{} {}", name, value));
  const Preprocessing& how = captioner.architecture().preprocessing;
  return {.weights = weights.result(),
          .preprocessing = hash_text(fmt::format(
              "{} {} {} {} {}", how.image_size, how.crop_size, fmt::join(how.mean, " "),
              fmt::join(how.deviation, " "), to_string(captioner.device().precision())))};
}

std::vector<float> compute_features(Captioner& captioner, const ImageBatch& images) {
  nn::Device& device = captioner.device();
  nn::Tape tape(device);
  const nn::Value features = captioner.features(tape, upload_images(device, images));
  const Temporary exact = device.temporary(DType::kFloat32, features.shape());
  device.run(ops::Copy{.in = features.tensor(), .out = exact});
  return device.backend().download<float>(exact);
}

}  // namespace

FeatureCache::Sizes feature_sizes(const Captioner& captioner) {
  return {static_cast<int32_t>(captioner.vector_size()),
          static_cast<int32_t>(captioner.grid_elements())};
}

int64_t feature_batch_size(const TrainSettings& settings) {
  // The same for all batches of 16 or more, so that those runs compute the same features to the
  // bit.
  return std::min<int64_t>(16, settings.images_at_once());
}

std::unique_ptr<FeatureCache> fill_feature_cache(const Path& path, const Model& model,
                                                 const Dataset& dataset,
                                                 const TrainSettings& settings,
                                                 Progress& progress) {
  const int64_t batch_size = feature_batch_size(settings);
  Captioner& captioner = *model.captioner;
  const int64_t width = captioner.feature_size();
  auto cache = std::make_unique<FeatureCache>(path, dataset, feature_sizes(captioner),
                                              origin_of(captioner), progress);

  // A feature's last bits can depend on its batch's size. So batches are always cut the same way
  // and redone whole, and a cache that was interrupted ends up equal to one that was not.
  const std::span<const int64_t> images = cache->images();
  std::vector<std::span<const int64_t>> missing;
  int64_t done = 0;
  for (int64_t index = 0; index < ceil_div(std::ssize(images), batch_size); ++index) {
    const std::span<const int64_t> batch = batch_of(images, index, batch_size);
    if (std::ranges::all_of(batch, [&](int64_t image) { return cache->has(image); })) {
      done += std::ssize(batch);
    } else {
      missing.push_back(batch);
    }
  }
  log_info(fmt::format("feature cache {}: reusing {} images, computing {}", path.string(), done,
                       std::ssize(images) - done));

  Prefetcher<ImageBatch> prefetcher(
      std::ssize(missing),
      [&](int64_t index) {
        return read_images(dataset, missing[index], model.preprocessing().evaluation_corner(),
                           nullptr);
      },
      kLoaderThreads);
  ProgressScope task(progress, {"computing features", "images", std::ssize(images), done});
  for (const std::span<const int64_t> batch : missing) {
    if (const int signal = pending_interrupt()) {
      throw Interrupted(signal, "the next run goes on filling " + path.string());
    }
    const std::vector<float> features = compute_features(captioner, prefetcher.next());
    for (int64_t i = 0; i < std::ssize(batch); ++i) {
      cache->write(batch[i], std::span(features).subspan(i * width, width));
    }
    task.update(done += std::ssize(batch));
  }
  cache->finish();
  captioner.set_encoder_aside();
  return cache;
}

Buffer keep_on_device(const FeatureCache& cache, const Dataset& dataset, nn::Device& device,
                      size_t spare_bytes) {
  if (!device.info().is_gpu) return {};
  const std::span<const int64_t> images = dataset.images_in(Split::kTrain);
  const Shape shape{std::ssize(images), cache.feature_size()};
  const size_t bytes = shape.elements() * size_of(device.precision());
  if (bytes > spare_bytes) {
    log_info(
        fmt::format("the features take {}, and the card has {} to spare, so they are read from "
                    "the file at each step",
                    describe_bytes(bytes), describe_bytes(spare_bytes)));
    return {};
  }
  Buffer table(device.backend(), device.precision(), shape);
  constexpr int64_t kRowsAtOnce = 256;
  for (int64_t index = 0; index < ceil_div(shape[0], kRowsAtOnce); ++index) {
    throw_if_interrupted();
    const ImageBatch piece = read_images(dataset, batch_of(images, index, kRowsAtOnce), 0, &cache);
    device.run(
        ops::Copy{.in = device.upload(piece.features, DType::kFloat32, shape.with(0, piece.count)),
                  .out = table.tensor().slice(index * kRowsAtOnce, piece.count)});
  }
  log_info(fmt::format("the features stay on the card, in {}", describe_bytes(bytes)));
  return table;
}

}  // namespace limn
