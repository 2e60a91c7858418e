#include "limn/train/feature_extraction.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/hash.h"
#include "limn/core/memory.h"
#include "limn/core/prefetcher.h"
#include "limn/data/examples.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

nn::Scope encoder_of(Model& model) { return {model.parameters(), require_features(model).prefix}; }

FeatureCache::Origin origin_of(Model& model) {
  const FeatureExtractor::Layout& layout = require_features(model);
  Hasher weights;
  for (const nn::Parameter* parameter : encoder_of(model).parameters()) parameter->hash(weights);
  for (const std::string& option : layout.options) weights.add(option);
  return {.weights = weights.result(),
          .preprocessing = hash_text(layout.preprocessing + " " +
                                     model.parameters().precision_name(layout.prefix))};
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
void compute_in_rounds(Model& model, const Dataset& dataset, std::span<const int64_t> images,
                       int64_t batch_size, const Cluster& cluster,
                       const std::function<void(int64_t image, std::span<const float>)>& receive,
                       const std::function<void()>& after_round) {
  const int64_t width = require_features(model).size();
  const int64_t batches = ceil_div(std::ssize(images), batch_size);
  const auto part = [&](int64_t round, int64_t rank) {
    const int64_t index = round * cluster.size() + rank;
    return index < batches ? batch_of(images, index, batch_size) : std::span<const int64_t>();
  };
  const int64_t rounds = ceil_div(batches, cluster.size());
  Prefetcher<std::optional<Batch>> prefetcher(
      rounds,
      [&](int64_t round) -> std::optional<Batch> {
        const std::span<const int64_t> own = part(round, cluster.place().rank);
        if (own.empty()) return std::nullopt;
        return model.collate_sources(examples_of(dataset, own), {});
      },
      kLoaderThreads);
  for (int64_t round = 0; round < rounds; ++round) {
    cluster.together(throw_if_interrupted);
    const std::optional<Batch> own = prefetcher.next();
    const auto all =
        cluster.gather_lists(own ? model.extract_features(*own) : std::vector<float>(), false);
    for (int64_t rank = 0; rank < std::ssize(all); ++rank) {
      const std::span<const int64_t> batch = part(round, rank);
      for (int64_t i = 0; i < std::ssize(batch); ++i)
        receive(batch[i], std::span(all[rank]).subspan(i * width, width));
    }
    after_round();
  }
}

}  // namespace

const FeatureExtractor::Layout& require_features(const Model& model) {
  if (model.feature_extractor() == nullptr)
    throw UsageError("this model has no features to cache; leave ``feature_cache`` out");
  return model.feature_extractor()->layout();
}

FeatureCache::Sizes feature_sizes(const Model& model) {
  const FeatureExtractor::Layout& layout = require_features(model);
  return {layout.vector, layout.grid};
}

std::unique_ptr<FeatureCache> fill_feature_cache(const Path& path, Model& model,
                                                 const Dataset& dataset, int64_t batch_size,
                                                 Progress& progress, const Cluster& cluster) {
  const FeatureCache::Origin origin = origin_of(model);
  std::unique_ptr<FeatureCache> cache;
  std::vector<int64_t> missing;
  if (cluster.leads()) {
    cache = std::make_unique<FeatureCache>(path, dataset, feature_sizes(model), origin, progress);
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
  } catch (const Cancelled& stop) {
    throw Interrupted(signal_of(stop), "the next run goes on filling " + path.string());
  }

  if (cache && cluster.size() > 1) cache->flush();
  cluster.wait_for_all();
  if (!cache) cache = std::make_unique<FeatureCache>(path, dataset, feature_sizes(model), origin);
  cluster.wait_for_all();
  cache->finish();
  encoder_of(model).evict();
  model.device().arena().trim();
  model.device().backend().trim();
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
    const std::span<const int64_t> piece = batch_of(images, index, kRowsAtOnce);
    const int64_t count = std::ssize(piece);
    std::vector<float> rows(count * shape[1]);
    for (int64_t i = 0; i < count; ++i)
      cache.read(piece[i], std::span(rows).subspan(i * shape[1], shape[1]));
    device.run(ops::Copy{.in = device.upload(rows, DType::kFloat32, shape.with(0, count)),
                         .out = table.tensor().slice(index * kRowsAtOnce, count)});
  }
  log_info(fmt::format("the features stay on the card, in {}", describe_bytes(bytes)));
  return table;
}

}  // namespace limn
