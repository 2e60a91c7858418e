// One image's record. The layouts use different keys for the same things, so one reader serves them
// all.
#pragma once

#include "field_names.h"
#include "json_input.h"

namespace limn {

CaptionedImage read_record(const nlohmann::json& record);

/// `entries` is one caption or a list. Each is a text, a list of words, or an object that holds
/// either: COCO's annotation or Karpathy's sentence. A null is none.
void add_captions(CaptionedImage& image, const nlohmann::json& entries);

/// The member that has the field's best name, or null.
const nlohmann::json* find_field(const nlohmann::json& record, Field field);

}  // namespace limn
