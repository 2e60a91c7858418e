#pragma once

#include <deque>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "limn/nn/graph_cache.h"
#include "limn/train/gradient_all_reduce.h"
#include "limn/train/optimizer_rules.h"
#include "limn/train/schedule.h"
#include "limn/train/step_batch.h"

namespace limn {

/// Turns batches into weight updates. Of its model it knows only the parameters and the loss.
///
/// Nothing in a step waits for the device, so on a GPU the next steps can be started before this
/// one's loss is known.
class Trainer {
 public:
  struct Options {
    int64_t seed = 0;  ///< For dropout.
    double label_smoothing = 0;
  };

  struct Result {
    double loss = 0;
    bool updated = false;  ///< False if a gradient was not finite; no weight has then changed.
    /// Whether that was because the loss scale was too large, which the next step mends.
    bool overflowed = false;
    std::optional<LossScale> loss_scale;  ///< For the next step, in fp16.

    bool diverged() const { return !updated && !overflowed; }
  };

  /// The model must have been allocated with these rules. With `ranks`, each batch is one rank's
  /// share, and the gradients and the loss are those of the whole.
  Trainer(Model& model, std::vector<OptimizerRule> rules, const Options& options,
          const Schedule& schedule = {}, Collective* ranks = nullptr);

  /// Makes the optimisers that a step at `iteration` needs. A step does this by itself.
  void start_optimizers(int64_t iteration);
  /// Does nothing unless the precision is fp16.
  void set_loss_scale(const LossScale& next);
  /// Without CUDA graphs, each op of a step can be timed.
  void use_graphs(bool on) { graphs_.set_enabled(on); }

  void start_step(const StepBatch& batch, int64_t iteration);
  /// Waits for the oldest step that is under way.
  Result finish_step();
  int64_t steps_under_way() const { return std::ssize(under_way_); }
  /// The most steps that may be left under way, which keeps a GPU busy.
  int64_t pipeline_depth() const { return model_.device().info().is_gpu ? 2 : 0; }
  /// Starts a step and waits for it.
  Result step(const StepBatch& batch, int64_t iteration);

  /// The time that the last step's encoder took in the forward pass. A GPU's figure means nothing.
  double encoder_seconds() const { return encoder_seconds_; }
  /// One for each group that is being trained.
  std::list<Optimizer>& optimizers() { return optimizers_; }
  const std::list<Optimizer>& optimizers() const { return optimizers_; }

 private:
  struct Part;
  struct StartedStep {
    std::unique_ptr<Readback> totals;
    int64_t tokens;
  };

  const OptimizerRule* rule_for(const nn::ParameterGroup& group) const;
  std::vector<float> next_rates(int64_t iteration);
  void add_gradients(const Part& part);
  void update_weights(const Tensor& rates);
  /// The state of `ops::UpdateLossScale`; absent unless the precision is fp16.
  Tensor loss_scale_state() const;
  Optimizer::Gradient whole_gradient() const;

  Model& model_;
  nn::Device& device_;
  std::vector<OptimizerRule> rules_;
  Options options_;
  Schedule schedule_;
  std::list<Optimizer> optimizers_;
  /// The sum of the step's losses, the sum of its gradients' squares, and the loss scale's state.
  Buffer totals_;
  nn::GraphCache graphs_;
  std::deque<StartedStep> under_way_;
  std::vector<std::unique_ptr<Readback>> idle_readbacks_;
  double encoder_seconds_ = 0;
  /// This is declared last so that it is destroyed first, since an all-reduce may be using
  /// `totals_`.
  std::optional<GradientAllReduce> all_reduce_;
};

}  // namespace limn
