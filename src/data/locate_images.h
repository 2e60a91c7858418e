#pragma once

#include <vector>

#include "limn/data/prepare.h"
#include "skip_list.h"

namespace limn {

/// The current folder, unless the images are with their captions and not there.
Path default_images_root(std::span<const CaptionedImage> images, const PrepareSettings& settings);

/// Makes each `file_path` lead from the root to its file, and drops the images that have none.
/// Throws if that is all of them. Where another root would do better, it says which.
void locate_images(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                   SkipList& skipped);

}  // namespace limn
