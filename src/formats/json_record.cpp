#include "json_record.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <limits>
#include <map>
#include <span>
#include <utility>

#include "caption_layouts.h"
#include "limn/formats/image.h"

namespace limn {
namespace {

using nlohmann::json;

/// A caption that is null still counts, or a lesser name such as "comment" would take its place.
std::vector<const json*> members_for(const json& record, Field field) {
  if (!record.is_object()) return {};
  // By the key's length, so that caption2 comes before caption10.
  std::multimap<size_t, const json*> members;
  int best = std::numeric_limits<int>::max();
  for (const auto& member : record.items()) {
    const FieldName name = recognize_field(member.key());
    if (name.field != field || name.rank > best) continue;
    if (member.value().is_null() && field != Field::kCaption) continue;
    if (name.rank < std::exchange(best, name.rank)) members.clear();
    members.emplace(member.key().size(), &member.value());
  }
  std::vector<const json*> values;
  values.reserve(members.size());
  for (const auto& member : members) values.push_back(member.second);
  return values;
}

void add_caption(CaptionedImage& image, const json& entry) {
  const json* text =
      entry.is_object() ? find_member(entry, {"caption", "raw", "text", "tokens"}) : &entry;
  if (text && text->is_string()) {
    image.captions.push_back(text->get<std::string>());
  } else if (text && !entry.contains("caption") && is_list_of_texts(*text)) {
    image.captions.push_back(fmt::to_string(fmt::join(text->get<std::vector<std::string>>(), " ")));
  } else {
    blame(image, "has a caption that is not text");
  }
}

std::string text_of(const json* value, const char* name, CaptionedImage& image) {
  if (value && value->is_string()) return value->get<std::string>();
  if (value) blame(image, fmt::format("has a {} that is not text", name));
  return {};
}

bool is_image_name(const json* value) {
  if (!value || !value->is_string()) return false;
  const auto& text = value->get_ref<const std::string&>();
  return has_image_ending(text) && text.find("://") == std::string::npos;
}

/// As in a table, a value that ends as images' names do outweighs any key.
std::string path_in(const json& record, CaptionedImage& image) {
  const json* named = find_field(record, Field::kFile);
  const json* file = is_image_name(named) ? named : nullptr;
  Path folder;
  for (const auto& member : record.items()) {
    const json& value = member.value();
    const Field field = recognize_field(member.key()).field;
    if (!is_image_name(&value)) {
      if (value.is_string() && names_a_folder(member.key())) folder = value.get<std::string>();
    } else if (field != Field::kCaption && (!file || (file != named && field != Field::kOther))) {
      file = &value;
    }
  }
  if (!file && !folder.empty()) file = find_member(record, {"filename", "file_name"});
  return tidy_path(file ? folder / text_of(file, "file_path", image)
                        : Path(text_of(named, "file_path", image)));
}

}  // namespace

const json* find_field(const json& record, Field field) {
  const std::vector<const json*> members = members_for(record, field);
  return members.empty() ? nullptr : members.front();
}

void add_captions(CaptionedImage& image, const json& entries) {
  for (const json& entry : entries.is_array() ? std::span(entries.get_ref<const json::array_t&>())
                                              : std::span(&entries, 1)) {
    if (!entry.is_null()) add_caption(image, entry);
  }
}

CaptionedImage read_record(const json& record) {
  if (!record.is_object()) return {.problem = "is not an object"};
  CaptionedImage image;
  image.file_path = path_in(record, image);

  // Beside image_id, "id" numbers the rows, except in NeuralTalk2's records of whole images.
  const json* id = record.contains("captions") ? find_member(record, {"cocoid", "id"}) : nullptr;
  if (!id) id = find_field(record, Field::kId);
  if (id) {
    image.id = as_image_id(*id);
    if (!image.id) blame(image, "has an id that is neither a whole number nor text");
  }
  if (image.file_path.empty() && !image.id) blame(image, "has no file_path");

  const json* split = find_field(record, Field::kSplit);
  if (record.contains("split") ||
      (split && split->is_string() && parse_split(split->get<std::string>()))) {
    set_split(image, text_of(split, "split", image));
  }
  for (const json* captions : members_for(record, Field::kCaption)) add_captions(image, *captions);
  return image;
}

}  // namespace limn
