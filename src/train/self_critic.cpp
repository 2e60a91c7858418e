#include "limn/train/self_critic.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "limn/core/random.h"
#include "limn/metrics/endings.h"
#include "limn/train/forward.h"

namespace limn {

double SelfCritic::roll_out(Batch& batch, int64_t iteration, const Tensor& cache) {
  draw_samples(batch, iteration, cache);
  batch.captions.assign(samples_.size(), {});
  batch.verdicts.clear();
  Sums own;
  for (size_t i = 0; i < samples_.size(); ++i) {
    const std::vector<double> rewards = judge_(batch.sources.at(i), samples_[i]);
    const double total = std::accumulate(rewards.begin(), rewards.end(), 0.0);
    for (size_t k = 0; k < rewards.size(); ++k) {
      const Hypothesis& sample = samples_[i][k];
      const double advantage =
          rewards[k] - (total - rewards[k]) / static_cast<double>(rewards.size() - 1);
      batch.captions[i].emplace_back(sample.words);
      batch.verdicts.push_back({static_cast<float>(advantage), sample.ended()});
      own = own + Sums{1, rewards[k], std::abs(advantage),
                       ends_dangling(model_.vocabulary.decode(sample.words)) ? 1.0 : 0.0};
    }
  }
  const Sums all = cluster_.sum(batch.stands_in ? Sums() : own);
  sums_ = sums_ + all;
  return all.reward / all.samples;
}

std::string SelfCritic::take_summary() {
  const Sums sums = std::exchange(sums_, {});
  if (sums.samples == 0) return "";
  return fmt::format(
      "the samples' reward is {:.3f}, {:.3f} from their baseline on average; {:.1f}% end in a "
      "dangling word",
      sums.reward / sums.samples, sums.distance / sums.samples, 100 * sums.dangling / sums.samples);
}

void SelfCritic::draw_samples(const Batch& batch, int64_t iteration, const Tensor& cache) {
  const ImageBatch& images = batch.images;
  Captioner& captioner = *model_.captioner;
  nn::Device& device = captioner.device();
  const SearchOptions options{.max_length = model_.max_length,
                              .sample = true,
                              .n_best = static_cast<int>(settings_.self_critical_samples)};
  const uint64_t key = Random(settings_.seed, "self-critical", iteration).bits();
  samples_.clear();
  for (int64_t first = 0; first < images.count; first += settings_.images_at_once()) {
    nn::StagingBuffer staging(device);
    ImageTensors tensors;
    add_images(staging, tensors, images, first,
               std::min(settings_.images_at_once(), images.count - first), cache);
    staging.send();
    const SearchMember member{&captioner.decoder(), captioner.encode(tensors)};
    std::ranges::move(search(device, {&member, 1}, model_.vocabulary.size() + 1, options,
                             {key, batch.first_image + first}),
                      std::back_inserter(samples_));
  }
}

}  // namespace limn
