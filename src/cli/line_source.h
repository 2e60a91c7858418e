#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

namespace limn::cli {

/// The lines of a file, or of standard input as they arrive. So another program can send a line and
/// wait for its answer.
class LineSource {
 public:
  /// "-" is standard input.
  LineSource(const std::string& file, std::string encoding);

  /// The number of lines, unless they come from a pipe or a terminal.
  std::optional<int64_t> total() const { return total_; }
  /// Waits for a line, and returns up to `most` of those that have come. None means the end.
  std::vector<std::string> next(int64_t most);

 private:
  void read_what_has_come();

  std::string encoding_;
  std::optional<int64_t> total_;
  std::deque<std::string> lines_;
  bool has_ended_ = false;
  std::string unfinished_;  ///< The bytes after the last line feed.
  int64_t lines_read_ = 0;
};

}  // namespace limn::cli
