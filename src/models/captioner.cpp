#include "limn/models/captioner.h"

#include <algorithm>

#include "limn/nn/shaping.h"

namespace limn {

Captioner::Captioner(nn::Device& device, const Architecture& architecture, DropoutRates dropout)
    : architecture_(architecture),
      dropout_(dropout),
      encoder_group_(device, "encoder"),
      projection_group_(device, "projection"),
      decoder_group_(device, "decoder"),
      encoder_(make_encoder(
          architecture.encoder,
          {.crop_size = architecture.preprocessing.crop_size, .dropout = dropout.encoder},
          encoder_group_)),
      projection_(projection_group_, "",
                  {.inputs = vector_size(),
                   .outputs = architecture.decoder.input_encoding_size,
                   .activation = nn::Activation::kRelu}),
      decoder_(make_decoder(architecture.decoder, dropout, decoder_group_)) {
  if (grid_side() > 0) {
    grid_projection_.emplace(
        projection_group_, "grid.",
        nn::Linear::Options{encoder_->sizes().grid_channels,
                            architecture.decoder.input_encoding_size, nn::Activation::kRelu});
  }
  for (nn::ParameterGroup* group : groups()) group->allocate();
}

nn::Value Captioner::features(nn::Tape& tape, const ImageTensors& images) {
  projection_group_.materialize();
  decoder_group_.materialize();
  if (images.features) {
    return nn::gather_rows(tape, nn::Value(images.features), images.feature_rows);
  }
  encoder_group_.materialize();
  const Preprocessing& preprocessing = architecture_.preprocessing;
  const int64_t crop = preprocessing.crop_size;
  const nn::Value input(
      device().activation({images.pixels.shape[0], crop, crop, device().info().image_channels}));
  ops::PrepareImages prepare{
      .pixels = images.pixels, .corners = images.corners, .out = input.tensor()};
  std::ranges::copy(preprocessing.mean, prepare.mean.begin());
  std::ranges::copy(preprocessing.deviation, prepare.deviation.begin());
  device().run(prepare);
  const Encoder::Features found = encoder_->forward(tape, input, images.ids);
  if (!grid_projection_) return found.vector;
  return nn::concat_columns(tape, {found.vector, nn::average_pool(tape, found.grid, grid_side())});
}

ImageVectors Captioner::project(nn::Tape& tape, const nn::Value& features,
                                const Tensor& image_ids) const {
  const nn::Value kept = nn::dropout(tape, features, dropout_.encoder, kAfterEncoder, image_ids);
  const nn::Value vector = projection_(tape, nn::slice_columns(tape, kept, 0, vector_size()));
  if (!grid_projection_) return {vector};
  const nn::Value grid = nn::slice_columns(tape, kept, vector_size(), grid_elements());
  return {vector, (*grid_projection_)(tape, grid), grid_side() * grid_side()};
}

ImageVectors Captioner::encode(const ImageTensors& images) {
  nn::Tape tape(device());
  return project(tape, features(tape, images), images.ids);
}

void Captioner::evict_encoder() {
  encoder_group_.evict();
  device().arena().trim();
  device().backend().trim();
}

int64_t Captioner::cnn_parameter_count() const {
  return encoder_group_.parameter_count() + projection_group_.parameter_count();
}

}  // namespace limn
