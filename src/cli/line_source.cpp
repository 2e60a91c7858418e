#include "line_source.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "limn/core/error.h"
#include "limn/data/text_lines.h"
#include "limn/process/interrupt.h"

namespace limn::cli {

LineSource::LineSource(const std::string& file, std::string encoding)
    : encoding_(std::move(encoding)) {
  const Path path = file == "-" ? "/dev/stdin" : file;
  // Opening a redirected file again would bring back any lines that the shell has read already.
  std::error_code ignored;
  if (file == "-" && (!is_regular_file(path, ignored) || lseek(STDIN_FILENO, 0, SEEK_CUR) > 0))
    return;
  std::ranges::move(read_lines(path, encoding_), std::back_inserter(lines_));
  total_ = std::ssize(lines_);
  has_ended_ = true;
}

std::vector<std::string> LineSource::next(int64_t most) {
  while (lines_.empty() && !has_ended_) read_what_has_come();
  const auto end = lines_.begin() + std::min(most, std::ssize(lines_));
  std::vector<std::string> taken(std::move_iterator(lines_.begin()), std::move_iterator(end));
  lines_.erase(lines_.begin(), end);
  return taken;
}

void LineSource::read_what_has_come() {
  constexpr size_t kEnoughBytes = 1 << 20;
  constexpr int kMillisecondsBetweenChecks = 200;
  std::array<char, 1 << 16> block;
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  // Any thread may get a signal, so the wait has to end by itself.
  for (int wait = kMillisecondsBetweenChecks; !has_ended_ && poll(&input, 1, wait) > 0; wait = 0) {
    const ssize_t count = read(STDIN_FILENO, block.data(), block.size());
    if (count < 0 && errno != EINTR)
      throw Error(fmt::format("cannot read standard input: {}", std::strerror(errno)));
    has_ended_ = count == 0;
    if (count > 0 && unfinished_.append(block.data(), count).size() >= kEnoughBytes) break;
  }
  throw_if_interrupted();
  if (lines_read_ == 0 && unfinished_.starts_with("\x1F\x8B"))
    throw Error("standard input is gzipped; pipe it through zcat, or give the file's name");
  // In UTF-16 a line feed is half of a character, so such text is decoded whole.
  const bool is_wide = lines_read_ == 0 && (unfinished_.starts_with("\xFF\xFE") ||
                                            unfinished_.starts_with("\xFE\xFF") ||
                                            unfinished_.find('\0') != std::string::npos);
  if (is_wide && !has_ended_) return;
  // Without a line feed, the last line's carriage returns would pass for an old Mac's line ends.
  if (has_ended_ && lines_read_ > 0 && !unfinished_.empty() && !unfinished_.ends_with('\n'))
    unfinished_ += '\n';
  const size_t whole = has_ended_ ? unfinished_.size() : unfinished_.rfind('\n') + 1;
  std::ranges::move(
      decode_lines(unfinished_.substr(0, whole), "standard input", encoding_, lines_read_ + 1),
      std::back_inserter(lines_));
  unfinished_.erase(0, whole);
  lines_read_ += std::ssize(lines_);
}

}  // namespace limn::cli
