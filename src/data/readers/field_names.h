// What a field's name and values say about what it holds.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "limn/data/caption_file.h"

namespace limn {

/// From kRemark on, these are names for captions, each surer than the one before.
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
/// In lower case, without spaces, ASCII punctuation or a final number: "Caption #2" is "caption".
std::string bare_name(std::string_view name);

/// What spreadsheets, R and Python write for no value.
bool is_missing(std::string_view text);
bool has_letters(std::string_view text);
/// Has letters, and is not mostly digits, as dates and codes are.
bool is_wordy(std::string_view text);
bool is_question(std::string_view text);
/// Three words or more, or their like in a script without spaces. Few names and dates are.
bool is_sentence(std::string_view text);
/// "dog.jpg", or Flickr's "dog#3".
bool is_image_name(std::string_view text);
/// "dog.jpg#3" and "dog.jpg#en#3" give "dog.jpg". Other names stay as they are.
std::string_view without_caption_number(std::string_view name);
/// A spreadsheet may write the number 42 as 42.0, while 007 is a name.
ImageId to_id(std::string_view text);

}  // namespace limn
