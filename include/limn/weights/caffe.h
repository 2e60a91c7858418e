// Caffe's .caffemodel, a NetParameter in protocol buffers, in all three of its layer formats.
#pragma once

#include <string>
#include <vector>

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

}  // namespace limn
