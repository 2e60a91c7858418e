#include "sampler.h"

#include <algorithm>
#include <numeric>

namespace limn {

Sampler::Sampler(nn::Device& device, int32_t classes, const SearchOptions& options, uint64_t key,
                 int64_t first_beam, int64_t beams)
    : device_(device), classes_(classes), options_(options) {
  if (!options.sample) return;
  std::vector<int32_t> ids(beams);
  std::iota(ids.begin(), ids.end(), first_beam);
  key_ = device.upload(nn::random_key(key));
  ids_ = device.upload(ids);
}

int64_t Sampler::count() const {
  return options_.sample ? 1 : std::min(options_.beam_size, classes_);
}

void Sampler::reorder(const Tensor& parents) {
  if (ids_) ids_ = reorder_indices(device_, ids_, parents);
}

Sampler::Choices Sampler::choose(const std::vector<nn::Value>& logits, const nn::Value& history,
                                 int position) const {
  // With one model and no ban or filter, the logits are used as they are, which saves a pass.
  const bool edited =
      logits.size() > 1 || history || options_.banned_token != ops::kNone || truncates();
  const Temporary scores = edited ? allowed_log_probs(logits, history) : logits[0].tensor();
  const Shape shape{scores.rows(), count()};
  Choices out{device_.temporary(DType::kInt32, shape), device_.temporary(DType::kFloat32, shape)};
  if (options_.sample) {
    device_.run(ops::Sample{.logits = scores,
                            .indices = out.words.reshape({shape[0]}),
                            .log_probs = out.log_probs.reshape({shape[0]}),
                            .classes = classes_,
                            .temperature = options_.temperature,
                            .random = {key_, ids_, static_cast<uint32_t>(position)},
                            .normalized = edited});
  } else {
    device_.run(ops::TopK{.logits = scores,
                          .indices = out.words,
                          .log_probs = out.log_probs,
                          .classes = classes_,
                          .normalized = edited});
  }
  return out;
}

Temporary Sampler::allowed_log_probs(const std::vector<nn::Value>& logits,
                                     const nn::Value& history) const {
  Temporary log_probs = device_.temporary(DType::kFloat32, logits[0].shape());
  for (size_t i = 0; i < logits.size(); ++i) {
    device_.run(ops::MixLogProbs{.logits = logits[i].tensor(),
                                 .out = log_probs,
                                 .classes = classes_,
                                 .share = 1 / static_cast<float>(logits.size()),
                                 .add = i > 0});
  }
  if (history || options_.banned_token != ops::kNone) {
    device_.run(ops::BanWords{.log_probs = log_probs,
                              .history = history ? Tensor(history.tensor()) : Tensor(),
                              .word = options_.banned_token});
  }
  if (truncates()) {
    device_.run(ops::TopKTopPFilter{
        .log_probs = log_probs,
        .classes = classes_,
        .count = options_.top_k > 0 ? std::min(options_.top_k, classes_) : classes_,
        .mass = options_.top_p,
        .temperature = options_.temperature});
  }
  return log_probs;
}

}  // namespace limn
