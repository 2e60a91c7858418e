#pragma once

#include <vector>

#include "limn/data/prepare.h"
#include "skip_list.h"

namespace limn {

/// Gives each image its split, drops those that belong to none, and puts the rest in the order in
/// which they will be stored. `images` must still hold the bad records.
void assign_splits(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                   SkipList& skipped);

/// Carries out `SplitRule::needs_val`.
void ensure_val_split(std::vector<CaptionedImage>& images);

}  // namespace limn
