#include "limn/models/captioner.h"

#include <algorithm>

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
                  {.inputs = encoder_->feature_size(),
                   .outputs = architecture.decoder.input_encoding_size,
                   .activation = nn::Activation::kRelu}),
      decoder_(make_lstm_decoder(architecture.decoder, dropout, decoder_group_)) {
  for (nn::ParameterGroup* group : groups()) group->allocate();
}

nn::Value Captioner::features(nn::Tape& tape, const ImageTensors& images) {
  projection_group_.bring_in();
  decoder_group_.bring_in();
  if (images.features) {
    return nn::gather_rows(tape, nn::Value(images.features), images.feature_rows);
  }
  encoder_group_.bring_in();
  const Preprocessing& preprocessing = architecture_.preprocessing;
  const int64_t crop = preprocessing.crop_size;
  const nn::Value input(
      device().activation({images.pixels.shape[0], crop, crop, device().info().image_channels}));
  ops::PrepareImages prepare{
      .pixels = images.pixels, .corners = images.corners, .out = input.tensor()};
  std::ranges::copy(preprocessing.mean, prepare.mean.begin());
  std::ranges::copy(preprocessing.deviation, prepare.deviation.begin());
  device().run(prepare);
  return encoder_->forward(tape, input, images.ids);
}

nn::Value Captioner::project(nn::Tape& tape, const nn::Value& features,
                             const Tensor& image_ids) const {
  return projection_(tape, nn::dropout(tape, features, dropout_.encoder, kAfterEncoder, image_ids));
}

void Captioner::set_encoder_aside() {
  encoder_group_.set_aside();
  device().arena().trim();
  device().backend().trim();
}

int64_t Captioner::cnn_parameter_count() const {
  return encoder_group_.parameter_count() + projection_group_.parameter_count();
}

}  // namespace limn
