#include "limn/train/self_critic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "limn/core/random.h"
#include "limn/metrics/endings.h"
#include "limn/models/model_config.h"

namespace limn {

StepBatch SelfCritic::roll_out(StepBatch batch, int64_t iteration) {
  const Hypotheses samples = draw_samples(batch, iteration);
  Sums own;
  for (size_t i = 0; i < samples.size(); ++i) {
    Example& example = batch.examples[i];
    const std::vector<double> rewards = reward_(example.index, samples[i]);
    const double total = std::accumulate(rewards.begin(), rewards.end(), 0.0);
    example.targets.clear();
    for (size_t k = 0; k < rewards.size(); ++k) {
      const Hypothesis& sample = samples[i][k];
      const double advantage =
          rewards[k] - (total - rewards[k]) / static_cast<double>(rewards.size() - 1);
      example.targets.push_back(
          {sample.tokens, static_cast<float>(advantage), sample.ended(), example.prompt});
      const bool dangles = ends_dangling(model_.config().tokenizer->decode(sample.tokens));
      own = own + Sums{1, rewards[k], std::abs(advantage), dangles ? 1.0 : 0.0};
    }
  }
  collate_samples(model_, step_, batch);

  const Sums all = cluster_.sum(batch.is_filler ? Sums() : own);
  sums_ = sums_ + all;
  mean_reward_ = all.reward / all.samples;
  return batch;
}

std::string SelfCritic::take_summary() {
  const Sums sums = std::exchange(sums_, {});
  if (sums.samples == 0) return "";
  return fmt::format(
      "the samples' reward is {:.3f}, {:.3f} from their baseline on average; {:.1f}% end in a "
      "dangling word",
      sums.reward / sums.samples, sums.distance / sums.samples, 100 * sums.dangling / sums.samples);
}

Hypotheses SelfCritic::draw_samples(const StepBatch& batch, int64_t iteration) const {
  nn::Device& device = model_.device();
  const SearchOptions options{.max_length = model_.config().max_length,
                              .sample = true,
                              .n_best = static_cast<int>(step_.self_critical_samples)};
  const uint64_t key = Random(step_.seed, "self-critical", iteration).bits();
  Hypotheses samples;
  for (const StepBatch::MicroBatch& micro : batch.micro_batches) {
    nn::Tape tape(device);
    const Encoded encoded = model_.encode(tape, DeviceBatch(device, micro.sources));
    const SampleSeed seed{key, batch.examples[samples.size()].batch_index};
    std::ranges::move(
        search(device, search_problem(std::array{&model_}, {&encoded, 1}), options, seed),
        std::back_inserter(samples));
  }
  return samples;
}

}  // namespace limn
