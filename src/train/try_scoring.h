#pragma once

#include <functional>
#include <string>

#include "limn/core/error.h"
#include "limn/process/log.h"

namespace limn {

/// A scorer that fails costs only its score, and never the run.
inline void try_scoring(const std::function<void()>& action) {
  try {
    action();
  } catch (const Cancelled&) {
    throw;
  } catch (const std::exception& error) {
    log_warning(std::string(error.what()) + ". Training goes on without that score");
  }
}

}  // namespace limn
