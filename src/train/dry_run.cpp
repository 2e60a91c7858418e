#include "limn/train/dry_run.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "limn/eval/evaluation.h"
#include "limn/train/averaged_weights.h"
#include "limn/train/feature_extraction.h"
#include "limn/train/self_critic.h"

namespace limn {
namespace {

std::vector<Example> largest_examples(const ModelConfig& config, int64_t count,
                                      int64_t targets_each, bool as_features) {
  Example example = config.largest_example();
  example.targets = std::vector(targets_each, example.targets.front());
  if (as_features)
    example.read_features = [](std::span<float> row) { std::ranges::fill(row, 0.5F); };
  return std::vector(count, example);
}

/// A step's first and last micro-batches stand for all of them.
int64_t examples_in_step(const StepSettings& step, int64_t cost) {
  const int64_t part = step.examples_at_once(cost);
  const int64_t share = ceil_div(step.largest_share(), cost);
  return part == share ? part : part + 1 + (share - 1) % part;
}

/// The most targets for each example that validation takes in one pass; 0 without validation.
int64_t validation_targets(const Workload& work, int64_t size) {
  int64_t most = 0;
  for (int64_t index = 0; index < ceil_div(std::ssize(work.val_target_counts), size); ++index) {
    const auto counts = batch_of<int64_t>(work.val_target_counts, index, size);
    most =
        std::max(most, ceil_div(std::accumulate(counts.begin(), counts.end(), int64_t{0}), size));
  }
  return std::min(most, kMostCaptionsAtOnce);
}

double validate(Model& model, std::span<const Example> examples, const Workload& work) {
  Pipeline pipeline(model);
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(examples));
  const double loss = pipeline.loss(encoded, target_rows(examples, kMostCaptionsAtOnce));
  pipeline.decode(encoded, work.decoding);
  return loss;
}

std::vector<double> reward_by_length(int64_t /*image*/, std::span<const Hypothesis> samples) {
  std::vector<double> rewards;
  for (const Hypothesis& sample : samples)
    rewards.push_back(static_cast<double>(sample.tokens.size()));
  return rewards;
}

}  // namespace

void dry_run(Model& model, const Workload& work,
             const std::function<void(const DryRunStage&)>& after_stage) {
  const ModelConfig& config = model.config();
  const StepSettings& step = work.step;
  const int64_t cost = config.largest_example().cost;
  Trainer trainer(model, work.rules, {step.seed, step.label_smoothing});
  const auto take_steps = [&](const std::string& name, int64_t iteration, bool cached) {
    const auto take = [&](const std::string& stage, const StepBatch& batch) {
      const Trainer::Result result = trainer.step(batch, iteration);
      after_stage({stage, trainer, !result.diverged() && std::isfinite(result.loss)});
    };
    StepBatch batch = collate_step(
        model, largest_examples(config, examples_in_step(step, cost), step.seq_per_img, cached),
        step);
    take(name, batch);
    if (!work.is_self_critical) return;
    // On a SizingBackend no sample ever ends, so the samples have the largest shapes too.
    take("self-critical with " + name,
         SelfCritic(model, step, reward_by_length).roll_out(std::move(batch), iteration));
  };

  const bool starts_frozen = work.fine_tunes_from > 0;
  const bool fine_tunes = work.fine_tunes_from != kNever;
  const bool cached = work.caches_features && starts_frozen;
  if (cached) {
    require_features(model);
    model.extract_features(
        model.collate_sources(largest_examples(config, step.feature_batch_size(), 0, false), {}));
    after_stage({"computing features", trainer, true});
  }
  const char* plain_step = config.outline().has_image_encoder() ? "frozen CNN" : "training";
  if (starts_frozen) take_steps(cached ? "cached features" : plain_step, 0, cached);
  if (fine_tunes) take_steps("fine-tuning", work.fine_tunes_from, false);
  if (const int64_t targets = validation_targets(work, step.examples_at_once(cost)); targets > 0) {
    const auto examples =
        largest_examples(config, step.examples_at_once(cost), targets, cached && !fine_tunes);
    with_averaged_weights(trainer.optimizers(), [&] {
      after_stage({"validation", trainer, std::isfinite(validate(model, examples, work))});
    });
  }
}

}  // namespace limn
