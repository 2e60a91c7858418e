#pragma once

#include <cstdint>
#include <string>

#include "limn/core/file.h"

namespace limn {

/// Writes a new TensorBoard event file. Its folder may hold the files of earlier parts of the run.
class EventFile {
 public:
  /// Tells TensorBoard to discard what the earlier files recorded from `first_step` on.
  EventFile(const Path& folder, int64_t first_step);

  void add_scalar(const std::string& tag, int64_t step, double value);

 private:
  void append(const std::string& event);

  File file_;
  uint64_t size_ = 0;
};

}  // namespace limn
