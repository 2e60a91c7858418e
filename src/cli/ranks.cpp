#include "ranks.h"

#include <fmt/format.h>

#include "failure.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/nn/transfer.h"
#include "limn/process/log.h"

namespace limn::cli {
namespace {

/// For the others to meet the same failure, so that it is told once.
constexpr std::chrono::seconds kPatience{2};

void throw_if_causes_differ(const Cluster& cluster, const Failure& own) {
  const std::vector<std::string> all = cluster.gather_lists(own.message, false);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] != all[0])
      throw Error(fmt::format("rank 0: {}\nrank {}: {}", all[0], rank, all[rank]));
  }
}

}  // namespace

void run_on_ranks(const std::function<void(const Cluster&)>& work) {
  const Cluster cluster = Cluster::join();
  if (!cluster.leads()) silence_log(cluster.name());
  try {
    work(cluster);
  } catch (const std::exception&) {
    Failure failure = Failure::current();
    if (!cluster.all_arrive_within(kPatience)) {
      failure.message = fmt::format("{}: {}", cluster.name(), failure.message);
      failure.print();
      cluster.abort(failure.status);
    }
    throw_if_causes_differ(cluster, failure);
    // The others end well, or the launcher might kill the leader before it has spoken.
    if (cluster.leads()) throw;
  }
}

void require_same_request(const Cluster& cluster, const TrainSettings& settings,
                          const Checkpoint* resumed) {
  cluster.require_same(
      "the checkpoint to resume",
      resumed != nullptr ? fmt::format("iteration {}", resumed->header().iteration) : "none");
  SettingValues values = values_of(settings);
  values["gpuid"] = settings.gpuid;
  // Each machine may have a copy of its own.
  for (const char* name : {"input_h5", "input_json"}) values.erase(name);
  for (const auto& [name, value] : values) cluster.require_same("--" + name, to_string(value));
}

void require_same_data(const Cluster& cluster, const Dataset& dataset) {
  if (cluster.size() == 1) return;
  uint64_t hash = 0;
  for (const Split split : {Split::kTrain, Split::kVal}) {
    for (const int64_t image : dataset.images_in(split)) {
      for (int64_t i = 0; i < dataset.caption_count(image); ++i)
        hash = hash_bytes(std::as_bytes(dataset.caption(image, i)), hash);
    }
  }
  constexpr int64_t kSampledImages = 32;
  std::vector<uint8_t> planes(int64_t{3} * dataset.image_size() * dataset.image_size());
  for (int64_t i = 0; i < kSampledImages; ++i) {
    dataset.read_pixels(i * dataset.image_count() / kSampledImages, planes);
    hash = hash_bytes(std::as_bytes(std::span(planes)), hash);
  }
  cluster.require_same(
      "their data", fmt::format("{} images of {} pixels, with the hash {}", dataset.image_count(),
                                dataset.image_size(), to_hex(hash)));
}

void require_same_model(const Cluster& cluster, Captioner& captioner) {
  if (cluster.size() == 1) return;
  cluster.require_same("their precision", to_string(captioner.device().precision()));
  Hasher weights;
  for (const nn::ParameterGroup* group : captioner.groups()) nn::add_weights(weights, *group);
  cluster.require_same("their first weights", to_hex(weights.result()));
}

}  // namespace limn::cli
