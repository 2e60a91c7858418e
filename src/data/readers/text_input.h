// Reads text files as editors, shells and spreadsheets save them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/core/file.h"

namespace limn {

struct EncodingError : Error {
  using Error::Error;
};

/// The file's text as UTF-8, with LF for every line ending. The file is in the encoding that its
/// byte-order mark says, or else in `encoding` as iconv names it, or else in UTF-8.
std::string read_text(const Path& file, const std::string& encoding);

/// A file's bytes, unpacked if it is gzipped.
std::string read_unpacked(const Path& file);

/// What a carriage return means if no line feed follows it, in a text that has line feeds.
enum class LoneReturn : uint8_t { kEndsALine, kIsASpace };

/// What `read_text` makes of a file's bytes. Messages number its lines from `first_line`.
std::string decode_text(std::string bytes, const std::string& name, const std::string& encoding,
                        LoneReturn lone_return, int64_t first_line = 1);

/// Removes ASCII white space and no-break spaces from both ends.
std::string_view trim(std::string_view text);
/// Takes the first line off `text`, and returns it without its ending.
std::string_view take_line(std::string_view& text);

}  // namespace limn
