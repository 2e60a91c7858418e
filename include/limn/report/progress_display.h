#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "limn/core/progress.h"

namespace limn {

/// Makes a Progress that writes to standard error. A terminal gets a bar with the rate and the time
/// left, and a file gets plain lines.
std::unique_ptr<Progress> make_progress_display();

/// The clock and the output that a display uses, which tests replace.
struct ProgressConsole {
  std::function<double()> seconds;  ///< A clock that never goes back.
  std::function<int()> columns;     ///< The terminal's present width, or 0 for a file.
  std::function<void(std::string_view)> set_status;
  std::function<void(std::string_view)> log;
};

std::unique_ptr<Progress> make_progress_display(ProgressConsole console);

}  // namespace limn
