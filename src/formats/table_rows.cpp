#include "table_rows.h"

#include <algorithm>

#include "limn/formats/image.h"
#include "limn/formats/limits.h"
#include "text_input.h"

namespace limn {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == kNowhere;
}

/// An editor may have turned a tab into spaces. The name's form still shows where it ends.
void split_after_name(Row& row) {
  const std::string_view line = trim(row.cells.front().source);
  const size_t mark = line.find('#');
  for (const size_t end : {line.find(' '), line.find(' ', mark)}) {
    if (end == kNowhere || !looks_like_image_name(line.substr(0, end))) continue;
    const std::string_view name = line.substr(0, end);
    const std::string_view caption = trim(line.substr(end));
    row.cells = {{std::string(name), name}, {std::string(caption), caption}};
    return;
  }
}

}  // namespace

std::string_view without_caption_number(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  const bool numbered = mark != kNowhere && mark > 0 && name[mark] == '#' && mark + 1 < name.size();
  return numbered ? name.substr(0, mark) : name;
}

bool looks_like_image_name(std::string_view cell) {
  if (cell.find_first_of("\t|\n") != kNowhere) return false;
  const std::string_view name = without_caption_number(cell);
  return has_image_ending(name) || (name != cell && name.find(' ') == kNowhere);
}

std::string_view Row::at(size_t column) const {
  return column < cells.size() ? cells[column].text : std::string_view();
}

std::string_view Row::rest(size_t column) const {
  return trim({cells.at(column).source.begin(), cells.back().source.end()});
}

std::optional<Row> RowReader::next() {
  while (!unread_.empty()) {
    Row row{.line = line_};
    for (bool more = true; more;) {
      row_starts_with_id_ = is_number(row.at(0));
      Cell cell = take_cell();
      if (row.cells.size() <= kMaxColumns) row.cells.push_back(std::move(cell));
      more = unread_.starts_with(delimiter_);
      unread_.remove_prefix(unread_.starts_with("\r\n") ? 2 : std::min<size_t>(1, unread_.size()));
    }
    ++line_;
    if (row.cells.size() == 1 && delimiter_ == '\t') split_after_name(row);
    row.width = row.cells.size();
    while (!row.cells.empty() && row.cells.back().text.empty()) row.cells.pop_back();
    if (!row.cells.empty()) return row;
  }
  return std::nullopt;
}

bool RowReader::ends_cell(size_t at) const {
  return at >= unread_.size() || unread_[at] == delimiter_ || unread_[at] == '\n' ||
         unread_[at] == '\r';
}

Cell RowReader::take_cell() {
  if (std::optional<Cell> quoted = take_quoted_cell()) return std::move(*quoted);
  size_t end = 0;
  while (!ends_cell(end)) ++end;
  const std::string_view source = unread_.substr(0, end);
  unread_.remove_prefix(end);
  return {std::string(trim(source)), source};
}

std::optional<Cell> RowReader::take_quoted_cell() {
  size_t at = unread_.find_first_not_of(' ');
  if (at == kNowhere || unread_[at] != '"') return std::nullopt;
  std::string text;
  for (bool doubled = true; doubled;) {
    const size_t quote = unread_.find('"', at + 1);
    if (quote == kNowhere) return std::nullopt;
    doubled = unread_.substr(quote).starts_with(R"("")");
    text += unread_.substr(at + 1, quote - at - (doubled ? 0 : 1));
    at = quote + 1;
  }
  at = std::min(unread_.find_first_not_of(' ', at), unread_.size());
  if (!ends_cell(at) || swallows_a_row(text)) return std::nullopt;
  line_ += std::ranges::count(text, '\n');
  std::erase(text, '\r');
  const std::string_view source = unread_.substr(0, at);
  unread_.remove_prefix(at);
  return Cell{std::string(trim(text)), source, true};
}

/// A caption that only starts with a quote must not run on into one that only ends with one.
bool RowReader::swallows_a_row(std::string_view text) const {
  const std::string ends{delimiter_, '\n', '\r'};
  for (size_t at = text.find_first_of("\r\n"); at != kNowhere;) {
    const size_t end = text.find_first_of(ends, at + 1);
    if (end == kNowhere) return false;
    const std::string_view piece = trim(text.substr(at + 1, end - at - 1));
    const bool is_id = row_starts_with_id_ && text[at] != delimiter_ && is_number(piece);
    if (text[end] == delimiter_ && (is_id || looks_like_image_name(piece))) return true;
    at = end;
  }
  return false;
}

}  // namespace limn
