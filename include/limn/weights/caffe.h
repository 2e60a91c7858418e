// Caffe's .caffemodel, a NetParameter in protocol buffers, in all three of its layer formats.
#pragma once

#include <string>
#include <vector>

#include <array>
#include "limn/weights/tensor_file.h"

namespace limn {

struct CaffeLayer {
  std::string name;
  /// The blobs have their declared shapes, which the older formats pad to four dimensions with
  /// leading 1s.
  std::vector<StoredArray> blobs;
};

/// The layers that have weights, in order.
std::vector<CaffeLayer> read_caffe_layers(const File& file);

/// Caffe's VGG, and every model that NeuralTalk2 made from it, subtract these RGB means from the
/// pixels and do not scale them.
inline constexpr std::array kCaffeMean{123.68, 116.779, 103.939};
inline constexpr std::array kCaffeDeviation{1.0, 1.0, 1.0};

/// Lists a Caffe VGG's tensors under torchvision's names, reordered for RGB input.
TensorFile import_caffe_vgg(const Path& path);

}  // namespace limn
