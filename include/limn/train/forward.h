// From a batch on the host to losses on the device: what training and evaluation share.
#pragma once

#include <span>
#include <vector>

#include "limn/data/batch.h"
#include "limn/models/caption_packing.h"
#include "limn/nn/staging_buffer.h"
#include "limn/train/model.h"

namespace limn {

/// `count` of the batch's images, from `first` on. `cache` is what its `cache_rows` point into,
/// and `first_id` counts the images of earlier ranks.
void add_images(nn::StagingBuffer& staging, ImageTensors& tensors, const ImageBatch& batch,
                int64_t first, int64_t count, const Tensor& cache = {}, int64_t first_id = 0);
ImageTensors upload_images(nn::Device& device, const ImageBatch& batch);

/// The captions of `count` images from `first` on, with their images counted from `first`.
std::vector<BatchCaption> captions_of(const Batch& batch, int64_t first, int64_t count);

struct LossTensors {
  CaptionTensors captions;
  Temporary targets;
  Temporary weights;
};

/// In training, each token counts `token_weight` times its caption's weight.
void add_captions(nn::StagingBuffer& staging, LossTensors& tensors, const PackedCaptions& captions,
                  float token_weight);

/// Runs the decoder on `image_vectors`. Returns the losses of the output rows; padding has 0.
Temporary caption_losses(nn::Tape& tape, const Model& model, const ImageVectors& image_vectors,
                         const LossTensors& tensors, float smoothing = 0);
/// The same without training, from the host's captions.
Temporary caption_losses(const Model& model, const ImageVectors& image_vectors,
                         const PackedCaptions& captions);

}  // namespace limn
