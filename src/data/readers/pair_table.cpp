// Sentence pairs from two columns of a table. Both columns are prose, so nothing tells them apart
// but the user's word.
#include <csv.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>

#include "limn/data/text_lines.h"
#include "limn/text/tokenizer.h"
#include "text_input.h"

namespace limn {
namespace {

struct TableRow {
  int64_t line = 1;
  std::vector<std::string> cells;
};

struct ParsedTable {
  std::vector<TableRow> rows;
  int64_t line = 1;       ///< Where the parser stopped.
  bool is_whole = false;  ///< False if a quote is out of place.
};

ParsedTable parse_table(std::string_view text, char delimiter, char quote) {
  const auto on_cell = [](void* bytes, size_t size, void* table) {
    static_cast<ParsedTable*>(table)->rows.back().cells.emplace_back(
        trim({static_cast<char*>(bytes), size}));
  };
  const auto on_end = [](int, void* table) {
    static_cast<ParsedTable*>(table)->rows.push_back({});
  };
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI);
  csv_set_delim(&parser, delimiter);
  csv_set_quote(&parser, quote);
  ParsedTable table{.rows = {{}}};
  for (size_t rows_before = 0; !text.empty(); ++table.line) {
    if (std::exchange(rows_before, table.rows.size()) < table.rows.size())
      table.rows.back().line = table.line;
    const std::string line = std::string(take_line(text)) + '\n';
    if (trim(line).empty() && table.rows.back().line == table.line) rows_before = 0;
    if (csv_parse(&parser, line.data(), line.size(), on_cell, on_end, &table) < line.size()) break;
    table.is_whole = text.empty() && csv_fini(&parser, on_cell, on_end, &table) == 0;
  }
  csv_free(&parser);
  table.line = table.rows.back().line;
  std::erase_if(table.rows, [](const TableRow& row) {
    return std::ranges::all_of(row.cells, &std::string::empty);
  });
  return table;
}

/// A program quotes either all text, or only the cells that hold a delimiter or a quote.
bool has_needless_quotes(const ParsedTable& verbatim) {
  const auto is_quoted = [](const std::string& cell) {
    return cell.size() > 2 && cell.starts_with('"') && cell.ends_with('"');
  };
  bool has_plain_row = false;
  bool has_needless = false;
  for (const TableRow& row : verbatim.rows) {
    has_plain_row |= row.cells.size() > 1 &&
                     std::ranges::none_of(row.cells, [](auto& c) { return c.starts_with('"'); });
    for (const std::string& cell : row.cells)
      has_needless |= is_quoted(cell) && cell.find_first_of("\",;", 1) == cell.size() - 1;
  }
  return has_plain_row && has_needless;
}

/// Corpora divided by tabs seldom escape their quotes, but spreadsheets do. Needless quotes show
/// the first kind, as does a quoted cell that has swallowed a tab.
ParsedTable parse_table(std::string_view text, char delimiter) {
  ParsedTable quoted = parse_table(text, delimiter, '"');
  if (delimiter != '\t') return quoted;
  const auto has_tab = [](const TableRow& row) {
    return std::ranges::any_of(row.cells,
                               [](auto& c) { return c.find('\t') != std::string::npos; });
  };
  const bool is_sound = quoted.is_whole && std::ranges::none_of(quoted.rows, has_tab);
  ParsedTable verbatim = parse_table(text, delimiter, '\0');
  return is_sound && !has_needless_quotes(verbatim) ? quoted : verbatim;
}

std::optional<size_t> column_number(const std::string& name) {
  size_t number = 0;
  const char* end = name.data() + name.size();
  const bool is_number = std::from_chars(name.data(), end, number).ptr == end && number > 0;
  return is_number ? std::optional(number - 1) : std::nullopt;
}

struct PairLayout {
  ParsedTable table;
  size_t first_row = 0;  ///< Of the pairs.
  size_t source = 0;
  size_t target = 0;
  size_t width = 0;
  int64_t fitting_rows = 0;  ///< Those that have as many cells as the first.
};

std::optional<PairLayout> find_columns(ParsedTable table, const PairColumns& columns) {
  PairLayout layout{std::move(table)};
  const std::vector<TableRow>& rows = layout.table.rows;
  const auto find = [](const TableRow& row, const std::string& name) -> size_t {
    auto found = std::ranges::find(row.cells, name);
    if (found == row.cells.end())
      found = std::ranges::find(row.cells, folded_text(name), folded_text);
    return found - row.cells.begin();
  };
  auto first = rows.begin();
  const auto source = column_number(columns.source);
  const auto target = column_number(columns.target);
  if (!source || !target) {
    // A title may stand above the header.
    first = std::ranges::find_if(rows, [&](const TableRow& row) {
      return std::max(find(row, columns.source), find(row, columns.target)) < row.cells.size();
    });
    layout.first_row = first - rows.begin() + 1;
  } else if (!rows.empty() && rows[0].cells.size() == 1) {
    // The first pair may lack a side.
    first = std::ranges::find_if(rows, [](const TableRow& row) { return row.cells.size() > 1; });
    if (first - rows.begin() > 1) return std::nullopt;
  }
  if (first == rows.end()) return std::nullopt;
  layout.source = source && target ? *source : find(*first, columns.source);
  layout.target = source && target ? *target : find(*first, columns.target);
  layout.width = first->cells.size();
  layout.fitting_rows = std::count_if(
      first, rows.end(), [&](const TableRow& row) { return row.cells.size() == layout.width; });
  if (std::max(layout.source, layout.target) >= layout.width) return std::nullopt;
  return layout;
}

PairLayout choose_layout(const Path& file, std::string_view text, const PairColumns& columns) {
  std::optional<PairLayout> best;
  for (const char delimiter : std::string_view("\t;|,")) {
    std::optional<PairLayout> tried = find_columns(parse_table(text, delimiter), columns);
    if (tried && (!best || tried->fitting_rows > best->fitting_rows)) best = std::move(tried);
    if (best && delimiter == '\t') break;
  }
  if (best) return std::move(*best);
  throw UsageError(
      fmt::format("{} has no columns '{}' and '{}'; ``source_column`` and ``target_column`` take "
                  "names from its "
                  "header or, if it has none, numbers from 1. Its first line is: {:.200}",
                  file.string(), columns.source, columns.target, escape_controls(take_line(text))));
}

}  // namespace

std::vector<SentencePair> read_pair_table(const Path& file, const PairColumns& columns,
                                          const std::string& encoding) {
  const std::string text = read_unpacked_text(file, encoding);
  PairLayout layout = choose_layout(file, text, columns);
  if (!layout.table.is_whole) {
    throw Error(fmt::format(
        "line {} of {} has a quote out of place; save the table from a spreadsheet, or divide its "
        "cells by tabs",
        layout.table.line, file.string()));
  }
  std::vector<SentencePair> pairs;
  for (auto& [line, cells] : std::span(layout.table.rows).subspan(layout.first_row)) {
    while (cells.size() > layout.width && cells.back().empty()) cells.pop_back();
    if (cells.size() > layout.width) {
      throw Error(fmt::format(
          "line {} of {} has {} cells where the table has {}; put each sentence in double quotes",
          line, file.string(), cells.size(), layout.width));
    }
    cells.resize(layout.width);
    // Files that were joined with cat have their header again.
    if (layout.first_row > 0 && folded_text(cells[layout.source]) == folded_text(columns.source) &&
        folded_text(cells[layout.target]) == folded_text(columns.target))
      continue;
    pairs.push_back({std::move(cells[layout.source]), std::move(cells[layout.target]), line});
  }
  return pairs;
}

}  // namespace limn
