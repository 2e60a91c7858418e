#pragma once

#include <cstdint>
#include <string>

#include "limn/core/file.h"

namespace limn {

/// A new TensorBoard event file in a folder, which may have those of earlier parts of the run.
class EventFile {
 public:
  /// TensorBoard forgets what the earlier files have from `first_step` on.
  EventFile(const Path& folder, int64_t first_step);

  void add_scalar(const std::string& tag, int64_t step, double value);

 private:
  void append(const std::string& event);

  File file_;
  uint64_t size_ = 0;
};

}  // namespace limn
