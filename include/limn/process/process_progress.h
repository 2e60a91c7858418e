#pragma once

#include <string_view>

#include "limn/core/progress.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {

/// Connects a library call to this process's log and signals. It draws no progress bar.
class ProcessProgress : public Progress {
 public:
  void log(LogLevel level, std::string_view message) override { log_message(level, message); }
  void throw_if_cancelled() const override { throw_if_interrupted(); }
};

}  // namespace limn
