#include "text_input.h"

#include <fmt/format.h>
#include <iconv.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "limn/core/error.h"
#include "limn/core/log.h"
#include "limn/formats/limits.h"

namespace limn {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";
constexpr const char* kWestern = "Windows-1252";

int64_t line_at(std::string_view text, size_t offset) {
  return 1 + std::ranges::count(text.substr(0, offset), '\n');
}

std::string to_utf8(std::string bytes, const char* encoding, const Path& file) {
  std::string text(bytes.size() * 3, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(converter) != -1) {
    iconv(converter, &in, &in_left, &out, &out_left);
    iconv_close(converter);
  }
  text.resize(text.size() - out_left);
  if (in_left != 0) {
    throw Error(fmt::format("line {} of {} is neither UTF-8 nor {}; save the file as UTF-8",
                            line_at(text, text.size()), file.string(), encoding));
  }
  return text;
}

/// Null unless the text starts as UTF-16 or UTF-32 does: with a mark, or with ASCII letters.
const char* wide_encoding(std::string_view start) {
  if (start.starts_with("\xFF\xFE\0\0"sv) || start.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) return "UTF-16";
  const auto ascii_at = [&](size_t i) { return start[i] >= '\t' && start[i ^ 1] == '\0'; };
  if (start.size() >= 4 && ascii_at(0) && ascii_at(2)) return "UTF-16LE";
  if (start.size() >= 4 && ascii_at(1) && ascii_at(3)) return "UTF-16BE";
  return nullptr;
}

void require_text(std::string_view text, const Path& file) {
  // Fixed-width exports leave a few NULs in text, but none of the other low bytes.
  const int64_t zeros = std::ranges::count(text, '\0');
  const bool has_low_bytes = text.find_first_of("\1\2\3\4\5\6\7\10") != std::string_view::npos;
  if (zeros == 0 || (!has_low_bytes && 4 * zeros < std::ssize(text))) return;
  const bool workbook = text.starts_with("PK\x03\x04") || text.starts_with("\xD0\xCF\x11\xE0");
  throw Error(fmt::format("{} is not a text file; {}if it is compressed, unpack it first",
                          file.string(), workbook ? "if it is a workbook, save it as CSV; " : ""));
}

/// So that the wrong file, however large, is refused at once.
void check_before_reading(const Path& path) {
  std::error_code ignored;
  if (is_character_file(path, ignored) && path != "/dev/stdin") {
    throw Error(fmt::format("{} is a device, not a text file", path.string()));
  }
  if (!is_regular_file(path, ignored)) return;
  const File file(path, File::Mode::kRead);
  if (file.size() > kMaxTextFileBytes) {
    throw Error(fmt::format("{} has {} bytes, and the limit for a text file is {}; split it",
                            path.string(), file.size(), kMaxTextFileBytes));
  }
  const std::string start = read_start(file, 4096);
  if (wide_encoding(start) == nullptr) require_text(start, path);
}

struct HighBytes {
  int64_t characters = 0;  ///< Of two bytes or more, and valid as UTF-8.
  int64_t strays = 0;
  size_t first_stray = 0;
};

HighBytes count_high_bytes(std::string_view text) {
  const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
  HighBytes counts;
  for (size_t at = 0; at < text.size(); ++at) {
    if (bytes[at] < 0x80) continue;
    utf8proc_int32_t code = 0;
    const auto length = utf8proc_iterate(bytes + at, std::ssize(text) - at, &code);
    if (length > 0) {
      ++counts.characters;
      at += length - 1;
      continue;
    }
    if (counts.strays++ == 0) counts.first_stray = at;
  }
  return counts;
}

/// Western accents stand among plain letters. Words that are mostly high bytes are another
/// script's.
bool looks_western(std::string_view text) {
  int64_t high = 0;
  int64_t letters = 0;
  for (auto word = text.begin(); word != text.end();) {
    // The second byte of a Chinese or Japanese character may be anything from here on.
    const auto end = std::find_if(word, text.end(), [](unsigned char c) { return c < 0x40; });
    const int64_t count = std::count_if(word, end, [](unsigned char c) { return c >= 0x80; });
    if (count > 0 && end - word > 1) {
      high += count;
      letters += end - word;
    }
    word = end == text.end() ? end : end + 1;
  }
  return high < 6 || 100 * high < 55 * letters;
}

std::string from_single_bytes(std::string text, const Path& file) {
  const HighBytes counts = count_high_bytes(text);
  const auto is_plainly_utf8 = [](const TextLine& line) {
    const HighBytes own = count_high_bytes(line.text);
    return own.characters > own.strays;
  };
  if (counts.strays == 0 || std::ranges::any_of(filled_lines(text), is_plainly_utf8)) return text;
  const int64_t line = line_at(text, counts.first_stray);
  if (!looks_western(text)) {
    throw Error(
        fmt::format("line {} of {} is in an encoding that limn cannot tell; save the file "
                    "as UTF-8",
                    line, file.string()));
  }
  log_warning(fmt::format("line {} of {} is not UTF-8, so the file is read as {}", line,
                          file.string(), kWestern));
  return to_utf8(std::move(text), kWestern, file);
}

}  // namespace

std::string read_text(const Path& file) {
  check_before_reading(file);
  std::string text = read_file(file);
  const char* wide = wide_encoding(text);
  if (wide != nullptr) text = to_utf8(std::move(text), wide, file);
  require_text(text, file);
  std::erase(text, '\0');
  if (text.starts_with(kUtf8Mark)) return text.substr(kUtf8Mark.size());
  return from_single_bytes(std::move(text), file);
}

std::string_view trim(std::string_view text) {
  // Files that were joined with cat have marks in the middle.
  constexpr std::array kSpaces{" "sv, "\t"sv, "\r"sv, "\n"sv, "\xC2\xA0"sv, kUtf8Mark};
  for (size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view space : kSpaces) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

bool is_utf8(std::string_view text) {
  return utf8proc_decompose(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                            static_cast<utf8proc_ssize_t>(text.size()), nullptr, 0,
                            utf8proc_option_t{}) >= 0;
}

std::vector<TextLine> filled_lines(std::string_view text) {
  std::vector<TextLine> lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    const std::string_view line = trim(text.substr(0, end));
    if (!line.empty()) lines.push_back({number, line});
    text.remove_prefix(end);
    if (text.starts_with('\r')) text.remove_prefix(1);
    if (text.starts_with('\n')) text.remove_prefix(1);
  }
  return lines;
}

}  // namespace limn
