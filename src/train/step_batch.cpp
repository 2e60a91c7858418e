#include "limn/train/step_batch.h"

namespace limn {
namespace {

void collate_targets(const Model& model, int64_t part_size, int64_t most_targets,
                     StepBatch& batch) {
  for (int64_t i = 0; i < std::ssize(batch.micro_batches); ++i) {
    batch.micro_batches[i].targets = model.collate_targets(
        target_rows(batch_of<Example>(batch.examples, i, part_size), most_targets));
  }
}

}  // namespace

int64_t StepBatch::token_count() const {
  if (is_filler) return 0;
  int64_t tokens = 0;
  for (const Example& example : examples) {
    for (const Target& target : example.targets)
      tokens += std::ssize(target.tokens) + (target.ended ? 1 : 0);
  }
  return tokens;
}

StepBatch collate_step(const Model& model, std::vector<Example> examples, const StepSettings& step,
                       const Augmentation& augmentation, int64_t first_index) {
  StepBatch batch{std::move(examples)};
  for (Example& example : batch.examples) example.batch_index = first_index++;
  const int64_t part_size = step.examples_at_once(batch.examples.front().cost);
  for (int64_t i = 0; i < ceil_div(std::ssize(batch.examples), part_size); ++i) {
    batch.micro_batches.push_back(
        {model.collate_sources(batch_of<Example>(batch.examples, i, part_size), augmentation)});
  }
  collate_targets(model, part_size, step.seq_per_img, batch);
  return batch;
}

void collate_samples(const Model& model, const StepSettings& step, StepBatch& batch) {
  batch.is_sampled = true;
  collate_targets(model, step.examples_at_once(batch.examples.front().cost),
                  step.self_critical_samples, batch);
}

}  // namespace limn
