// Flattens nested JSON values into fields.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "field_names.h"
#include "limn/core/limits.h"
#include "rows.h"
#include "text_input.h"

namespace limn {
namespace {

using nlohmann::json;

bool is_list_of_texts(const json& value) {
  return value.is_array() && !value.empty() && std::ranges::all_of(value, &json::is_string);
}

/// Whether the value is one turn of a conversation, with LLaVA's or LLaMA-Factory's keys.
bool is_turn(const json& value) {
  return (value.contains("from") && value.contains("value")) ||
         (value.contains("role") && value.contains("content"));
}

/// Label Studio writes {"text": [...]} where there are several texts, and a bare text otherwise.
bool only_wraps_text(const json& value) { return value.size() == 1 && value.contains("text"); }

void flatten(Rows& rows, const std::string& name, const json& value, uint32_t object, bool listed) {
  const auto inner = [&](std::string_view key) {
    return fmt::format("{}{}{:.100}", name, name.empty() ? "" : ".", key);
  };
  const auto add = [&](const std::string& field, const json& entry, bool may_be_words,
                       uint32_t in) {
    if (!may_be_words || !is_list_of_texts(entry)) return flatten(rows, field, entry, in, listed);
    const auto words = entry.get<std::vector<std::string>>();
    flatten(rows, field, fmt::to_string(fmt::join(words, " ")), in, listed);
  };
  if (!name.empty() && only_wraps_text(value)) {
    flatten(rows, name, value["text"], object, listed);
  } else if (value.is_object() || (value.is_array() && name.empty())) {
    const uint32_t own = ++rows.objects;
    for (const auto& [key, member] : value.items()) add(inner(key), member, key == "tokens", own);
  } else if (value.is_array() && !value.empty() && std::ranges::all_of(value, is_turn)) {
    int answers = 0;
    for (const json& turn : value) {
      const std::string who =
          bare_name((turn.contains("from") ? turn["from"] : turn["role"]).dump());
      const bool is_answer = who == "gpt" || who == "assistant" || who == "model";
      if (who == "system") continue;
      answers += is_answer ? 1 : 0;
      add(inner(is_answer ? "answer" : "prompt"),
          turn.contains("value") ? turn["value"] : turn["content"], false, object);
    }
    if (answers > 1) rows.mark_bad(fmt::format("has {} turns, and limn learns from one", answers));
  } else if (value.is_array()) {
    if (value.empty()) rows.fields[rows.field(name)].is_list = true;
    listed = true;
    for (const json& entry : value) add(name, entry, true, object);
  } else {
    const uint32_t field = rows.field(name);
    rows.fields[field].is_list |= listed;
    if (value.is_string()) rows.add(field, value.get<std::string>(), Rows::Type::kText, object);
    if (value.is_number() || value.is_boolean())
      rows.add(field, value.dump(), Rows::Type::kOther, object);
  }
}

/// Rewrites a list that Python or NumPy printed as JSON. Python has other quotes and more escapes,
/// and NumPy leaves out the commas.
std::string python_as_json(std::string_view cell) {
  std::string text;
  char quote = 0;
  for (size_t at = 0; at < cell.size(); ++at) {
    const char c = cell[at];
    if (quote == 0 && (c == '\'' || c == '"')) {
      text += trim(text).ends_with('"') ? ",\"" : "\"";
      quote = c;
    } else if (quote == 0 && (c & 0x80) != 0) {
      text += ' ';  // A no-break space, in a list that was copied from a page.
    } else if (quote == 0 && (c == '(' || c == ')')) {
      text += c == '(' ? '[' : ']';
    } else if (quote == 0 && (cell.substr(at, 4) == "None" || cell.substr(at, 3) == "nan")) {
      text += "null";
      at += c == 'N' ? 3 : 2;
    } else if (c == quote) {
      text += '"';
      quote = 0;
    } else if (c == '\\' && ++at < cell.size()) {
      text += cell[at] == 'x' ? "\\u00" : cell[at] == '\'' ? "'" : std::string{c, cell[at]};
    } else {
      text += c == '"' ? "\\\"" : std::string{c};
    }
  }
  return text;
}

}  // namespace

void add_json(Rows& rows, const std::string& name, const json& value) {
  flatten(rows, name, value, 0, false);
}

void add_cell(Rows& rows, uint32_t field, std::string_view cell) {
  if (cell.starts_with('[') || cell.starts_with('{') || cell.starts_with("('")) {
    const std::string text = python_as_json(cell);
    const json value = json::parse(text, nullptr, /*allow_exceptions=*/false);
    // Any other JSON is a text in its own right, such as an answer that a model is to learn.
    const bool is_list = value.is_array() && (value.empty() || !value.front().is_number());
    if (is_list || only_wraps_text(value)) {
      require_shallow_json(text, rows.source.string());
      return add_json(rows, std::string(rows.fields[field].name), value);
    }
  }
  rows.add(field, cell, Rows::Type::kCell);
}

}  // namespace limn
