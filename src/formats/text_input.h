// Text files as editors, shells and spreadsheets save them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "limn/core/ascii.h"
#include "limn/core/file.h"

namespace limn {

/// The file's text as UTF-8, without a byte-order mark. It may be UTF-16, UTF-32 or Windows-1252.
/// In a file that is partly UTF-8, stray bytes stay as they are, to be reported with their record.
std::string read_text(const Path& file);

/// Of ASCII's white space and the no-break space.
std::string_view trim(std::string_view text);
bool is_utf8(std::string_view text);

struct TextLine {
  int64_t number;  ///< From 1.
  std::string_view text;
};

/// The lines that are not blank, trimmed. A line ends with LF, CRLF or CR.
std::vector<TextLine> filled_lines(std::string_view text);

}  // namespace limn
