// What importing NeuralTalk2's files needs to know of VGG.
#pragma once

#include <string>
#include <vector>

#include "limn/models/encoder.h"

namespace limn {

/// The names' prefixes for a VGG with this many layers of weights, fc6 and fc7 included, in order.
/// Empty if there is no such VGG.
std::vector<std::string> vgg_layer_prefixes(size_t layers);
/// The smallest crop that fits its fc6.
int vgg_crop_size(const EncoderSpec& spec);

}  // namespace limn
