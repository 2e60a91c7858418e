#pragma once

#include <string>
#include <utility>
#include <vector>

#include "limn/core/ascii.h"
#include "limn/data/prepare.h"
#include "limn/process/log.h"

namespace limn {

/// Collects the input that preparation could not use, and logs each entry as it is found.
class SkipList {
 public:
  void add(std::string file, std::string reason) {
    log_warning(escape_controls(file + ": " + reason));
    entries_.push_back({std::move(file), std::move(reason)});
  }

  void add(const CaptionedImage& image, std::string reason) {
    if (!image.file_path.empty()) return add(image.file_path, std::move(reason));
    add(image.id ? "image " + to_string(*image.id) : "a record without a name", std::move(reason));
  }

  const std::vector<Skipped>& entries() const { return entries_; }

 private:
  std::vector<Skipped> entries_;
};

}  // namespace limn
