#pragma once

#include <memory>
#include <new>
#include <string_view>

#include "limn/core/mapping.h"

namespace limn {

/// Maps a whole file, so that only the pages which a parser looks at are read from the disk.
class MappedFile {
 public:
  explicit MappedFile(const File& file) : size_(file.size()), pages_(Mapping::of(file, 0, size_)) {
    if (!pages_ && size_ > 0) throw std::bad_alloc();
  }

  std::string_view bytes() const {
    return {pages_ ? static_cast<const char*>(pages_->data()) : "", size_};
  }

 private:
  size_t size_;
  std::unique_ptr<Mapping> pages_;
};

}  // namespace limn
