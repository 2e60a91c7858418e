#include "limn/models/preprocessing.h"

#include <algorithm>

#include "limn/nn/shaping.h"

namespace limn {
namespace {

constexpr const char* kCached = FeatureExtractor::kCachedFeatures;

void add_features(Batch& batch, std::span<const Example> examples, int64_t width) {
  const int64_t count = std::ssize(examples);
  const Tensor& table = examples.front().feature_table;
  const std::span<int32_t> rows = batch.add<int32_t>("feature_rows", {count});
  for (int32_t i = 0; i < count; ++i) rows[i] = table ? examples[i].feature_row : i;
  if (table) return batch.add(kCached, table);
  const std::span<float> features = batch.add<float>(kCached, {count, width});
  for (int64_t i = 0; i < count; ++i) examples[i].read_features(features.subspan(i * width, width));
}

/// The random choices depend only on the seed and the example's position, so a run can be resumed.
void augment(const Example& example, const Augmentation& wanted, int64_t crop_size,
             std::span<uint8_t> planes, std::span<int32_t> corner) {
  if (wanted.crop) {
    Random random(wanted.seed, "crop", example.position);
    for (int32_t& offset : corner) offset = random.below(example.image_size - crop_size + 1);
  }
  if (wanted.flip && example.may_flip &&
      Random(wanted.seed, "flip", example.position).below(2) == 1)
    flip(planes, example.image_size);
  if (wanted.distort) {
    Random random(wanted.seed, "distort", example.position);
    distort(planes, example.image_size, draw_distortion(random));
  }
}

}  // namespace

int Preprocessing::evaluation_corner(int image_size) const {
  const int margin = image_size - static_cast<int>(crop_size);
  return std::max(0, crop_corner == "center" ? margin / 2 : (margin + 1) / 2 - 1);
}

Batch collate_images(std::span<const Example> examples, const Preprocessing& preprocessing,
                     const Augmentation& augmentation, int64_t feature_size) {
  const int64_t count = std::ssize(examples);
  Batch batch;
  std::ranges::transform(examples, batch.add<int32_t>("batch_indices", {count}).begin(),
                         &Example::batch_index);
  if (examples.front().feature_table || examples.front().read_features) {
    add_features(batch, examples, feature_size);
    return batch;
  }

  const int size = examples.front().image_size;
  const int64_t bytes = int64_t{3} * size * size;
  const std::span<uint8_t> pixels = batch.add<uint8_t>("pixels", {count, 3, size, size});
  const std::span<int32_t> corners = batch.add<int32_t>("corners", {count, 2});
  std::ranges::fill(corners, preprocessing.evaluation_corner(size));
  for (int64_t i = 0; i < count; ++i) {
    const std::span<uint8_t> planes = pixels.subspan(i * bytes, bytes);
    examples[i].read_pixels(planes);
    augment(examples[i], augmentation, preprocessing.crop_size, planes, corners.subspan(2 * i, 2));
  }
  return batch;
}

nn::Value prepare_images(nn::Device& device, const DeviceBatch& batch,
                         const Preprocessing& preprocessing) {
  const Tensor& pixels = batch["pixels"];
  const int64_t crop = preprocessing.crop_size;
  nn::Value input(device.activation({pixels.shape[0], crop, crop, device.info().image_channels}));
  ops::PrepareImages prepare{.pixels = pixels, .corners = batch["corners"], .out = input.tensor()};
  std::ranges::copy(preprocessing.mean, prepare.mean.begin());
  std::ranges::copy(preprocessing.deviation, prepare.deviation.begin());
  device.run(prepare);
  return input;
}

nn::Value cached_features(nn::Tape& tape, const DeviceBatch& batch) {
  return nn::gather_rows(tape, nn::Value(batch[kCached]), batch["feature_rows"]);
}

}  // namespace limn
