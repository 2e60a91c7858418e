#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn {

/// A child process that exchanges lines of text. No shell is involved, and it ends with this
/// object. If it exits early or is silent for `timeout`, the Error quotes its standard error.
class Subprocess {
 public:
  /// `progress` may cancel a wait.
  Subprocess(std::vector<std::string> command, std::chrono::seconds timeout,
             const Progress& progress);
  Subprocess(const Subprocess&) = delete;
  Subprocess& operator=(const Subprocess&) = delete;
  ~Subprocess();

  void write_line(std::string line);
  std::string read_line();

 private:
  void wait_for(short event) const;
  [[noreturn]] void fail(std::string_view what) const;

  std::string name_;
  std::chrono::seconds timeout_;
  const Progress& progress_;
  TemporaryFolder folder_;
  int socket_ = -1;
  int child_ = -1;
  std::string unread_;
};

}  // namespace limn
