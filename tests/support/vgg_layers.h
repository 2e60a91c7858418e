#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace limn::test {

/// The side, inputs and outputs of each different convolution of VGG-16. A GPU pads the image's
/// channels.
inline std::vector<std::array<int64_t, 3>> vgg_layers(int64_t image_channels) {
  return {{224, image_channels, 64},
          {224, 64, 64},
          {112, 64, 128},
          {112, 128, 128},
          {56, 128, 256},
          {56, 256, 256},
          {28, 256, 512},
          {28, 512, 512},
          {14, 512, 512}};
}

}  // namespace limn::test
