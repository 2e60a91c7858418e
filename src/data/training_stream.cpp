#include "limn/data/training_stream.h"

#include "limn/core/random.h"

namespace limn {
namespace {

/// All of an image's captions count, and in full, since a reward compares with them all.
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
  if (options.augmentation.flip) may_flip_ = find_flippable(dataset);
}

Batch TrainingStream::read(int64_t position, int64_t count, const ImageSource& source) {
  Batch batch{.images = {.count = count}, .sources = images_at(position, count)};
  const std::vector<int64_t>& images = batch.sources;
  for (int64_t i = 0; i < count; ++i)
    batch.captions.push_back(draw_captions(images[i], position + i));
  if (source.on_device) {
    for (const int64_t image : images)
      batch.images.cache_rows.push_back(source.cache->row_of(image));
    return batch;
  }
  batch.images = read_images(dataset_, images, source.cache);
  if (source.cache != nullptr) return batch;
  batch.images.crop_all_at(options_.fixed_corner);
  for (int64_t i = 0; i < count; ++i) augment(batch.images, i, images[i], position + i);
  return batch;
}

void TrainingStream::augment(ImageBatch& batch, int64_t index, int64_t image,
                             int64_t position) const {
  const Augmentation& wanted = options_.augmentation;
  if (wanted.crop) {
    Random random(options_.seed, "crop", position);
    const int64_t choices = batch.size - options_.crop_size + 1;
    batch.corners[2 * index] = random.below(choices);
    batch.corners[2 * index + 1] = random.below(choices);
  }
  if (wanted.flip && Random(options_.seed, "flip", position).below(2) == 1 && may_flip_[image])
    flip(batch.planes(index), batch.size);
  if (wanted.distort) {
    Random random(options_.seed, "distort", position);
    distort(batch.planes(index), batch.size, draw_distortion(random));
  }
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
std::vector<Caption> TrainingStream::draw_captions(int64_t image, int64_t position) const {
  Random random(options_.seed, "captions", position);
  const int64_t wanted = options_.captions_per_image;
  const int64_t available = dataset_.caption_count(image);
  const bool enough = available >= wanted;
  const int64_t first = enough ? random.below(available - wanted + 1) : 0;
  std::vector<Caption> captions(wanted);
  for (int64_t i = 0; i < wanted; ++i) {
    captions[i] = dataset_.caption(image, enough ? first + i : random.below(available));
  }
  return captions;
}

}  // namespace limn
