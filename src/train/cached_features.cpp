#include "limn/train/cached_features.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/hash.h"
#include "limn/core/memory.h"
#include "limn/core/prefetcher.h"
#include "limn/nn/transfer.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/train/forward.h"

namespace limn {
namespace {

FeatureCache::Origin origin_of(Captioner& captioner) {
  Hasher weights;
  nn::add_weights(weights, captioner.encoder_group());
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

/// A feature's last bits can depend on its batch's size. So batches are always cut the same way and
/// redone whole, and a cache that was interrupted ends up equal to one that was not.
std::vector<int64_t> images_of_unfinished_batches(const FeatureCache& cache, int64_t batch_size) {
  const std::span<const int64_t> images = cache.images();
  std::vector<int64_t> missing;
  for (int64_t index = 0; index < ceil_div(std::ssize(images), batch_size); ++index) {
    const std::span<const int64_t> batch = batch_of(images, index, batch_size);
    if (std::ranges::all_of(batch, [&](int64_t image) { return cache.has(image); })) continue;
    missing.insert(missing.end(), batch.begin(), batch.end());
  }
  return missing;
}

/// In each round every rank computes a batch, and the leader is given them all.
void compute_in_rounds(const Model& model, const Dataset& dataset, std::span<const int64_t> images,
                       int64_t batch_size, const Cluster& cluster,
                       const std::function<void(int64_t image, std::span<const float>)>& receive,
                       const std::function<void()>& after_round) {
  const int64_t width = model.captioner->feature_size();
  const int64_t batches = ceil_div(std::ssize(images), batch_size);
  const auto part = [&](int64_t round, int64_t rank) {
    const int64_t index = round * cluster.size() + rank;
    return index < batches ? batch_of(images, index, batch_size) : std::span<const int64_t>();
  };
  const int64_t rounds = ceil_div(batches, cluster.size());
  Prefetcher<ImageBatch> prefetcher(
      rounds,
      [&](int64_t round) {
        return read_images(dataset, part(round, cluster.place().rank), nullptr);
      },
      kLoaderThreads);
  for (int64_t round = 0; round < rounds; ++round) {
    cluster.together(throw_if_interrupted);
    ImageBatch own = prefetcher.next();
    own.crop_all_at(model.preprocessing().evaluation_corner());
    const auto all = cluster.gather_lists(
        own.count > 0 ? compute_features(*model.captioner, own) : std::vector<float>(), false);
    for (int64_t rank = 0; rank < std::ssize(all); ++rank) {
      const std::span<const int64_t> batch = part(round, rank);
      for (int64_t i = 0; i < std::ssize(batch); ++i)
        receive(batch[i], std::span(all[rank]).subspan(i * width, width));
    }
    after_round();
  }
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
                                                 const TrainSettings& settings, Progress& progress,
                                                 const Cluster& cluster) {
  const int64_t batch_size = feature_batch_size(settings);
  Captioner& captioner = *model.captioner;
  const FeatureCache::Origin origin = origin_of(captioner);
  std::unique_ptr<FeatureCache> cache;
  std::vector<int64_t> missing;
  if (cluster.leads()) {
    cache =
        std::make_unique<FeatureCache>(path, dataset, feature_sizes(captioner), origin, progress);
    missing = images_of_unfinished_batches(*cache, batch_size);
  }
  missing = cluster.broadcast(std::move(missing));

  const int64_t total = cache ? std::ssize(cache->images()) : 0;
  int64_t done = total - std::ssize(missing);
  log_info(fmt::format("feature cache {}: reusing {} images, computing {}", path.string(), done,
                       missing.size()));
  try {
    ProgressScope task(progress, {"computing features", "images", total, done});
    const auto store = [&](int64_t image, std::span<const float> features) {
      cache->write(image, features);
      ++done;
    };
    // Reporting each image would charge a whole round's time to the first, and spoil the estimate.
    compute_in_rounds(model, dataset, missing, batch_size, cluster, store,
                      [&] { task.update(done); });
  } catch (const Interrupted& stop) {
    throw Interrupted(stop.signal(), "the next run goes on filling " + path.string());
  }

  if (cache && cluster.size() > 1) cache->flush();
  cluster.wait_for_all();
  if (!cache)
    cache = std::make_unique<FeatureCache>(path, dataset, feature_sizes(captioner), origin);
  cluster.wait_for_all();
  cache->finish();
  captioner.evict_encoder();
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
    const ImageBatch piece = read_images(dataset, batch_of(images, index, kRowsAtOnce), &cache);
    device.run(
        ops::Copy{.in = device.upload(piece.features, DType::kFloat32, shape.with(0, piece.count)),
                  .out = table.tensor().slice(index * kRowsAtOnce, piece.count)});
  }
  log_info(fmt::format("the features stay on the card, in {}", describe_bytes(bytes)));
  return table;
}

}  // namespace limn
