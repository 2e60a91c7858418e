#pragma once

#include <vector>

#include "limn/data/prepare.h"
#include "skip_list.h"

namespace limn {

/// Makes each `file_path` relative to the root. An image whose file is not found is dropped and
/// reported with the cause. Throws if no image is left.
void locate_images(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                   SkipList& skipped);

}  // namespace limn
