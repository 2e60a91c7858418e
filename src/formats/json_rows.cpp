#include "json_rows.h"

#include <algorithm>
#include <map>

#include "json_record.h"

namespace limn {
namespace {

using nlohmann::json;

/// Shorter keys first, so that "2" comes before "10".
using RecordsByKey = std::map<std::pair<size_t, std::string>, json>;

json as_list(RecordsByKey records) {
  json list = json::array();
  for (auto& entry : records) list.push_back(std::move(entry.second));
  return list;
}

json from_columns(json& columns) {
  RecordsByKey records;
  for (const auto& column : columns.items()) {
    for (const auto& cell : column.value().items()) {
      records[{cell.key().size(), cell.key()}][column.key()] = std::move(cell.value());
    }
  }
  return as_list(std::move(records));
}

json from_keyed_records(json& object) {
  RecordsByKey records;
  for (const auto& member : object.items()) {
    json& record = member.value();
    if (!read_record(record).problem.empty()) record.emplace("id", member.key());
    records[{member.key().size(), member.key()}] = std::move(record);
  }
  return as_list(std::move(records));
}

bool is_list_of_records(const json& value) {
  if (!value.is_array() || value.empty()) return false;
  const CaptionedImage first = read_record(value.front());
  return !first.captions.empty() &&
         (!first.file_path.empty() || find_member(value.front(), {"image_id"}));
}

json from_lists(json& object) {
  const bool several = std::count_if(object.begin(), object.end(), is_list_of_records) > 1;
  json list = json::array();
  for (const auto& member : object.items()) {
    if (!is_list_of_records(member.value())) continue;
    for (json& record : member.value()) {
      if (several && record.is_object() && parse_split(member.key()))
        record.emplace("split", member.key());
      list.push_back(std::move(record));
    }
  }
  return list;
}

}  // namespace

void unwrap_records(json& root) {
  if (!root.is_object() || root.empty() || root.contains("images")) return;
  const bool has_captions = find_field(root, Field::kCaption) != nullptr;
  if (std::all_of(root.begin(), root.end(), [](const json& value) { return value.is_object(); })) {
    root = has_captions ? from_columns(root) : from_keyed_records(root);
  } else if (std::any_of(root.begin(), root.end(), is_list_of_records)) {
    root = from_lists(root);
  } else if (has_captions) {
    root = json::array({std::move(root)});  // JSON Lines of one line.
  }
}

}  // namespace limn
