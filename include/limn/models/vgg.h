// VGG-16 and VGG-19 through fc7 (Simonyan and Zisserman, 2015).
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "limn/models/encoder.h"

namespace limn {

/// By torchvision's names or timm's. Throws if the weights are a VGG's but do not fit together.
std::optional<EncoderSpec> recognize_vgg(const TensorShapes& file);

/// The names' prefixes for a VGG with this many layers of weights, fc6 and fc7 included, in order.
/// Empty if there is no such VGG.
std::vector<std::string> vgg_layer_prefixes(size_t layers);
/// The smallest crop that fits its fc6.
int vgg_crop_size(const EncoderSpec& spec);

/// VGG-16 with its channels and fc sizes scaled by `width`, to be learnt from scratch.
EncoderSpec scaled_vgg16(double width, int crop_size);

std::unique_ptr<Encoder> make_vgg(const EncoderSpec& spec, const Encoder::Options& options,
                                  nn::ParameterGroup& group);

}  // namespace limn
