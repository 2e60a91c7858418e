#include "limn/train/memory_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/backend/sizing.h"
#include "limn/core/memory.h"
#include "limn/train/feature_extraction.h"

namespace limn {
namespace {

constexpr size_t kMostHeadroom = size_t{512} << 20;
/// If one block holds everything, the arena's high-water mark is the size that it really needs.
constexpr size_t kEndlessBlock = size_t{1} << 50;

size_t file_bytes(const nn::ParameterGroup& group) {
  return group.parameter_count() * sizeof(float);
}

size_t saved_bytes(const Model& model) {
  size_t bytes = 0;
  for (const nn::Parameter& parameter : model.parameters().all()) {
    if (!parameter.is_from_base) bytes += parameter.file_shape.elements() * sizeof(float);
  }
  return bytes;
}

class Planner {
 public:
  Planner(nn::Device& device, const ModelBuilder& builder, const Workload& work, size_t free)
      : device_(device), builder_(builder), work_(work), free_(free) {}

  MemoryPlan best_plan() const {
    const int64_t share = work_.step.largest_share();
    for (int64_t most = most_that_fit();;) {
      // The batch is cut into as few micro-batches as will do, of sizes as even as possible.
      const int64_t even = ceil_div(share, ceil_div(share, most));
      MemoryPlan found = plan(most == work_.step.at_once() ? most : even, true);
      if (found.fits() || found.at_once == 1) return found;
      most = found.at_once - std::max<int64_t>(1, found.at_once / 8);
    }
  }

 private:
  /// Makes a dry run on a back end that only counts bytes.
  MemoryPlan plan(int64_t at_once, bool with_workspaces) const {
    Workload work = work_;
    work.step.micro_batch = at_once;
    auto backend = std::make_unique<SizingBackend>(device_.backend(), with_workspaces);
    const SizingBackend& sizes = *backend;
    nn::Device sizing(std::move(backend), device_.precision(), device_.frozen_precision());
    sizing.arena().reserve(kEndlessBlock);
    const std::unique_ptr<Model> model = builder_.build_blank(sizing, group_rules(work.rules));

    MemoryPlan plan{
        .at_once = at_once, .headroom = std::min(kMostHeadroom, free_ / 4), .free = free_};
    if (model->feature_extractor() != nullptr)
      plan.feature_bytes = feature_sizes(*model).row_bytes();

    const auto note = [&](const DryRunStage& stage) {
      const size_t arena = sizing.arena().take_high_water();
      const size_t lasting =
          sizes.allocated_bytes() - kEndlessBlock + sizes.bytes_for(sizes.demands());
      plan.stages.push_back({stage.name, lasting + arena});
      // Shorter captions can leave other gaps in the arena, and so reach a little further.
      plan.arena_bytes = std::max<size_t>(plan.arena_bytes, round_up(arena + arena / 32, 1 << 20));
      plan.needed = lasting + plan.arena_bytes + plan.headroom;
      plan.demands = sizes.demands();
      plan.run_file_bytes = plan.model_file_bytes = saved_bytes(*model);
      for (const Optimizer& optimizer : stage.trainer.optimizers()) {
        plan.run_file_bytes += optimizer.state().size() * file_bytes(optimizer.group());
      }
    };
    dry_run(*model, work, note);
    return plan;
  }

  /// The most images or tokens that fit without the libraries' workspaces, and at least 1. The
  /// search goes upwards, so that it never builds a batch much larger than one that fits.
  int64_t most_that_fit() const {
    int64_t fitting = 1;
    int64_t too_many = work_.step.at_once() + 1;
    while (fitting + 1 < too_many) {
      const int64_t trial = std::min(2 * fitting, fitting + (too_many - fitting) / 2);
      (plan(trial, false).fits() ? fitting : too_many) = trial;
    }
    return fitting;
  }

  nn::Device& device_;
  const ModelBuilder& builder_;
  const Workload& work_;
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

MemoryPlan plan_memory(nn::Device& device, const ModelBuilder& model, const Workload& work,
                       size_t free_bytes) {
  return Planner(device, model, work, free_bytes).best_plan();
}

std::string memory_remedy(const nn::Device& device, const Workload& work) {
  return fmt::format(
      "{}, or {}use a smaller {}",
      device.info().is_gpu
          ? "see with nvidia-smi what else is using the card, choose another ``gpuid``"
          : "close other programs, raise the job's memory limit",
      work.fine_tunes_from != kNever ? "leave the CNN frozen, give it ``cnn_optim`` sgd, or " : "",
      work.task == TaskKind::kCaption
          ? "``rnn_size``, ``lora_rank`` or ``seq_per_img``"
          : fmt::format("model, or shorter {}", terms_of(work.task).examples));
}

}  // namespace limn
