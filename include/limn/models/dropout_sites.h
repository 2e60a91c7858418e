#pragma once

#include <cstdint>

namespace limn {

/// Each use of dropout in a captioner has a site of its own, so that their masks are independent.
enum DropoutSite : uint32_t {
  kInsideEncoder = 1,
  kAfterEncoder,
  kAfterDecoder,
  kAfterEmbedding,
  kBetweenLayers  ///< A decoder may use this and all that follow.
};

}  // namespace limn
