#include "limn/train/forward.h"

#include <numeric>

namespace limn {
namespace {

/// Adds the entries from `first` on of a host array whose entries are shaped as `shape`'s.
template <class T>
void add_part(nn::StagingBuffer& staging, Temporary& to, const std::vector<T>& values,
              int64_t first, DType type, const Shape& shape) {
  const int64_t entry = shape.with(0, 1).elements();
  staging.add(to, std::span(values).subspan(first * entry, shape.elements()), type, shape);
}

std::vector<int32_t> counting(int64_t first, int64_t count) {
  std::vector<int32_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

}  // namespace

void add_images(nn::StagingBuffer& staging, ImageTensors& tensors, const ImageBatch& batch,
                int64_t first, int64_t count, const Tensor& cache, int64_t first_id) {
  staging.add(tensors.ids, counting(first_id + first, count));
  if (!batch.cache_rows.empty()) {
    tensors.features = {cache};
    add_part(staging, tensors.feature_rows, batch.cache_rows, first, DType::kInt32, {count});
  } else if (!batch.features.empty()) {
    const int64_t width = std::ssize(batch.features) / batch.count;
    add_part(staging, tensors.features, batch.features, first, DType::kFloat32, {count, width});
    staging.add(tensors.feature_rows, counting(0, count));
  } else {
    add_part(staging, tensors.pixels, batch.pixels, first, DType::kUInt8,
             {count, 3, batch.size, batch.size});
    add_part(staging, tensors.corners, batch.corners, first, DType::kInt32, {count, 2});
  }
}

ImageTensors upload_images(nn::Device& device, const ImageBatch& batch) {
  nn::StagingBuffer staging(device);
  ImageTensors tensors;
  add_images(staging, tensors, batch, 0, batch.count);
  staging.send();
  return tensors;
}

std::vector<BatchCaption> captions_of(const Batch& batch, int64_t first, int64_t count) {
  std::vector<BatchCaption> chosen;
  // In training, every image has as many captions.
  const int64_t first_id = batch.first_image * std::ssize(batch.captions[0]);
  int64_t index = 0;
  for (int64_t image = 0; image < first + count; ++image) {
    for (const Caption& words : batch.captions[image]) {
      const Batch::Verdict verdict =
          batch.verdicts.empty() ? Batch::Verdict{1} : batch.verdicts[index];
      if (image >= first) {
        chosen.push_back({words, static_cast<int32_t>(image - first),
                          static_cast<int32_t>(first_id + index), verdict.advantage,
                          verdict.ended});
      }
      ++index;
    }
  }
  return chosen;
}

void add_captions(nn::StagingBuffer& staging, LossTensors& tensors, const PackedCaptions& captions,
                  float token_weight) {
  tensors.captions.step_rows = captions.step_rows;
  tensors.captions.pair_columns(captions, [&](Temporary& to, const std::vector<int32_t>& column) {
    staging.add(to, column);
  });
  staging.add(tensors.targets, captions.targets);
  std::vector<float> weights = captions.weights;
  for (float& weight : weights) weight *= token_weight;
  staging.add(tensors.weights, weights, DType::kFloat32, {std::ssize(weights)});
}

Temporary caption_losses(nn::Tape& tape, const Model& model, const ImageVectors& image_vectors,
                         const LossTensors& tensors, float smoothing) {
  return nn::cross_entropy(
      tape, model.captioner->decoder().forward(tape, image_vectors, tensors.captions),
      model.vocabulary.size() + 1, tensors.targets, tensors.weights, smoothing);
}

Temporary caption_losses(const Model& model, const ImageVectors& image_vectors,
                         const PackedCaptions& captions) {
  nn::Device& device = model.captioner->device();
  nn::StagingBuffer staging(device);
  LossTensors tensors;
  add_captions(staging, tensors, captions, 0);
  staging.send();
  nn::Tape tape(device);
  return caption_losses(tape, model, image_vectors, tensors);
}

}  // namespace limn
