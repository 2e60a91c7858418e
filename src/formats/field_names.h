// What people call the columns of a table, and the keys of a JSON record.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace limn {

enum class Field : uint8_t { kOther, kFile, kId, kCaption, kSplit };

struct FieldName {
  Field field = Field::kOther;
  /// Of several names for one field, the lowest wins. Numbered captions share a rank.
  int rank = 0;
};

FieldName recognize_field(std::string_view name);

/// Karpathy's filepath does, beside his filename.
bool names_a_folder(std::string_view name);

/// In lower case, without spaces, ASCII punctuation or a final number: "Caption #2" is "caption".
std::string bare_name(std::string_view name);

}  // namespace limn
