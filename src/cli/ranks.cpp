#include "ranks.h"

#include <fmt/format.h>

#include <cstdlib>
#include "failure.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/process/log.h"
#include "run_flags.h"

namespace limn::cli {
namespace {

/// How long a rank that has failed waits for the others to fail too, so that the cause is told
/// once.
constexpr std::chrono::seconds kPatience{2};

void throw_if_causes_differ(const Cluster& cluster, const Failure& own) {
  const std::vector<std::string> all = cluster.gather_lists(own.message, false);
  for (size_t rank = 1; rank < all.size(); ++rank) {
    if (all[rank] != all[0])
      throw Error(fmt::format("rank 0: {}\nrank {}: {}", all[0], rank, all[rank]));
  }
}

/// Returns null if no rank has a GPU and none was asked for.
std::unique_ptr<nn::Device> try_gpu(const Cluster& cluster, const DeviceSettings& settings) {
  std::unique_ptr<nn::Device> gpu;
  std::string reason;
  try {
    gpu =
        open_gpu(settings, {.local_rank = cluster.place().local_rank,
                            .log = [](LogLevel, std::string_view text) { log_own_warning(text); }});
  } catch (const Error& error) {
    reason = error.what();
  }
  const bool any = cluster.sum(gpu ? 1 : 0) > 0;
  if (gpu) return gpu;
  if (settings.gpuid >= 0 || any) throw Error(gpu_refusal("a GPU", reason));
  log_info("using the CPU, since no GPU can be used: " + reason);
  return nullptr;
}

void log_ranks(const Cluster& cluster, const nn::Device& device, int64_t threads) {
  const int machines = cluster.sum(cluster.place().local_rank == 0 ? 1 : 0);
  const std::string& name = device.info().name;
  const auto names = cluster.gather_lists(name.substr(0, name.find(' ')));
  std::string here;
  const std::vector<Place> places = cluster.gather(cluster.place());
  for (const Place& place : places) {
    if (place.machine == 0) here += ' ' + names[place.rank];
  }
  const std::string on_cpu =
      threads > 0 ? fmt::format("; this one has {} of the CPU's threads", threads) : "";
  log_info(fmt::format("{} ranks on {} machine{}{}", cluster.size(), machines,
                       machines > 1 ? "s" : "",
                       device.info().is_gpu ? "; this machine's use" + here : on_cpu));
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

std::unique_ptr<nn::Device> open_rank_device(const Cluster& cluster, DeviceSettings settings) {
  if (cluster.size() == 1) return open_device(settings, log_message);
  const int own_cores = cluster.own_cores();
  if (settings.threads == 0 && std::getenv("OMP_NUM_THREADS") == nullptr)
    settings.threads = own_cores;
  std::unique_ptr<nn::Device> device =
      settings.gpuid == DeviceSettings::kCpu ? nullptr : try_gpu(cluster, settings);
  if (!device) device = open_cpu(settings);
  require_precision(*device, settings);
  log_ranks(cluster, *device, settings.threads);
  return device;
}

void require_same_request(const Cluster& cluster, const ChosenRun& run) {
  cluster.require_same(
      "the checkpoint to resume",
      run.resumed ? fmt::format("iteration {}", run.resumed->iteration()) : "none");
  RunFields all;
  for (const Field& field : all.fields()) {
    // Each machine may have its own copy of the data.
    if (field.name == "input_h5" || field.name == "input_json") continue;
    const auto chosen = run.values.find(field.name);
    cluster.require_same("--" + field.name,
                         to_string(chosen != run.values.end() ? chosen->second : field.value()));
  }
}

void require_same_data(const Cluster& cluster, const Task& task) {
  if (cluster.size() > 1) cluster.require_same("their data", task.fingerprint());
}

void require_same_model(const Cluster& cluster, const Model& model) {
  if (cluster.size() == 1) return;
  cluster.require_same("their precision", model.parameters().precision_name());
  Hasher weights;
  for (const nn::Parameter& parameter : model.parameters().all()) parameter.hash(weights);
  cluster.require_same("their first weights", to_hex(weights.result()));
}

}  // namespace limn::cli
