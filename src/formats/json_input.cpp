#include "json_input.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "limn/core/error.h"
#include "limn/formats/limits.h"
#include "text_input.h"

namespace limn {

using nlohmann::json;

namespace {

/// Checks the depth. Returns how many keys the outermost object has.
size_t scan(std::string_view text, std::string_view source) {
  size_t keys = 0;
  int64_t depth = 0;
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') quoted = !quoted;
    if (quoted) {
      at += c == '\\' ? 1 : 0;
    } else if (c == ':') {
      keys += depth == 1 ? 1 : 0;
    } else if (c == ']' || c == '}') {
      --depth;
    } else if ((c == '[' || c == '{') && ++depth > kMaxJsonDepth) {
      throw Error(fmt::format("{} is nested deeper than the limit of {}", source, kMaxJsonDepth));
    }
  }
  return keys;
}

json parse_value(std::string_view text, std::string_view source) {
  const size_t keys = scan(text, source);
  try {
    json value = json::parse(text);
    if (!value.is_object() || value.size() == keys) return value;
    throw Error(fmt::format(
        "{} has a key twice, which would lose one of its values; put them in a list", source));
  } catch (const json::exception& error) {
    // The library starts with a code in brackets, and quotes what it last read, at any length.
    std::string_view reason = error.what();
    reason.remove_prefix(reason.find("] ") + 2);
    reason = reason.substr(0, reason.find("; last read"));
    const bool is_encoding = reason.find("UTF-8") != std::string_view::npos;
    throw Error(fmt::format("{} is not valid JSON: {}{}", source, reason,
                            is_encoding ? "; save the file as UTF-8" : ""));
  }
}

bool is_json_lines(std::string_view text) {
  text = trim(text);
  const size_t end = text.find_first_of("\r\n");
  return text.starts_with('{') && end != std::string_view::npos &&
         json::accept(text.substr(0, end));
}

}  // namespace

void require_shallow_json(std::string_view text, std::string_view source) { scan(text, source); }

json parse_json(std::string_view text, const Path& file, std::vector<Skipped>* strays) {
  if (trim(text).empty()) throw Error(fmt::format("{} is empty", file.string()));
  if (!is_json_lines(text)) return parse_value(text, file.string());
  json values = json::array();
  for (const TextLine& line : filled_lines(text)) {
    try {
      values.push_back(
          parse_value(line.text, fmt::format("line {} of {}", line.number, file.string())));
    } catch (const Error& error) {
      if (strays == nullptr) throw;
      strays->push_back({file, error.what()});
    }
  }
  return values;
}

const json* find_member(const json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const auto member = object.find(key);
    if (member != object.end() && !member->is_null()) return &*member;
  }
  return nullptr;
}

bool is_list_of_texts(const json& value) {
  return value.is_array() && std::ranges::all_of(value, &json::is_string);
}

std::optional<ImageId> as_image_id(const json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_unsigned() && value.get<uint64_t>() > std::numeric_limits<int64_t>::max()) {
    return value.dump();
  }
  if (value.is_number_integer()) return value.get<int64_t>();
  // Lua and pandas may write 42 as 42.0. Past 2^53 the last digits are already lost.
  if (value.is_number_float()) {
    const double number = value.get<double>();
    if (number == std::trunc(number) && std::abs(number) <= 0x1p53) {
      return static_cast<int64_t>(number);
    }
  }
  return std::nullopt;
}

}  // namespace limn
