#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "caption_layouts.h"
#include "json_record.h"
#include "json_rows.h"
#include "limn/core/error.h"
#include "limn/core/log.h"

namespace limn {
namespace {

using nlohmann::json;
using Images = std::vector<CaptionedImage>;

/// Whether a list has a record for each caption, and not for each image.
bool has_a_caption_a_row(const json& records) {
  return std::ranges::none_of(records, [](const json& record) {
    const json* captions = find_field(record, Field::kCaption);
    return captions && captions->is_array();
  });
}

/// A row without a caption costs its image nothing.
void locate_problems(CaptionSet& set, const Path& file) {
  Images kept;
  int64_t number = 0;
  for (CaptionedImage& image : set.images) {
    const bool is_stray = set.in_rows && image.captions.empty() && image.problem.empty();
    check_captions(image);
    ++number;
    if (!image.problem.empty())
      image.problem = fmt::format("record {} of {} {}", number, file.string(), image.problem);
    if (is_stray) {
      set.strays.push_back(
          {image.file_path.empty() ? file.string() : image.file_path, image.problem});
    } else {
      kept.push_back(std::move(image));
    }
  }
  set.images = std::move(kept);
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
      add_captions(images[owner->second], annotation);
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
    if (Path(member.key()).has_extension()) image.file_path = tidy_path(member.key());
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
  if (!root.is_object())
    throw Error(fmt::format("{} is neither a list nor an object", file.string()));
  const json* records = find_list(root, "images", file);
  const json* annotations = find_list(root, "annotations", file);
  if (annotations) return read_coco(records, *annotations, file);
  if (records) return read_records(*records);
  const auto holds_captions = [](const json& value) {
    return value.is_array() || value.is_string();
  };
  if (std::none_of(root.begin(), root.end(), holds_captions)) {
    throw Error(fmt::format(
        "{} has no \"images\" or \"annotations\", and does not map ids to lists of captions",
        file.string()));
  }
  return read_captions_by_id(root);
}

}  // namespace

CaptionSet parse_json_captions(std::string_view text, const Path& file) {
  CaptionSet set;
  json root = parse_json(text, file, &set.strays);
  unwrap_records(root);
  set.images = read_any_layout(root, file);
  const json* list = root.is_array() ? &root : find_member(root, {"images"});
  set.in_rows = list && !root.contains("annotations") && has_a_caption_a_row(*list);
  if (root.contains("ix_to_word") &&
      std::ranges::all_of(set.images, [](const auto& image) { return image.captions.empty(); })) {
    throw Error(fmt::format(
        "{} is a prepared file that keeps no raw captions; give the file that it was prepared from",
        file.string()));
  }
  locate_problems(set, file);
  const json* tokenizer = find_member(root, {"tokenizer"});
  if (tokenizer && tokenizer->is_string()) set.tokenizer = *tokenizer;
  return set;
}

}  // namespace limn
