// Finds the records in a JSON file.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>

#include "field_names.h"
#include "limn/core/limits.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "rows.h"
#include "text_input.h"

namespace limn {
namespace {

using nlohmann::json;

json parse(std::string_view text, const std::string& source,
           const json::parser_callback_t& callback = nullptr) {
  const size_t keys = require_shallow_json(text, source);
  try {
    json value = json::parse(text, callback);
    if (!value.is_object() || value.size() == keys) return value;
    throw Error(source +
                " has a key twice, which would lose one of its values; put them in a list");
  } catch (const json::exception& error) {
    // The JSON library's message starts with a code in brackets and ends with the text that it last
    // read, which may be very long. Both are cut off.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    throw Error(fmt::format("{} is not valid JSON: {}", source,
                            reason.substr(0, reason.find("; last read"))));
  }
}

void add_record(Rows& rows, json record, int64_t number = 0) {
  throw_if_interrupted();
  rows.start_row(number > 0 ? number : std::ssize(rows.rows) + 1);
  // Alpaca's layout has the prompt in two parts.
  if (record.contains("instruction") && record["instruction"].is_string() &&
      record.contains("input") && record["input"].is_string() &&
      !is_image_name(record["input"].get<std::string>())) {
    record["instruction"] = fmt::format("{}\n{}", record["instruction"].get<std::string>(),
                                        record["input"].get<std::string>());
    record.erase("input");
  }
  if (record.is_structured()) return add_json(rows, "", record);
  rows.mark_bad("is not an object");
}

void read_lines(std::string_view text, Rows& rows) {
  rows.unit = "line";
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    json record;
    try {
      if (line.empty()) continue;
      record = parse(line, fmt::format("line {} of {}", number, rows.source.string()));
    } catch (const Error& error) {
      rows.strays.push_back({rows.source, error.what()});
      continue;
    }
    add_record(rows, std::move(record), number);
  }
}

/// 42, 42.0 and "42" are one id.
std::string id_in(const json& record, const char* key) {
  if (!record.contains(key)) return "";
  return record[key].is_string() ? record[key].get<std::string>()
                                 : to_string(to_id(record[key].dump()));
}

/// COCO keeps images and captions in two lists. A row is an image with its annotations.
void read_coco(const json& images, json& annotations, Rows& rows) {
  std::unordered_map<std::string, json> by_image;
  for (json& annotation : annotations)
    by_image[id_in(annotation, "image_id")].push_back(std::move(annotation));
  std::unordered_map<std::string, const json*> seen;
  size_t unused = annotations.size();
  for (const json& image : images) {
    const std::string id = id_in(image, "id");
    const auto [first, is_new] = seen.emplace(id, &image);
    if (!is_new && *first->second == image) continue;
    add_record(rows, image);
    if (id.empty() || !is_new) rows.mark_bad(id.empty() ? "has no id" : "repeats the id " + id);
    if (id.empty() || !is_new || !by_image.contains(id)) continue;
    add_json(rows, "annotations", by_image[id]);
    unused -= by_image[id].size();
  }
  if (unused > 0) {
    log_warning(fmt::format("{}: left out {} of {} annotations, whose image_id is no image's id",
                            rows.source.string(), unused, annotations.size()));
  }
  // The pictures of captions_val2017.json are in val2017.
  const std::string stem = rows.source.stem();
  const size_t start = stem.find("captions_");
  if (start == std::string::npos) return;
  const std::string rest = stem.substr(stem.find('_', start) + 1);
  rows.metadata["folder"] = rest.substr(0, rest.find('_'));
}

bool holds_objects(const json& list) {
  return list.is_array() && !list.empty() && list.front().is_object();
}

bool names_its_image(const json& record) {
  if (!record.is_object()) return false;
  for (const auto& [key, value] : record.items()) {
    const Meaning meaning = meaning_of(key).meaning;
    if (holds_objects(value)) continue;
    if (meaning == Meaning::kImage || (meaning == Meaning::kId && bare_name(key) != "id") ||
        (value.is_string() && is_image_name(value.get<std::string>())))
      return true;
  }
  return false;
}

bool has_caption_key(const json& record) {
  return std::ranges::any_of(record.get_ref<const json::object_t&>(), [](const auto& member) {
    return meaning_of(member.first).meaning >= Meaning::kRemark && !is_image_name(member.first);
  });
}

/// Returns the keys under which a wrapping object holds its records. It may also hold metadata and
/// lists of other things.
std::vector<std::string> lists_of_records(const json& root) {
  std::vector<std::string> sure;
  std::vector<std::string> possible;
  const bool has_metadata = !std::ranges::all_of(root, &json::is_structured);
  for (const auto& [key, list] : root.items()) {
    if (!holds_objects(list)) continue;
    if (std::ranges::any_of(list, names_its_image)) sure.push_back(key);
    // Records that name no image may instead be the captions of the image that the key names.
    if (has_metadata || key == "data" || parse_split(key) ||
        meaning_of(key).meaning != Meaning::kOther)
      possible.push_back(key);
  }
  return sure.empty() && !names_its_image(root) ? possible : sure;
}

/// People wrap records in many ways: under "data", under the names of splits, column by column as
/// pandas does, or keyed by their image.
void read_object(json& root, Rows& rows) {
  if (root.contains("columns") && root.contains("data") && root["data"].is_array()) {
    for (json& cells : root["data"]) {
      json record;
      for (size_t i = 0; cells.is_array() && root["columns"].is_array() &&
                         i < std::min(cells.size(), root["columns"].size());
           ++i)
        record[root["columns"][i].is_string() ? root["columns"][i].get<std::string>()
                                              : std::to_string(i)] = cells[i];
      if (!record.is_null()) cells = record;
    }
  }
  const std::vector<std::string> lists = lists_of_records(root);
  for (const std::string& key : lists) {
    for (json& record : root[key]) {
      if (lists.size() > 1 && record.is_object() && parse_split(key)) record.emplace("split", key);
      add_record(rows, std::move(record));
    }
  }
  if (!lists.empty()) return;
  const bool has_objects = std::ranges::all_of(root, &json::is_object);
  const bool keys_are_fields =
      root.contains("images") || root.contains("conversations") ||
      (has_objects && root.front().contains("0")) ||
      (has_caption_key(root) && (has_objects || names_its_image(root) || root.contains("id")));
  // Several lists of one length are the columns of a table, whereas one list belongs to a single
  // record.
  std::multiset<size_t> sizes;
  for (const json& value : root) {
    if (value.is_array() && value.size() > 1 && !holds_objects(value)) sizes.insert(value.size());
  }
  if (keys_are_fields && !has_objects && sizes.size() < 2) return add_record(rows, root);
  if (keys_are_fields && !sizes.empty() && *sizes.begin() != *sizes.rbegin()) {
    throw Error(fmt::format("{} has lists of {} and of {} side by side, which cannot be paired",
                            rows.source.string(), *sizes.begin(), *sizes.rbegin()));
  }
  // Shorter keys come first, so that "2" is before "10".
  std::map<std::pair<size_t, std::string>, json> records;
  for (const auto& [key, value] : root.items()) {
    if (keys_are_fields) {
      if (!value.is_structured()) continue;
      for (const auto& [row, cell] : value.items()) records[{row.size(), row}][key] = cell;
    } else if (value.is_object()) {
      if (!names_its_image(value)) value.emplace("id", key);
      records[{key.size(), key}] = std::move(value);
    } else {
      add_record(rows, {{"image_id", key}, {"captions", std::move(value)}});
    }
  }
  for (const auto& record : records) add_record(rows, record.second);
}

}  // namespace

void read_json(std::string_view text, Rows& rows) {
  rows.unit = "record";
  std::string_view rest = trim(text);
  const std::string_view first_line = take_line(rest);
  if (!rest.empty() && json::accept(first_line)) return read_lines(text, rows);

  // A plain list's records are taken as soon as they are whole, so it is never all in memory.
  const auto take_record = [&](int depth, json::parse_event_t event, json& value) {
    const bool is_whole = depth == 1 && event != json::parse_event_t::object_start &&
                          event != json::parse_event_t::array_start;
    if (is_whole) add_record(rows, std::move(value));
    return !is_whole;
  };
  json root = parse(text, rows.source,
                    first_line.starts_with('[') ? take_record : json::parser_callback_t());
  if (!root.is_object() || std::ranges::all_of(root, &json::is_number)) return;
  const json& metadata = root.contains("val_basis") ? root["val_basis"] : root;
  for (const char* key : {"tokenizer", "split", "decoding"}) {
    if (metadata.contains(key) && metadata[key].is_string()) rows.metadata[key] = metadata[key];
  }
  if (root.contains("images") && root["images"].is_array() && root.contains("annotations") &&
      root["annotations"].is_array())
    return read_coco(root["images"], root["annotations"], rows);
  const bool is_prepared = root.contains("ix_to_word");
  read_object(root, rows);
  if (is_prepared && !rows.index_of.contains("captions"))
    throw Error(
        rows.source.string() +
        " is a prepared file that keeps no raw captions; give the file that it was prepared from");
}

}  // namespace limn
