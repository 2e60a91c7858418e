#include "limn/train/memory_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/backend/sizing.h"
#include "limn/core/error.h"
#include "limn/core/memory.h"
#include "limn/process/log.h"
#include "limn/train/cached_features.h"
#include "limn/train/rehearsal.h"

namespace limn {
namespace {

constexpr size_t kMostHeadroom = size_t{512} << 20;
/// With one block that holds anything, the arena's high water is the block that it really needs.
constexpr size_t kEndlessBlock = size_t{1} << 50;

size_t file_bytes(const nn::ParameterGroup& group) {
  return group.parameter_count() * sizeof(float);
}

class Planner {
 public:
  Planner(nn::Device& device, const Blueprint& blueprint, const Dataset& dataset,
          const TrainSettings& settings, size_t free)
      : device_(device),
        blueprint_(blueprint),
        dataset_(dataset),
        settings_(settings),
        free_(free) {}

  MemoryPlan best_plan() const {
    const int64_t share = settings_.largest_share();
    for (int64_t most = most_images();;) {
      // As many parts as that takes, made as even as they can be.
      const int64_t even = ceil_div(share, ceil_div(share, most));
      MemoryPlan found = plan(most == settings_.images_at_once() ? most : even, true);
      if (found.fits() || found.images_at_once == 1) return found;
      most = found.images_at_once - std::max<int64_t>(1, found.images_at_once / 8);
    }
  }

 private:
  /// Rehearses the run on a stand-in for the device.
  MemoryPlan plan(int64_t images_at_once, bool with_workspaces) const {
    TrainSettings settings = settings_;
    settings.micro_batch = images_at_once;
    auto backend = std::make_unique<SizingBackend>(device_.backend(), with_workspaces);
    const SizingBackend& sizes = *backend;
    nn::Device stand_in(std::move(backend), device_.precision());
    stand_in.arena().reserve(kEndlessBlock);
    Model model = blueprint_.build_blank(stand_in);

    MemoryPlan plan{
        .images_at_once = images_at_once,
        .headroom = std::min(kMostHeadroom, free_ / 4),
        .free = free_,
        .feature_bytes = static_cast<size_t>(feature_sizes(*model.captioner).row_bytes())};
    for (const auto* group : model.captioner->groups()) plan.model_file_bytes += file_bytes(*group);
    const auto note = [&](const RehearsedStage& stage) {
      const size_t arena = stand_in.arena().take_high_water();
      const size_t lasting =
          sizes.allocated_bytes() - kEndlessBlock + sizes.bytes_for(sizes.demands());
      plan.stages.push_back({stage.name, lasting + arena});
      // Shorter captions can leave other gaps in the arena, and so reach a little further.
      plan.arena_bytes = std::max<size_t>(plan.arena_bytes, round_up(arena + arena / 32, 1 << 20));
      plan.needed = lasting + plan.arena_bytes + plan.headroom;
      plan.demands = sizes.demands();
      plan.run_file_bytes = plan.model_file_bytes;
      for (const Optimizer& optimizer : stage.trainer.optimizers()) {
        plan.run_file_bytes += optimizer.state().size() * file_bytes(optimizer.group());
      }
    };
    rehearse_run(model, settings, validation_captions(dataset_, settings), note);
    return plan;
  }

  /// Leaving workspaces out, and at least 1. It works upwards, so that it never makes up a batch
  /// much larger than one that fits.
  int64_t most_images() const {
    int64_t fitting = 1;
    int64_t too_many = settings_.images_at_once() + 1;
    while (fitting + 1 < too_many) {
      const int64_t trial = std::min(2 * fitting, fitting + (too_many - fitting) / 2);
      (plan(trial, false).fits() ? fitting : too_many) = trial;
    }
    return fitting;
  }

  nn::Device& device_;
  const Blueprint& blueprint_;
  const Dataset& dataset_;
  const TrainSettings& settings_;
  size_t free_;
};

}  // namespace

std::string MemoryPlan::summary() const {
  std::string text =
      fmt::format("{}, with {} free (", describe_bytes(needed), describe_bytes(free));
  for (const Stage& stage : stages)
    text += fmt::format("{} {}, ", stage.name, describe_bytes(stage.bytes));
  return text + fmt::format("headroom {})", describe_bytes(headroom));
}

void MemoryPlan::reserve(nn::Device& device) const {
  device.backend().reserve(demands);
  device.arena().reserve(arena_bytes);
}

MemoryPlan plan_memory(nn::Device& device, const Blueprint& blueprint, const Dataset& dataset,
                       const TrainSettings& settings) {
  return Planner(device, blueprint, dataset, settings, device.backend().free_bytes()).best_plan();
}

std::string memory_remedy(const nn::Device& device, const TrainSettings& settings) {
  return fmt::format(
      "{}, or {}use a smaller ``rnn_size`` or ``seq_per_img``",
      device.info().is_gpu
          ? "see with nvidia-smi what else is using the card, choose another ``gpuid``"
          : "close other programs, raise the job's memory limit",
      settings.fine_tunes_at_all() ? "leave the CNN frozen, give it ``cnn_optim`` sgd, or " : "");
}

MemoryPlan reserve_memory(nn::Device& device, const Blueprint& blueprint, const Dataset& dataset,
                          TrainSettings& settings, const Cluster& cluster) {
  // Every rank takes part in this, and none takes its memory before the exchange below.
  const size_t own_part = cluster.own_memory();
  const size_t free =
      device.info().is_gpu || cluster.size() == 1 ? device.backend().free_bytes() : own_part;
  MemoryPlan plan = Planner(device, blueprint, dataset, settings, free).best_plan();
  if (!plan.fits()) {
    throw Error(
        fmt::format("this run does not fit {}: even with one image at a time it needs {}; {}",
                    device.info().name, plan.summary(), memory_remedy(device, settings)));
  }
  // All take the smallest, so that the one which is saved resumes every rank exactly.
  const int64_t fitting = std::ranges::min(cluster.gather(plan.images_at_once));
  if (fitting < settings.images_at_once()) {
    log_warning(
        fmt::format("{} images at once do not fit the memory, so this run uses ``micro_batch`` {}; "
                    "the batch is "
                    "still {} images, and the result the same to rounding",
                    settings.images_at_once(), fitting, settings.batch_size));
    settings.micro_batch = fitting;
  }
  log_info("memory: " + plan.summary());
  plan.reserve(device);
  return plan;
}

}  // namespace limn
