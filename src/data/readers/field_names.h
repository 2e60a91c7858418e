// What a field's name and values say about what it holds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "limn/data/caption_file.h"

namespace limn {

/// What a field's name suggests that it holds. The values from kRemark on suggest a caption, each
/// more strongly than the one before.
enum class Meaning : uint8_t {
  kOther,
  kImage,
  kId,
  kSplit,
  kFlag,  ///< Marks a caption as unfit.
  kPrompt,
  kRemark,      ///< "comment", "label"
  kPrediction,  ///< "generated_text"
  kCompound,    ///< "caption_en", "caption_source"
  kText,        ///< "text", "description"
  kAnswer,      ///< "response"
  kCaption,
};

struct FieldName {
  Meaning meaning = Meaning::kOther;
  int rank = 0;  ///< Of several names for an image or an id, the lowest is the best.
};
/// The rank of a name such as "user_prompt", which only contains a known one.
constexpr int kCompoundRank = 99;

FieldName meaning_of(std::string_view name);
/// Normalises a field's name to lower case, without spaces, ASCII punctuation or a final number.
/// "Caption #2" becomes "caption".
std::string bare_name(std::string_view name);

/// Whether the text is what a spreadsheet, R or Python writes for a missing value.
bool is_missing(std::string_view text);
bool has_letters(std::string_view text);
/// Whether the text has letters and, unlike a date or a code, is not mostly digits.
bool is_wordy(std::string_view text);
bool is_question(std::string_view text);
/// Whether the text has three words or more, or a like length in a script without spaces. Few names
/// and dates do.
bool is_sentence(std::string_view text);
/// Whether the text looks like "dog.jpg", or like Flickr's "dog#3".
bool is_image_name(std::string_view text);
/// "dog.jpg#3" and "dog.jpg#en#3" give "dog.jpg". Other names stay as they are.
std::string_view without_caption_number(std::string_view name);
/// Converts a cell to an id. A spreadsheet may write the number 42 as 42.0, whereas 007 stays a
/// string.
ImageId to_id(std::string_view text);

}  // namespace limn
