#include "limn/metrics/endings.h"

#include <algorithm>
#include <array>

namespace limn {

bool ends_dangling(std::string_view caption) {
  constexpr std::array kWords{"a",  "an",    "the",     "his",  "her",  "its",  "their", "and",
                              "or", "while", "as",      "that", "is",   "are",  "has",   "at",
                              "by", "for",   "from",    "in",   "into", "near", "next",  "of",
                              "on", "onto",  "through", "to",   "with"};
  return std::ranges::count(kWords, caption.substr(caption.rfind(' ') + 1)) > 0;
}

}  // namespace limn
