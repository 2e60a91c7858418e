#pragma once

#include <deque>
#include <list>
#include <optional>

#include "limn/data/batch.h"
#include "limn/nn/graph_cache.h"
#include "limn/process/log.h"
#include "limn/train/checkpoint.h"
#include "limn/train/gradient_all_reduce.h"
#include "limn/train/model.h"
#include "limn/train/optimizer.h"
#include "limn/train/schedule.h"

namespace limn {

/// Turns batches into weight updates. Nothing in a step waits for the device, so on a GPU the next
/// steps can be started before this one's loss is known.
class Trainer {
 public:
  struct Result {
    double loss = 0;
    bool updated = false;  ///< False if a gradient was not finite; no weight has then changed.
  };

  /// With `ranks`, batches are shares, and the gradients and the loss are those of the whole.
  Trainer(Model& model, const TrainSettings& settings, const Schedule& schedule = {},
          Collective* ranks = nullptr);

  /// Takes up the optimisers' state, except where the optimiser has been changed.
  void resume(const Checkpoint& checkpoint);
  /// What batches' `cache_rows` point into. Call it before the first step.
  void use_features(Buffer table) { features_ = std::move(table); }
  const Tensor& features() const { return features_.tensor(); }
  bool has_features() const { return static_cast<bool>(features()); }
  /// Without, each op of a step can be timed.
  void set_replaying(bool on) { graphs_.set_enabled(on); }

  /// A batch with verdicts makes a self-critical step, which has no dropout or smoothing.
  void start_step(const Batch& batch, int64_t iteration);
  /// Of the oldest step that is under way.
  Result finish_step();
  int64_t steps_under_way() const { return std::ssize(under_way_); }
  /// How many to leave under way, so that the device never runs dry.
  int64_t pipeline_depth() const { return device_.info().is_gpu && !settings_.debug_sync ? 2 : 0; }
  /// Both at once.
  Result step(const Batch& batch, int64_t iteration);

  /// Of the last step's forward pass. Only a CPU's figure means anything.
  double encoder_seconds() const { return encoder_seconds_; }
  /// One for each group that is being trained.
  const std::list<Optimizer>& optimizers() const { return optimizers_; }

 private:
  struct Part;
  struct StartedStep {
    std::unique_ptr<Readback> totals;
    int64_t tokens;
  };

  void start_optimizers(int64_t iteration);
  std::vector<float> next_rates(int64_t iteration);
  void add_gradients(const Part& part);
  void update_weights(const Tensor& rates);

  Model& model_;
  const TrainSettings& settings_;
  Schedule schedule_;
  nn::Device& device_;
  std::list<Optimizer> optimizers_;
  Buffer features_;
  Buffer totals_;  ///< The sum of the step's losses, and of its gradients' squares.
  nn::GraphCache graphs_{device_, [](LogLevel, std::string_view text) { log_own_warning(text); }};
  std::deque<StartedStep> under_way_;
  std::vector<std::unique_ptr<Readback>> idle_readbacks_;
  double encoder_seconds_ = 0;
  std::optional<GradientAllReduce> sums_;  // Last, so that it lets go of `totals_` first.
};

}  // namespace limn
