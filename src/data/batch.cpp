#include "limn/data/batch.h"

namespace limn {

ImageBatch ImageBatch::of_pixels(int64_t count, int size) {
  return {.count = count,
          .size = size,
          .pixels = std::vector<uint8_t>(count * 3 * size * size),
          .corners = std::vector<int32_t>(2 * count)};
}

std::span<uint8_t> ImageBatch::planes(int64_t image) {
  const int64_t bytes = int64_t{3} * size * size;
  return std::span(pixels).subspan(image * bytes, bytes);
}

int64_t Batch::token_count() const {
  if (stands_in) return 0;
  int64_t tokens = 0;
  for (const std::vector<Caption>& of_image : captions) {
    for (const Caption& caption : of_image) tokens += std::ssize(caption) + 1;
  }
  return tokens - std::ranges::count(verdicts, false, &Verdict::ended);
}

ImageBatch read_images(const Dataset& dataset, std::span<const int64_t> images,
                       const FeatureCache* cache) {
  const int64_t count = std::ssize(images);
  if (cache == nullptr) {
    ImageBatch batch = ImageBatch::of_pixels(count, dataset.image_size());
    for (int64_t i = 0; i < count; ++i) dataset.read_pixels(images[i], batch.planes(i));
    return batch;
  }
  const int64_t width = cache->feature_size();
  ImageBatch batch{.count = count, .features = std::vector<float>(count * width)};
  for (int64_t i = 0; i < count; ++i) {
    cache->read(images[i], std::span(batch.features).subspan(i * width, width));
  }
  return batch;
}

}  // namespace limn
