#include "limn/data/training_stream.h"

#include "limn/core/random.h"
#include "limn/image/augment.h"

namespace limn {
namespace {

/// All of an image's captions count, uncut, because the self-critical reward uses them all.
std::vector<bool> find_flippable(const Dataset& dataset) {
  std::vector<bool> flippable(dataset.image_count());
  for (const int64_t image : dataset.images_in(Split::kTrain)) {
    std::vector<std::string> captions;
    if (dataset.has_raw_captions()) captions = dataset.read_raw_captions({&image, 1})[0];
    for (int64_t i = 0; i < dataset.caption_count(image); ++i)
      captions.push_back(dataset.vocabulary().decode(dataset.caption(image, i)));
    flippable[image] = std::ranges::none_of(captions, mentions_a_side);
  }
  return flippable;
}

}  // namespace

TrainingStream::TrainingStream(const Dataset& dataset, const Options& options)
    : dataset_(dataset), options_(options) {
  if (options.flips) may_flip_ = find_flippable(dataset);
}

std::vector<Example> TrainingStream::read(int64_t position, int64_t count,
                                          const ImageSource& source) {
  std::vector<Example> examples = examples_of(dataset_, images_at(position, count), source);
  for (Example& example : examples) {
    example.position = position++;
    example.targets = draw_captions(example.index, example.position);
    example.may_flip = options_.flips && may_flip_[example.index];
  }
  return examples;
}

std::vector<int64_t> TrainingStream::images_at(int64_t position, int64_t count) {
  const std::vector<int64_t>& all = dataset_.images_in(Split::kTrain);
  const std::scoped_lock lock(order_mutex_);
  std::vector<int64_t> images;
  for (int64_t at = position; at < position + count; ++at) {
    if (const int64_t epoch = at / std::ssize(all); epoch != epoch_) {
      epoch_ = epoch;
      order_ = all;
      Random(options_.seed, "order", epoch).shuffle(order_);
    }
    images.push_back(order_[at % std::ssize(order_)]);
  }
  return images;
}

/// As NeuralTalk2: a run of consecutive captions if there are enough, else draws with replacement.
std::vector<Target> TrainingStream::draw_captions(int64_t image, int64_t position) const {
  Random random(options_.seed, "captions", position);
  const int64_t wanted = options_.captions_per_image;
  std::vector<Target> all = targets_of(dataset_, image, options_.tokenizer);
  const int64_t available = std::ssize(all);
  const bool enough = available >= wanted;
  if (!enough && !options_.repeats_captions) return all;
  const int64_t first = enough ? random.below(available - wanted + 1) : 0;
  std::vector<Target> captions(wanted);
  for (int64_t i = 0; i < wanted; ++i)
    captions[i] = all[enough ? first + i : random.below(available)];
  return captions;
}

}  // namespace limn
