#pragma once

#include <vector>

#include "limn/data/prepare.h"
#include "skip_list.h"

namespace limn {

/// Makes each `file_path` lead from the root to its file, and drops the images that have none, with
/// the cause. Throws if that is all of them.
void locate_images(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                   SkipList& skipped);

}  // namespace limn
