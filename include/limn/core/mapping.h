#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "limn/core/file.h"

namespace limn {

/// A part of a file, mapped for reading. If the file is cut short or its disk fails, reading ends
/// the process with status 1 and a message that names the file, in place of a bare "Bus error".
/// Mappings are made and ended by one thread, while no other reads them.
class Mapping {
 public:
  /// Null if the system refuses.
  static std::unique_ptr<Mapping> of(const File& file, uint64_t offset, size_t bytes);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  const void* data() const { return pages_.data() + skipped_; }

 private:
  Mapping(std::span<std::byte> pages, size_t skipped, const Path& path);
  static void explain_fault(const void* address);

  std::span<std::byte> pages_;
  size_t skipped_;
  std::string last_words_;
  std::atomic<Mapping*> older_;
};

}  // namespace limn
