#include "limn/data/text_lines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "text_input.h"

namespace limn {
namespace {

std::vector<std::string> lines_in(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) lines.emplace_back(take_line(text));
  return lines;
}

}  // namespace

std::vector<std::string> read_lines(const Path& file, const std::string& encoding) {
  return lines_in(read_unpacked_text(file, encoding));
}

std::string read_unpacked_text(const Path& file, const std::string& encoding) {
  return decode_text(read_unpacked(file), file, encoding, LoneReturn::kIsASpace);
}

std::vector<std::string> decode_lines(std::string bytes, const std::string& name,
                                      const std::string& encoding, int64_t first_line) {
  return lines_in(decode_text(std::move(bytes), name, encoding, LoneReturn::kIsASpace, first_line));
}

std::vector<std::vector<std::string>> read_aligned_lines(const std::vector<Path>& files,
                                                         const std::string& encoding) {
  std::vector<std::vector<std::string>> texts;
  std::vector<std::string> counts;
  size_t fewest = SIZE_MAX;
  for (const Path& file : files) {
    const size_t count = texts.emplace_back(read_lines(file, encoding)).size();
    counts.push_back(fmt::format("{} has {} lines", file.string(), count));
    fewest = std::min(fewest, count);
  }
  const auto is_blank = [](const std::string& line) { return trim(line).empty(); };
  for (std::vector<std::string>& lines : texts) {
    if (!std::ranges::all_of(std::span(lines).subspan(fewest), is_blank)) {
      throw Error(fmt::format(
          "{}; a line belongs with the line of the same number, so they must have equally many",
          fmt::join(counts, ", and ")));
    }
    lines.resize(fewest);
  }
  return texts;
}

}  // namespace limn
