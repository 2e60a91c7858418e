#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

#include "limn/core/error.h"

namespace limn {

inline constexpr const char* kCutShort = "the file is cut short";

/// Reads bytes and little-endian numbers in order. Reading past the end throws an Error.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes, uint64_t start = 0) : unread_(bytes) { take(start); }

  std::string_view unread() const { return unread_; }

  std::string_view take(uint64_t count, uint64_t width = 1) {
    if (count > unread_.size() / width) throw Error(kCutShort);
    const std::string_view taken = unread_.substr(0, count * width);
    unread_.remove_prefix(taken.size());
    return taken;
  }

  template <class Number>
  Number next() {
    Number number{};
    const std::string_view bytes = take(sizeof number);
    std::memcpy(&number, bytes.data(), bytes.size());
    return number;
  }

 private:
  std::string_view unread_;
};

}  // namespace limn
