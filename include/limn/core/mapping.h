#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "limn/core/file.h"

namespace limn {

/// A part of a file, memory-mapped for reading. As with any mapping, a read raises SIGBUS if the
/// file has been truncated or its disk fails. Handling that signal is left to the program.
class Mapping {
 public:
  /// Returns null if mmap fails.
  static std::unique_ptr<Mapping> of(const File& file, uint64_t offset, size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  const void* data() const { return pages_.data() + skipped_; }

 private:
  Mapping(std::span<std::byte> pages, size_t skipped) : pages_(pages), skipped_(skipped) {}

  std::span<std::byte> pages_;
  size_t skipped_;  ///< The bytes between the first page's start and the requested offset.
};

}  // namespace limn
