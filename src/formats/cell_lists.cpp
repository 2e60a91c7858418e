#include "cell_lists.h"

#include <utf8proc.h>

#include <array>
#include <charconv>

#include "json_input.h"
#include "text_input.h"

namespace limn {
namespace {

/// Takes what follows a backslash off `rest`.
std::string unescape(std::string_view& rest) {
  const char kind = rest.front();
  const std::string_view digits = rest.substr(1, kind == 'x'   ? 2
                                                 : kind == 'u' ? 4
                                                 : kind == 'U' ? 8
                                                               : 0);
  rest.remove_prefix(1 + digits.size());
  if (digits.empty()) return {kind == 'n' || kind == 'r' || kind == 't' ? ' ' : kind};
  utf8proc_int32_t code = -1;
  std::from_chars(digits.begin(), digits.end(), code, 16);
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto length =
      utf8proc_encode_char(utf8proc_codepoint_valid(code) ? code : 0xFFFD, bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

/// ['A dog', "It's wet"], and the same without commas. Empty for any other text.
std::vector<std::string> python_list(std::string_view rest) {
  std::vector<std::string> texts;
  rest = trim(rest.substr(1));
  while (rest.starts_with('\'') || rest.starts_with('"')) {
    const char quote = rest.front();
    std::string& text = texts.emplace_back();
    for (rest.remove_prefix(1); !rest.starts_with(quote);) {
      if (rest.size() < 2) return {};
      const char c = rest.front();
      rest.remove_prefix(1);
      text += c == '\\' ? unescape(rest) : std::string{c};
    }
    rest = trim(rest.substr(1));
    if (rest.starts_with(',')) rest = trim(rest.substr(1));
  }
  return rest == "]" ? texts : std::vector<std::string>();
}

}  // namespace

std::vector<std::string> texts_in_cell(std::string_view cell) {
  if (!cell.starts_with('[')) return {std::string(cell)};
  const auto list = nlohmann::json::parse(cell, nullptr, /*allow_exceptions=*/false);
  if (is_list_of_texts(list)) return list.get<std::vector<std::string>>();
  const std::vector<std::string> texts = python_list(cell);
  return texts.empty() ? std::vector{std::string(cell)} : texts;
}

}  // namespace limn
