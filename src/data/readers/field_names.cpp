#include "field_names.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <unordered_map>

#include "limn/image/image.h"
#include "text_input.h"

namespace limn {
namespace {

using enum Meaning;

FieldName look_up(std::string_view name) {
  static const auto known = [] {
    std::unordered_map<std::string_view, FieldName> all;
    const auto add = [&](Meaning meaning, std::initializer_list<std::string_view> names) {
      for (const std::string_view each : names) all[each] = {meaning, static_cast<int>(all.size())};
    };
    add(kImage,
        {"filepath", "filename", "imagepath", "imgpath", "imagefile", "imagefilename", "imagename",
         "imgname", "file", "path", "image", "img", "photo", "picture", "images", "filenames"});
    add(kId, {"cocoid", "imageid", "imgid", "photoid", "id"});
    add(kSplit, {"split", "subset", "partition", "set"});
    add(kFlag, {"isrejected", "isprecanned"});
    add(kPrompt,
        {"prompt", "prompts", "question", "instruction", "query", "prefix", "input", "problem"});
    add(kRemark, {"comment", "comments", "label", "tokens", "target"});
    add(kPrediction, {"pred", "preds", "hyp", "hypothesis", "candidate", "modeloutput"});
    add(kText, {"text", "sentence", "description", "descriptions", "alttext", "report"});
    add(kAnswer, {"answer", "answers", "response", "output", "completion", "suffix", "assistant",
                  "solution", "annotationsresultvalue"});
    add(kCaption,
        {"caption", "captions", "sentences", "imagecaption", "captiontext", "raw", "txt"});
    return all;
  }();
  const auto found = known.find(bare_name(name));
  return found == known.end() ? FieldName() : found->second;
}

}  // namespace

std::string bare_name(std::string_view name) {
  std::string bare = ascii_lower_case(trim(name));
  std::erase_if(bare, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  bare.erase(bare.find_last_not_of("0123456789") + 1);
  return bare;
}

FieldName meaning_of(std::string_view name) {
  if (const FieldName whole = look_up(name); whole.meaning != kOther) return whole;
  if (const size_t dot = name.rfind('.'); dot != std::string_view::npos) {
    // A nested field is classified by its last key, unless that key is generic, as in "answer.text"
    // and "mask.path".
    const std::string_view key = name.substr(dot + 1);
    const FieldName last = key == "user" ? FieldName{kPrompt} : meaning_of(key);
    if (last.meaning == kText || (last.meaning == kImage && !key.starts_with("im"))) {
      const FieldName outer = meaning_of(name.substr(0, dot));
      if (last.meaning == kImage) return outer.meaning == kImage ? outer : FieldName();
      if (outer.meaning == kPrompt || outer.meaning > kText) return outer;
    }
    return last.meaning == kId || last.meaning == kSplit ? FieldName() : last;
  }
  const std::string bare = bare_name(name);
  const auto has = [&](const char* word) { return bare.find(word) != std::string_view::npos; };
  if (bare.ends_with("id")) return {};
  if (has("predict") || has("generated") || name.starts_with("pred_")) return {kPrediction};
  if (has("caption") || has("answer") || bare.starts_with("references")) return {kCompound};
  return has("prompt") || has("question") ? FieldName{kPrompt, kCompoundRank} : FieldName();
}

bool is_missing(std::string_view text) {
  constexpr std::array kMarks{"",      "NA",    "N/A",     "n/a",     "#N/A",    "<NA>",   "nan",
                              "NaN",   "None",  "null",    "NULL",    "\\N",     "#NAME?", "#NULL!",
                              "#NUM!", "#REF!", "#VALUE!", "#DIV/0!", "#ERROR!", "#SPILL!"};
  return text.size() < 8 && std::ranges::count(kMarks, text) > 0;
}

bool has_letters(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c >= 0x80 || std::isalpha(c); });
}

bool is_wordy(std::string_view text) {
  return has_letters(text) && 2 * std::ranges::count_if(text, [](char c) {
                                return c >= '0' && c <= '9';
                              }) < std::ssize(text);
}

bool is_question(std::string_view text) { return text.ends_with('?') || text.ends_with("？"); }

bool is_sentence(std::string_view text) {
  // The scripts without spaces take three bytes a character.
  const int64_t wide = std::ranges::count_if(text, [](unsigned char c) { return c >= 0xE0; });
  int words = 0;
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(' ', start), text.size());
    words += has_letters(text.substr(start, end - start)) ? 1 : 0;
  }
  return (words >= 3 || wide >= 5) && !is_image_name(text);
}

std::string_view without_caption_number(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  if (mark == std::string_view::npos || mark == 0 || name[mark] != '#' || mark + 1 == name.size())
    return name;
  const size_t language = name.find_last_not_of("abcdefghijklmnopqrstuvwxyz-_", mark - 1);
  return name.substr(0,
                     language != std::string_view::npos && name[language] == '#' ? language : mark);
}

bool is_image_name(std::string_view text) {
  if (text.find_first_of("\t|\n") != std::string_view::npos) return false;
  const std::string_view name = without_caption_number(text);
  return has_image_ending(name) || (name != text && name.find(' ') == std::string_view::npos);
}

bool is_url(std::string_view name) {
  const size_t end = name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789");
  return end != std::string_view::npos && end > 1 && name.substr(end).starts_with("://");
}

ImageId to_id(std::string_view text) {
  const std::string_view digits = text.substr(0, text.size() - (text.ends_with(".0") ? 2 : 0));
  int64_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return std::to_string(number) == digits ? ImageId(number) : ImageId(std::string(text));
}

}  // namespace limn
