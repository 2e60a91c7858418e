#include "table_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <span>

#include "field_names.h"
#include "limn/core/error.h"
#include "limn/formats/caption_file.h"

namespace limn {
namespace {

/// Rarest in captions first, which settles a tie.
constexpr std::string_view kDelimiters = "\t|;,";
constexpr size_t kSampleRows = 500;

using Rows = std::span<const Row>;

/// Numbers, dates and the like have no letters.
bool has_letters(std::string_view cell) {
  return std::ranges::any_of(cell, [](unsigned char c) { return c >= 0x80 || std::isalpha(c); });
}

bool is_prose(std::string_view cell) {
  return has_letters(cell) && !looks_like_image_name(cell) && !parse_split(cell) &&
         !cell.starts_with("http://") && !cell.starts_with("https://");
}

bool has_several_words(std::string_view cell) {
  // Some scripts have no spaces, and all of those take three bytes a character.
  return is_prose(cell) &&
         std::ranges::any_of(cell, [](unsigned char c) { return c == ' ' || c >= 0xE0; });
}

template <class Test>
int64_t count_cells(Rows rows, size_t column, const Test& test) {
  return std::ranges::count_if(rows, [&](const Row& row) { return test(row.at(column)); });
}

template <class Test>
bool mostly(Rows rows, size_t column, const Test& test) {
  const auto filled = [](std::string_view cell) { return !cell.empty(); };
  return 2 * count_cells(rows, column, test) > count_cells(rows, column, filled);
}

bool names_an_image(const Row& row) {
  return row.cells.size() > 1 && std::ranges::any_of(row.cells, looks_like_image_name, &Cell::text);
}

bool has_field(const Row& row, Field field) {
  return std::ranges::any_of(
      row.cells, [&](const Cell& cell) { return recognize_field(cell.text).field == field; });
}

bool is_known_header(const Row& row) {
  return has_field(row, Field::kCaption) &&
         (has_field(row, Field::kFile) || has_field(row, Field::kId));
}

/// The columns with that field's best name.
std::vector<size_t> columns_named(const std::optional<Row>& header, Field field) {
  std::map<int, std::vector<size_t>> by_rank;
  for (size_t column = 0; header && column < header->cells.size(); ++column) {
    const FieldName name = recognize_field(header->at(column));
    if (name.field == field) by_rank[name.rank].push_back(column);
  }
  return by_rank.empty() ? std::vector<size_t>() : by_rank.begin()->second;
}

std::optional<size_t> column_named(const std::optional<Row>& header, Field field) {
  const std::vector<size_t> columns = columns_named(header, field);
  return columns.empty() ? std::nullopt : std::optional(columns.front());
}

/// The first rows under one delimiter.
struct Reading {
  char delimiter;
  std::optional<Row> header;
  std::vector<Row> body;
  int64_t evidence = 0;  ///< That the delimiter is the right one.
};

/// Without a header or file names, only a short name before a caption is plain enough.
void try_as_pairs(Reading& reading) {
  const auto is_pair = [&](const Row& row) {
    return row.cells.size() >= 2 && has_letters(row.at(1)) &&
           (reading.delimiter == '\t' || row.at(0).find_first_of(" \t") == std::string_view::npos);
  };
  const int64_t pairs = std::ranges::count_if(reading.body, is_pair);
  if (2 * pairs <= std::ssize(reading.body)) return;
  reading.evidence = 1;
  const Rows rest = Rows(reading.body).subspan(1);
  if (!rest.empty() && has_letters(reading.body.front().at(0)) && !mostly(rest, 0, has_letters)) {
    reading.header = reading.body.front();
    reading.body.erase(reading.body.begin());
  }
}

Reading read_sample(std::string_view text, char delimiter) {
  Reading reading{delimiter};
  std::vector<Row>& rows = reading.body;
  for (RowReader reader(text, delimiter); rows.size() < kSampleRows;) {
    std::optional<Row> row = reader.next();
    if (!row) break;
    rows.push_back(std::move(*row));
  }
  const auto first_image = std::ranges::find_if(rows, names_an_image);
  auto header = std::find_if(rows.begin(), first_image, is_known_header);
  if (header != first_image) {
    reading.evidence = 2 * kSampleRows;
  } else if (first_image == rows.end()) {
    try_as_pairs(reading);
    return reading;
  } else if (first_image != rows.begin() && std::prev(first_image)->cells.size() > 1) {
    --header;
  }
  const bool headed = header != first_image;
  if (headed) reading.header = *header;
  rows.erase(rows.begin(), header + (headed ? 1 : 0));
  // A name may have a comma, but under the wrong delimiter it gets one from its neighbour.
  const auto is_plain_name = [](std::string_view cell) {
    return looks_like_image_name(cell) && cell.find(',') == std::string_view::npos;
  };
  reading.evidence += 1;
  for (const Row& row : rows) {
    if (names_an_image(row))
      reading.evidence += std::ranges::any_of(row.cells, is_plain_name, &Cell::text) ? 2 : 1;
  }
  return reading;
}

/// Without a header, that of the narrowest rows that are not rare: commas in unquoted captions only
/// ever add cells.
size_t width_of(const Reading& reading) {
  if (reading.header) return reading.header->cells.size();
  std::map<size_t, size_t> rows_of_width;
  for (const Row& row : reading.body) ++rows_of_width[std::max<size_t>(2, row.cells.size())];
  for (const auto& [width, rows] : rows_of_width) {
    if (5 * rows >= reading.body.size()) return width;
  }
  return rows_of_width.rbegin()->first;
}

/// Cells that end as images' names do outweigh any header.
void find_image_columns(Rows body, TableLayout& layout) {
  const auto is_local = [](std::string_view cell) {
    return looks_like_image_name(cell) && cell.find("://") == std::string_view::npos;
  };
  const std::optional<size_t> named = column_named(layout.header, Field::kFile);
  layout.id = column_named(layout.header, Field::kId);
  if (named && mostly(body, *named, is_local)) layout.file = named;
  for (size_t column = 0; !layout.file && column < layout.columns; ++column) {
    if (mostly(body, column, is_local)) layout.file = column;
  }
  if (!layout.file) layout.file = named;
  if (!layout.file && !layout.id) layout.file = 0;
  if (layout.id == layout.file) layout.id.reset();
  // Karpathy's filepath is the folder of his filename.
  if (named && named != layout.file && bare_name(layout.header->at(*named)) == "filepath") {
    layout.folder = named;
  }
}

void find_split_column(Rows body, TableLayout& layout) {
  const auto is_split = [](std::string_view cell) { return parse_split(cell).has_value(); };
  const std::optional<size_t> named = column_named(layout.header, Field::kSplit);
  if (named &&
      (bare_name(layout.header->at(*named)) == "split" || mostly(body, *named, is_split))) {
    layout.split = named;
  }
  for (size_t column = 0; !layout.split && column < layout.columns; ++column) {
    if (column != layout.file && mostly(body, column, is_split)) layout.split = column;
  }
}

void find_caption_columns(Rows body, TableLayout& layout, const Path& file) {
  layout.captions = columns_named(layout.header, Field::kCaption);
  // A column called "caption" may only number them.
  std::erase_if(layout.captions,
                [&](size_t column) { return count_cells(body, column, has_letters) == 0; });
  if (!layout.captions.empty()) return;
  const auto columns_where = [&](bool (*test)(std::string_view)) {
    std::vector<size_t> columns;
    for (size_t column = 0; column < layout.columns; ++column) {
      const bool taken = column == layout.file || column == layout.folder || column == layout.id;
      if (!taken && mostly(body, column, test)) columns.push_back(column);
    }
    return columns;
  };
  layout.captions = columns_where(has_several_words);
  if (layout.captions.empty()) layout.captions = columns_where(is_prose);
  const auto is_sibling = [&](size_t column) {
    return layout.header &&
           bare_name(layout.header->at(column)) == bare_name(layout.header->at(layout.captions[0]));
  };
  if (layout.captions.size() < 2 || std::ranges::all_of(layout.captions, is_sibling)) return;
  throw Error(fmt::format(
      "line {} of {} has text in columns {} and {}, and nothing says which is the caption; in a "
      "header row, call the right one caption, or several caption_1, caption_2 and so on",
      layout.header ? layout.header->line : body.front().line, file.string(),
      layout.captions[0] + 1, layout.captions[1] + 1));
}

}  // namespace

std::optional<TableLayout> find_table_layout(std::string_view text, const Path& file) {
  Reading best{};
  for (const char delimiter : kDelimiters) {
    Reading reading = read_sample(text, delimiter);
    if (reading.evidence > best.evidence) best = std::move(reading);
  }
  const auto give_up = [&]() -> std::optional<TableLayout> {
    if (!best.header || !is_known_header(*best.header)) return std::nullopt;
    throw Error(
        fmt::format("line {} of {} names a column of captions, but the rows below have none",
                    best.header->line, file.string()));
  };
  if (best.body.empty()) return give_up();
  TableLayout layout{.delimiter = best.delimiter,
                     .header = best.header,
                     .first_line = best.body.front().line,
                     .columns = width_of(best)};
  find_image_columns(best.body, layout);
  find_split_column(best.body, layout);
  find_caption_columns(best.body, layout, file);
  return layout.captions.empty() ? give_up() : layout;
}

}  // namespace limn
