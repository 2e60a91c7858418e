#include "text_input.h"

#include <fmt/format.h>
#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "limn/core/limits.h"
#include "limn/data/caption_file.h"
#include "limn/process/interrupt.h"

namespace limn {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kUtf8Mark = "\xEF\xBB\xBF";

std::string encoding_of(std::string_view bytes, const std::string& given) {
  if (bytes.starts_with("\xFF\xFE\0\0"sv) || bytes.starts_with("\0\0\xFE\xFF"sv)) return "UTF-32";
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return "UTF-16";
  return given.empty() || bytes.starts_with(kUtf8Mark) ? "UTF-8" : given;
}

/// Appends to `text`, and returns false at the first byte that the encoding does not have.
bool convert(std::string& bytes, const std::string& encoding, std::string& text) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1)
    throw UsageError(fmt::format("``encoding``: '{}' is not a name that iconv -l lists", encoding));
  const std::unique_ptr<void, int (*)(iconv_t)> owner(converter, iconv_close);
  std::array<char, 1 << 16> block;
  char* in = bytes.data();
  // A final call without input flushes any letter that iconv holds back for a combining accent.
  for (size_t left = bytes.size(), before = 1; before > 0;) {
    char* out = block.data();
    size_t room = block.size();
    before = left;
    const size_t result = iconv(converter, left > 0 ? &in : nullptr, &left, &out, &room);
    const bool failed = result == static_cast<size_t>(-1) && errno != E2BIG;
    text.append(block.data(), out);
    if (failed) return false;
  }
  return true;
}

void end_lines_with_lf(std::string& text, char for_lone_return) {
  for (size_t at = text.find('\r'); at != std::string::npos; at = text.find('\r', at + 1))
    text[at] = text[at + 1] == '\n' ? '\0' : for_lone_return;
  // This also removes the few NULs that fixed-width exports leave.
  std::erase(text, '\0');
}

/// If the file's first bytes show an archive, a workbook or the like, returns advice on what to do
/// with it. Otherwise returns an empty string.
std::string advice_on_container(const Path& file, bool may_be_gzipped = false) {
  const std::string start = read_start(File(file, File::Mode::kRead), 262);
  if (start.size() == 262 && start.ends_with("ustar")) {
    return fmt::format(
        "a tar archive, such as a WebDataset shard; unpack it into a folder (mkdir -p unpacked && "
        "tar -xf {} -C unpacked), which is then the ``images_root``",
        shell_quoted(file));
  }
  if (start.starts_with("PAR1") || start.starts_with("ARROW1") || file.extension() == ".arrow")
    return "a Parquet or Arrow shard; write its rows out as files, as docs/data.md shows";
  if (start.starts_with("PK\x03\x04") || start.starts_with("\xD0\xCF\x11\xE0"))
    return "a workbook or a zip archive; save it as CSV, or unpack it";
  if (start.starts_with("\xFD\x37zXZ") || start.starts_with("\x28\xB5\x2F\xFD") ||
      (start.starts_with("BZh") && file.extension() == ".bz2"))
    return "compressed; unpack it";
  return start.starts_with("\x1F\x8B") && !may_be_gzipped ? "compressed; unpack it with gunzip"
                                                          : "";
}

void require_text_size(const Path& file, uint64_t bytes) {
  if (bytes <= kMaxTextFileBytes) return;
  throw Error(fmt::format("{} has {} bytes, and the limit for a text file is {}; split it",
                          file.string(), bytes, kMaxTextFileBytes));
}

void require_text_file(const Path& file, bool may_be_gzipped) {
  std::error_code ignored;
  if (is_character_file(file, ignored) && file != "/dev/stdin")
    throw Error(file.string() + " is a device, not a text file");
  if (!is_regular_file(file, ignored)) return;
  if (const std::string advice = advice_on_container(file, may_be_gzipped); !advice.empty())
    throw Error(fmt::format("{} is {}", file.string(), advice));
  require_text_size(file, file_size(file));
}

}  // namespace

std::string describe_shard(const Path& folder) {
  std::error_code error;
  for (std::filesystem::recursive_directory_iterator entry(folder / ".", error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() > 0) entry.disable_recursion_pending();
    const Path file = entry->path().lexically_normal();
    const bool is_shard =
        std::ranges::count(std::array{".tar", ".parquet", ".arrow", ".zip"}, file.extension()) > 0;
    const std::string advice = is_shard && is_regular_file(file) ? advice_on_container(file) : "";
    if (!advice.empty()) return fmt::format("{} is {}", file.string(), advice);
  }
  return "";
}

std::string read_text(const Path& file, const std::string& encoding) {
  require_text_file(file, /*may_be_gzipped=*/false);
  return decode_text(read_file(file), file, encoding, LoneReturn::kEndsALine);
}

std::string read_unpacked(const Path& file) {
  require_text_file(file, /*may_be_gzipped=*/true);
  // zlib passes a file that is not compressed through as it is.
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> stream(gzopen(file.c_str(), "rbe"), gzclose);
  if (!stream) throw Error(fmt::format("cannot open {}: {}", file.string(), std::strerror(errno)));
  std::string bytes;
  std::array<char, 1 << 16> block;
  for (int count = 0; (count = gzread(stream.get(), block.data(), block.size())) > 0;) {
    throw_if_interrupted();
    require_text_size(file, bytes.append(block.data(), count).size());
  }
  throw_if_interrupted();
  int status = Z_OK;
  const char* fault = gzerror(stream.get(), &status);
  if (status != Z_OK) throw Error(fmt::format("cannot read {}", fault));
  return bytes;
}

std::string decode_text(std::string bytes, const std::string& name, const std::string& encoding,
                        LoneReturn lone_return, int64_t first_line) {
  const std::string used = encoding_of(bytes, encoding);
  std::string text;
  text.reserve(bytes.size());
  const bool is_whole = convert(bytes, used, text);
  if (4 * std::ranges::count(text, '\0') > std::ssize(text)) {
    throw EncodingError(fmt::format(
        "line {} of {} is not text in {}; if it is UTF-16, add ``encoding`` UTF-16LE or UTF-16BE",
        first_line, name, used));
  }
  // A file without line feeds is from an old Mac, whose lines end in carriage returns.
  const bool has_feeds = text.find('\n') != std::string::npos;
  end_lines_with_lf(text, lone_return == LoneReturn::kIsASpace && has_feeds ? ' ' : '\n');
  if (!is_whole) {
    throw EncodingError(fmt::format(
        "line {} of {} is not text in {}; save the file as UTF-8, or name its encoding with "
        "``encoding``, such as cp1252 (Western Europe), cp1250 (Central Europe), cp1251 "
        "(Cyrillic), cp1254 (Turkish) or gb18030 (Chinese)",
        first_line + std::ranges::count(text, '\n'), name, used));
  }
  if (text.starts_with(kUtf8Mark)) text.erase(0, kUtf8Mark.size());
  return text;
}

std::string_view trim(std::string_view text) {
  // Files that were joined with cat have byte-order marks in the middle.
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

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

}  // namespace limn
