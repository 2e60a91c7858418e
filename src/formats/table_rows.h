// Delimited text as it is really written. Spreadsheets quote a cell and double its quotes, while
// Flickr's and Kaggle's files leave quotes as they come. A cell is taken as quoted only if its
// quotes are well formed, which reads both, where CSV libraries refuse one or mangle it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace limn {

struct Cell {
  std::string text;         ///< Trimmed and unquoted.
  std::string_view source;  ///< As it is written.
  bool quoted = false;
};

struct Row {
  int64_t line = 0;         ///< From 1.
  std::vector<Cell> cells;  ///< Without empty ones at the end, and at most kMaxColumns + 1.
  size_t width = 0;         ///< With them.

  /// Empty past the end.
  std::string_view at(size_t column) const;
  /// The row as it is written from this column on, delimiters and all.
  std::string_view rest(size_t column) const;
};

class RowReader {
 public:
  RowReader(std::string_view text, char delimiter) : unread_(text), delimiter_(delimiter) {}

  /// The next that is not empty.
  std::optional<Row> next();

 private:
  Cell take_cell();
  std::optional<Cell> take_quoted_cell();
  bool ends_cell(size_t at) const;
  bool swallows_a_row(std::string_view text) const;

  std::string_view unread_;
  char delimiter_;
  int64_t line_ = 1;
  bool row_starts_with_id_ = false;
};

/// "dog.jpg#3" gives "dog.jpg". Other names stay as they are.
std::string_view without_caption_number(std::string_view name);
/// "dog.jpg", or Flickr's "dog#3".
bool looks_like_image_name(std::string_view cell);

}  // namespace limn
