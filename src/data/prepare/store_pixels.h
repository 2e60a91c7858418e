#pragma once

#include <map>
#include <string>
#include <vector>

#include "limn/data/hdf5.h"
#include "limn/data/prepare.h"
#include "limn/image/image_fingerprint.h"

namespace limn {

struct StoredPixels {
  std::vector<ImageFingerprint> fingerprints;  ///< One for each stored image.
  std::map<std::string, int64_t> conversions;  ///< How many images needed each conversion.
};

/// Decodes the images on all threads and streams them to the file in order. One that fails gets a
/// `problem`.
StoredPixels store_pixels(Hdf5Writer& writer, std::vector<CaptionedImage>& images,
                          const PrepareSettings& settings, Progress& progress);

}  // namespace limn
