#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>

#include "caption_layouts.h"
#include "field_names.h"
#include "json_input.h"
#include "limn/core/error.h"
#include "limn/core/log.h"
#include "limn/formats/image.h"

namespace limn {
namespace {

using nlohmann::json;
using Images = std::vector<CaptionedImage>;

void locate_problems(Images& images, const Path& file) {
  for (size_t index = 0; index < images.size(); ++index) {
    CaptionedImage& image = images[index];
    check_captions(image);
    if (image.problem.empty()) continue;
    image.problem = fmt::format("record {} of {} {}", index + 1, file.string(), image.problem);
  }
}

/// `entry` is a text, a list of words, or an object that holds either: COCO's annotation or
/// Karpathy's sentence.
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

void add_captions(CaptionedImage& image, const json& entries) {
  if (!entries.is_array()) return add_caption(image, entries);
  for (const json& entry : entries) add_caption(image, entry);
}

/// A record's members that have a field's best name.
class Members {
 public:
  explicit Members(const json& record) {
    for (const auto& member : record.items()) {
      const FieldName name = recognize_field(member.key());
      if (member.value().is_null() || member.key() == "filepath") continue;
      by_field_[name.field][name.rank].push_back(&member.value());
    }
  }

  std::vector<const json*> all(Field field) const {
    const auto found = by_field_.find(field);
    return found == by_field_.end() ? std::vector<const json*>() : found->second.begin()->second;
  }
  const json* first(Field field) const {
    return by_field_.contains(field) ? all(field)[0] : nullptr;
  }

 private:
  std::map<Field, std::map<int, std::vector<const json*>>> by_field_;
};

std::string text_of(const json* value, const char* name, CaptionedImage& image) {
  if (value && value->is_string()) return value->get<std::string>();
  if (value) blame(image, fmt::format("has a {} that is not text", name));
  return {};
}

/// The layouts use different keys for the same things, so one reader serves them all.
CaptionedImage read_record(const json& record) {
  if (!record.is_object()) return {.problem = "is not an object"};
  const Members members(record);
  CaptionedImage image;
  // Karpathy's filepath is the folder of his filename.
  const Path folder = text_of(find_member(record, {"filepath"}), "filepath", image);
  const std::string name = text_of(members.first(Field::kFile), "file_path", image);
  image.file_path = (name.empty() ? folder : folder / name).string();

  // Where there are both, NeuralTalk2 and COCO mean the image by "id".
  const json* id = find_member(record, {"cocoid", "id"});
  if (!id || (image.file_path.empty() && record.contains("image_id")))
    id = members.first(Field::kId);
  if (id) {
    image.id = as_image_id(*id);
    if (!image.id) blame(image, "has an id that is neither a whole number nor text");
  }
  if (image.file_path.empty() && !image.id) blame(image, "has no file_path");

  const json* split = members.first(Field::kSplit);
  if (record.contains("split") ||
      (split && split->is_string() && parse_split(split->get<std::string>()))) {
    set_split(image, text_of(split, "split", image));
  }
  for (const json* captions : members.all(Field::kCaption)) add_captions(image, *captions);
  return image;
}

/// Whether a list has a record for each caption, and not for each image.
bool has_a_caption_a_row(const json& records) {
  return std::ranges::none_of(records, [](const json& record) {
    const json* captions = record.is_object() ? Members(record).first(Field::kCaption) : nullptr;
    return captions && captions->is_array();
  });
}

Images read_records(const json& records) {
  Images images;
  images.reserve(records.size());
  for (const json& record : records) images.push_back(read_record(record));
  return images;
}

/// captions_val2017.json describes the pictures in val2017.
std::string coco_folder(const Path& file) {
  constexpr std::string_view kPrefix = "captions_";
  const std::string stem = file.stem().string();
  const size_t prefix = stem.find(kPrefix);
  if (prefix == std::string::npos) return {};
  const std::string rest = stem.substr(prefix + kPrefix.size());
  return rest.substr(0, rest.find('_'));
}

/// Without `records`, the annotations' ids alone make the images, which is enough for scoring.
Images read_coco(const json* records, const json& annotations, const Path& file) {
  Images images = records ? read_records(*records) : Images();
  const std::string folder = coco_folder(file);
  std::unordered_map<std::string, size_t> position_of;
  for (size_t index = 0; index < images.size(); ++index) {
    CaptionedImage& image = images[index];
    image.folder_hint = folder;
    if (!image.id) {
      blame(image, "has no id");
    } else if (!position_of.emplace(to_string(*image.id), index).second) {
      blame(image, fmt::format("repeats the id {}", to_string(*image.id)));
    }
  }

  int64_t strays = 0;
  for (const json& annotation : annotations) {
    const json* value = find_member(annotation, {"image_id"});
    const std::optional<ImageId> id = value ? as_image_id(*value) : std::nullopt;
    if (id && !records && position_of.emplace(to_string(*id), images.size()).second) {
      images.push_back({.id = id});
    }
    const auto owner = id ? position_of.find(to_string(*id)) : position_of.end();
    if (owner == position_of.end()) {
      ++strays;
    } else {
      add_caption(images[owner->second], annotation);
    }
  }
  if (strays > 0) {
    log_warning(fmt::format("{}: left out {} of {} annotations, whose image_id is no image's id",
                            file.string(), strays, annotations.size()));
  }
  return images;
}

Images read_captions_by_id(const json& object) {
  Images images;
  for (const auto& member : object.items()) {
    CaptionedImage image{.id = member.key()};
    if (Path(member.key()).has_extension()) image.file_path = member.key();
    add_captions(image, member.value());
    images.push_back(std::move(image));
  }
  return images;
}

const json* find_list(const json& root, const char* key, const Path& file) {
  const json* list = find_member(root, {key});
  if (list && !list->is_array()) {
    throw Error(fmt::format("\"{}\" in {} should be a list; found {}", key, file.string(),
                            list->type_name()));
  }
  return list;
}

Images read_any_layout(const json& root, const Path& file) {
  if (root.is_array()) return read_records(root);
  const json* records = find_list(root, "images", file);
  const json* annotations = find_list(root, "annotations", file);
  if (annotations) return read_coco(records, *annotations, file);
  if (records) return read_records(*records);
  const auto holds_captions = [](const auto& member) {
    return member.value().is_array() ||
           (member.value().is_string() && has_image_ending(member.key()));
  };
  const auto members = root.items();
  if (std::none_of(members.begin(), members.end(), holds_captions)) {
    throw Error(fmt::format(
        "{} has no \"images\" or \"annotations\", and does not map ids to lists of captions",
        file.string()));
  }
  return read_captions_by_id(root);
}

}  // namespace

CaptionSet parse_json_captions(std::string_view text, const Path& file) {
  json root = parse_json(text, file);
  // JSON Lines of one line.
  if (root.is_object() && !root.contains("images") && Members(root).first(Field::kCaption)) {
    root = json::array({std::move(root)});
  }
  CaptionSet set{read_any_layout(root, file)};
  if (root.contains("ix_to_word") &&
      std::ranges::all_of(set.images, [](const auto& image) { return image.captions.empty(); })) {
    throw Error(fmt::format(
        "{} is a prepared file that keeps no raw captions; give the file that it was prepared from",
        file.string()));
  }
  locate_problems(set.images, file);
  if (root.is_array() && has_a_caption_a_row(root)) join_rows(set.images);
  const json* tokenizer = find_member(root, {"tokenizer"});
  if (tokenizer && tokenizer->is_string()) set.tokenizer = *tokenizer;
  return set;
}

}  // namespace limn
