#pragma once

#include <string>

#include "limn/data/caption_file.h"
#include "limn/decoding/attention_maps.h"

namespace limn {

struct Prediction {
  ImageId image_id;
  std::string caption;
  AttentionMaps attention;  ///< A checkpoint does not keep these.
};

}  // namespace limn
