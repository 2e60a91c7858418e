#pragma once

#include <map>
#include <string>
#include <vector>

#include "limn/data/prepare.h"
#include "limn/formats/hdf5.h"

namespace limn {

/// Decodes the images on all threads and streams them to the file in order. One that fails gets a
/// `problem`. Warns of a picture that is in two splits. Returns how many had each conversion.
std::map<std::string, int64_t> store_pixels(Hdf5Writer& writer, std::vector<CaptionedImage>& images,
                                            const PrepareSettings& settings, Progress& progress);

}  // namespace limn
