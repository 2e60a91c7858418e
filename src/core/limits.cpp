#include "limn/core/limits.h"

#include <fmt/format.h>

#include "limn/core/error.h"

namespace limn {

size_t require_shallow_json(std::string_view text, std::string_view source) {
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

}  // namespace limn
