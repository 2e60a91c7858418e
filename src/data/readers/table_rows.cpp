// Finds a table's delimiter and header. libcsv parses its lines.
#include <csv.h>
#include <fmt/format.h>

#include <algorithm>

#include "field_names.h"
#include "limn/core/limits.h"
#include "limn/process/interrupt.h"
#include "rows.h"
#include "text_input.h"

namespace limn {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
/// The delimiters that are rarest in captions come first, which settles a tie. A space splits a
/// line only once.
constexpr std::string_view kDelimiters = "\t|;, ";

struct Line {
  int64_t number = 0;
  std::string_view source;
  std::vector<std::string> cells;  ///< The cells, without any empty ones at the end.
  size_t width = 0;                ///< The number of cells, those included.

  template <class Test>
  bool has(const Test& test) const {
    return cells.size() > 1 && std::ranges::any_of(cells, test);
  }
};
using Lines = std::vector<Line>;

class LineReader {
 public:
  LineReader(std::string_view text, char delimiter) : unread_(text), delimiter_(delimiter) {
    csv_init(&parser_, CSV_STRICT);
    csv_set_delim(&parser_, delimiter == ' ' ? '\t' : delimiter);
  }
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;
  ~LineReader() { csv_free(&parser_); }

  /// Reads the next row that is not empty. A quoted cell may span several lines.
  bool next(Line& line) {
    while (!unread_.empty()) {
      line.number = number_;
      // Flickr's and Kaggle's files do not escape quotes, so a line that is not valid CSV is parsed
      // again without quoting.
      if (!parse(line, '"')) parse(line, '\0');
      number_ += 1 + std::ranges::count(line.source, '\n');
      if (line.cells.size() == 1) split_after_name(line);
      line.width = line.cells.size();
      while (!line.cells.empty() && line.cells.back().empty()) line.cells.pop_back();
      if (!line.cells.empty()) return true;
    }
    return false;
  }

 private:
  bool parse(Line& line, char quote) {
    const auto on_cell = [](void* bytes, size_t size, void* target) {
      auto& cells = static_cast<Line*>(target)->cells;
      if (cells.size() <= kMaxColumns) cells.emplace_back(trim({static_cast<char*>(bytes), size}));
    };
    const auto on_end = [](int, void* target) { static_cast<Line*>(target)->width = 1; };
    csv_fini(&parser_, nullptr, nullptr, nullptr);
    csv_set_opts(&parser_, CSV_STRICT | CSV_REPALL_NL);
    csv_set_quote(&parser_, quote);
    line.cells.clear();
    std::string_view rest = unread_;
    for (line.width = 0; line.width == 0;) {
      const bool is_first = rest.size() == unread_.size();
      const std::string_view part = take_line(rest);
      if (!is_first && (line.cells.size() > kMaxColumns || starts_a_row(part, line))) return false;
      if (csv_parse(&parser_, part.data(), part.size(), on_cell, on_end, &line) != part.size())
        return false;
      csv_parse(&parser_, "\n", 1, on_cell, on_end, &line);
      if (line.width == 0 && rest.empty()) return false;
      line.source = {unread_.begin(), part.end()};
    }
    unread_ = rest;
    for (std::string& cell : line.cells) {
      const bool is_quoted = cell.starts_with('"') && cell.find('"', 1) == cell.size() - 1;
      if (quote == '\0' && is_quoted) cell = cell.substr(1, cell.size() - 2);
    }
    return true;
  }

  /// Whether `part` looks like a new row. This keeps an unbalanced opening quote from swallowing
  /// the rows up to the next quote.
  bool starts_a_row(std::string_view part, const Line& open) const {
    const size_t end = part.find(parser_.delim_char);
    if (end == kNowhere || end > part.find('"') || open.cells.empty()) return false;
    const std::string_view first = trim(part.substr(0, end));
    return is_image_name(first) || (std::holds_alternative<int64_t>(to_id(first)) &&
                                    std::holds_alternative<int64_t>(to_id(open.cells[0])));
  }

  /// Splits a line of one cell after its file name, as when a tab has become spaces. The name may
  /// itself have spaces, so its extension marks where it ends.
  void split_after_name(Line& line) const {
    std::string text = line.cells[0];
    if (const size_t gap = text.find("\u00A0"); gap < text.find(' ')) text.erase(gap, 1)[gap] = ' ';
    size_t end = delimiter_ == '\t' || delimiter_ == ' ' ? text.find(' ') : kNowhere;
    while (end < 1000 && !is_image_name(text.substr(0, end))) end = text.find(' ', end + 1);
    if (end >= 1000) end = delimiter_ == ' ' ? text.find(' ') : kNowhere;
    if (end != kNowhere) line.cells = {text.substr(0, end), std::string(trim(text.substr(end)))};
  }

  csv_parser parser_{};
  std::string_view unread_;
  char delimiter_;
  int64_t number_ = 1;
};

struct Layout {
  char delimiter = '\t';
  std::optional<Line> header;
  Lines body;            ///< A sample of the lines after the header.
  int64_t evidence = 0;  ///< A score for how well the delimiter fits.
};

/// Counts the kinds of column, image and caption, that a line would name if it were the header.
int known_names(const Line& line, const ReadOptions& options) {
  const auto names_image = [&](const std::string& cell) {
    const Meaning meaning = meaning_of(cell).meaning;
    // "img_3" is an image's name, and not a column's.
    const bool is_numbered = cell.find_first_of("0123456789") != kNowhere;
    return ((meaning == Meaning::kImage || meaning == Meaning::kId) && !is_numbered) ||
           (has_letters(cell) && cell == options.image_column);
  };
  const auto names_caption = [&](const std::string& cell) {
    return (meaning_of(cell).meaning >= Meaning::kPrompt && !is_sentence(cell)) ||
           (has_letters(cell) && cell == options.caption_column);
  };
  return (line.has(names_image) ? 1 : 0) + (line.has(names_caption) ? 1 : 0);
}

/// Whether the line is a short name followed by a caption, which is the only sign of a table that
/// has no file names and no header. A plain word that could start a sentence does not count as a
/// name.
bool is_pair(const Line& line, char delimiter) {
  if (line.cells.size() < 2 || !line.has(has_letters)) return false;
  const std::string& name = line.cells[0];
  const bool is_word = std::ranges::all_of(name, [](unsigned char c) { return std::isalpha(c); });
  if (delimiter == ' ') return !is_word || (name.size() > 2 && name == ascii_lower_case(name));
  return delimiter == '\t' || name.find_first_of(" \t") == kNowhere;
}

Layout find_layout(std::string_view text, char delimiter, const ReadOptions& options) {
  Lines lines;
  LineReader reader(text, delimiter);
  for (Line line; lines.size() < kSampleRows && reader.next(line);) lines.push_back(line);
  const auto names_an_image = [](const Line& line) { return line.has(is_image_name); };
  const auto first_image = std::ranges::find_if(lines, names_an_image);
  const auto names = [&](const Line& line) { return known_names(line, options); };

  Layout layout{delimiter};
  auto header = std::ranges::find(lines.begin(), first_image, 2, names);
  auto start = std::ranges::find_if(lines, [](const Line& line) { return line.cells.size() > 1; });
  if (header != first_image) {
    layout.evidence = 4 * kSampleRows;
  } else if (first_image != lines.end()) {
    // Sentences just above the first file name are data too, unless one line may be a wordy header.
    for (start = first_image; start != lines.begin() && start[-1].has(is_sentence);) --start;
    const size_t column =
        std::ranges::find_if(first_image->cells, is_image_name) - first_image->cells.begin();
    if (first_image - start == 1 && column < start->cells.size() &&
        start->cells[column].find_first_of(".0123456789") == kNowhere)
      start = first_image;
    header = start != lines.begin() && start[-1].cells.size() > 1 ? start - 1 : lines.end();
  } else if (start != lines.end()) {
    const auto pairs = std::ranges::count_if(lines, [&](auto& l) { return is_pair(l, delimiter); });
    const bool is_named = names(*start) == 1 && !start->has(is_sentence) && delimiter != ' ';
    if (!is_named && 2 * pairs <= std::ssize(lines)) return layout;
    // A word above a column of numbers is that column's header.
    const bool is_above_numbers = start + 1 != lines.end() && has_letters(start->cells[0]) &&
                                  !has_letters(start[1].cells[0]) && !start->has(is_sentence);
    if (is_named || is_above_numbers) header = start;
    layout.evidence = 1;
  }
  if (header != lines.end()) layout.header = *header;
  layout.body.assign(layout.header ? header + 1 : start, lines.end());
  // A file name may contain a comma or a semicolon, but that more often means that the delimiter is
  // wrong and two cells have been joined.
  const auto is_plain_name = [](std::string_view cell) {
    return is_image_name(cell) && cell.find_first_of(",;") == kNowhere;
  };
  for (const Line& line : layout.body)
    layout.evidence += (names_an_image(line) ? 1 : 0) + (line.has(is_plain_name) ? 1 : 0);
  return layout;
}

/// Returns the line's source text from this column on, with its delimiters.
std::string_view rest_of(const Line& line, size_t column, char delimiter) {
  int64_t delimiters = static_cast<int64_t>(column);
  for (size_t i = 0; i < column; ++i) delimiters += std::ranges::count(line.cells[i], delimiter);
  std::string_view rest = line.source;
  for (; delimiters > 0; --delimiters) rest.remove_prefix(rest.find(delimiter) + 1);
  return rest.substr(0, rest.find_last_not_of(std::string{delimiter, ' '}) + 1);
}

/// Guesses the number of columns of a table without a header. Commas in captions only add cells, so
/// it is the smallest width that at least a fifth of the lines have. A comma before a space, as in
/// "a.jpg,A dog, running", belongs to the caption.
size_t width_of(const Layout& layout) {
  std::map<size_t, size_t> lines_of_width;
  for (const Line& line : layout.body) {
    const auto is_spaced = [&](size_t column) {
      return rest_of(line, column, layout.delimiter).starts_with(' ');
    };
    const bool may_run_on = line.cells.size() > 2 && layout.delimiter != '\t' &&
                            is_image_name(line.cells[0]) && !is_spaced(1);
    size_t width = 2;
    while (width < line.cells.size() && !(may_run_on && is_spaced(width))) ++width;
    ++lines_of_width[width];
  }
  for (const auto& [width, lines] : lines_of_width) {
    if (5 * lines >= layout.body.size()) return width;
  }
  return lines_of_width.rbegin()->first;
}

std::vector<std::string> column_names(const Layout& layout) {
  if (!layout.header) return std::vector<std::string>(width_of(layout));
  std::vector<std::string> names = layout.header->cells;
  names.resize(layout.header->width);
  // R numbers its rows, and leaves that column out of the header.
  const auto is_numbered = [&](const Line& line) {
    return line.width == names.size() + 1 && line.source[0] == '"' && !has_letters(line.cells[0]);
  };
  if (std::ranges::all_of(layout.body, is_numbered)) names.emplace(names.begin());
  return names;
}

}  // namespace

void read_table(std::string_view text, const ReadOptions& options, Rows& rows) {
  Layout layout;
  for (const char delimiter : kDelimiters) {
    Layout tried = find_layout(text, delimiter, options);
    if (tried.evidence > layout.evidence) layout = std::move(tried);
  }
  if (layout.body.empty()) return;
  rows.unit = "line";
  rows.is_table = true;
  rows.has_names = layout.header.has_value();
  rows.may_be_cut = !layout.header && layout.delimiter != '\t';
  for (const std::string& name : column_names(layout)) {
    const bool is_own = !name.empty() && !rows.index_of.contains(name);
    rows.fields.push_back(
        {is_own ? name : std::string(trim(fmt::format("{} {}", name, rows.fields.size() + 1)))});
    rows.index_of.emplace(rows.fields.back().name, rows.fields.size() - 1);
  }

  const size_t columns = rows.fields.size();
  LineReader reader(text, layout.delimiter);
  for (Line line; reader.next(line);) {
    throw_if_interrupted();
    if (line.number < layout.body[0].number ||
        (layout.header && line.cells == layout.header->cells))
      continue;
    rows.start_row(line.number);
    if (line.cells.size() > kMaxColumns) {
      rows.mark_bad(fmt::format("has more cells than the limit of {}", kMaxColumns));
    } else if (line.cells.size() > columns) {
      rows.mark_bad(
          fmt::format("has {} cells where the table has {}; put a caption in double quotes, and "
                      "name every column",
                      line.cells.size(), columns));
      const std::string_view rest = trim(rest_of(line, columns - 1, layout.delimiter));
      const bool was_quoted = rest.starts_with('"') && !line.cells[columns - 1].starts_with('"');
      rows.rows.back().runs_on = layout.delimiter > ' ' && !was_quoted;
      line.cells[columns - 1] = rest;
    }
    for (uint32_t i = 0; i < std::min(columns, line.width); ++i)
      add_cell(rows, i, i < line.cells.size() ? line.cells[i] : std::string_view());
  }
}

}  // namespace limn
