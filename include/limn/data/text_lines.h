// Text with a sentence on each line, where a line's number is all that ties it to its translation.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn {

/// Reads a file, gzipped or not, as UTF-8 lines. It is in the encoding that its byte-order mark
/// says, or else in `encoding`, or else in UTF-8. Among line feeds, a stray carriage return ends no
/// line, so the lines are those that `wc -l` counts.
std::vector<std::string> read_lines(const Path& file, const std::string& encoding);

/// The same file as one text.
std::string read_unpacked_text(const Path& file, const std::string& encoding);

/// The same for some whole lines of a stream. Messages call the first of them `first_line`.
std::vector<std::string> decode_lines(std::string bytes, const std::string& name,
                                      const std::string& encoding, int64_t first_line);

/// Reads files whose lines belong together. Throws, with the counts, unless they have equally many.
/// Blank lines at the end of a longer file do not count.
std::vector<std::vector<std::string>> read_aligned_lines(const std::vector<Path>& files,
                                                         const std::string& encoding);

struct SentencePair {
  std::string source;
  std::string target;
  int64_t line = 0;  ///< In the user's file, from 1.
};

/// Each is a name in the table's header or, if the table has none, a number from 1.
struct PairColumns {
  std::string source;
  std::string target;
};

/// Reads two columns of a table whose cells are divided by tabs, commas, semicolons or bars.
std::vector<SentencePair> read_pair_table(const Path& file, const PairColumns& columns,
                                          const std::string& encoding);

}  // namespace limn
