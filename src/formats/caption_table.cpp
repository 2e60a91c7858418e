#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "caption_layouts.h"
#include "cell_lists.h"
#include "limn/core/interrupt.h"
#include "limn/formats/limits.h"
#include "table_layout.h"
#include "text_input.h"

namespace limn {
namespace {

/// A spreadsheet may write 42 as 42.0, while 007 is a name.
ImageId to_id(std::string_view cell) {
  const std::string_view digits = cell.substr(0, cell.size() - (cell.ends_with(".0") ? 2 : 0));
  int64_t number = 0;
  std::from_chars(digits.begin(), digits.end(), number);
  return std::to_string(number) == digits ? ImageId(number) : ImageId(std::string(cell));
}

/// What spreadsheets, R and pandas write for no value.
bool is_missing(std::string_view cell) {
  constexpr std::array kMarks{"", "NA", "N/A", "#N/A", "nan", "NaN", "NULL"};
  return std::ranges::count(kMarks, cell) > 0;
}

/// Extra cells can only belong to an unquoted caption that comes last, and no caption has a tab.
bool caption_runs_on(const Row& row, const TableLayout& layout) {
  return layout.delimiter != '\t' && layout.captions == std::vector{layout.columns - 1} &&
         !row.cells[layout.columns - 1].quoted;
}

/// Empty if the row can be used.
std::string fault_of(const Row& row, const TableLayout& layout) {
  const std::string_view name = row.at(layout.file ? *layout.file : *layout.id);
  if (name.empty()) return "names no image";
  if (row.cells.size() == 1 && !looks_like_image_name(name)) {
    return "is not an image's name and a caption";
  }
  if (row.cells.size() > kMaxColumns) {
    return fmt::format("has more cells than the limit of {}", kMaxColumns);
  }
  if (!is_utf8(row.rest(0))) return "is not UTF-8, unlike the rest; save the file as UTF-8";
  if (row.cells.size() > layout.columns && !caption_runs_on(row, layout)) {
    return fmt::format(
        "has {} cells where the table has {}; put a caption in double quotes, and name every "
        "column",
        row.cells.size(), layout.columns);
  }
  const auto lacks_caption = [&](size_t column) { return is_missing(row.at(column)); };
  if (row.cells.size() > layout.columns || !std::ranges::all_of(layout.captions, lacks_caption))
    return "";
  return fmt::format("has no caption for {}", name);
}

CaptionedImage read_row(const Row& row, const TableLayout& layout) {
  CaptionedImage image;
  if (layout.file) {
    const Path folder = layout.folder ? row.at(*layout.folder) : "";
    image.file_path = tidy_path(folder / without_caption_number(row.at(*layout.file)));
  }
  if (layout.id && !row.at(*layout.id).empty()) image.id = to_id(row.at(*layout.id));
  if (layout.split) set_split(image, row.at(*layout.split));
  for (const size_t column : layout.captions) {
    const std::string_view cell =
        row.cells.size() > layout.columns ? row.rest(column) : row.at(column);
    if (is_missing(cell)) continue;
    for (std::string& caption : texts_in_cell(cell)) image.captions.push_back(std::move(caption));
  }
  return image;
}

bool repeats_header(const Row& row, const TableLayout& layout) {
  return layout.header &&
         std::ranges::equal(row.cells, layout.header->cells, {}, &Cell::text, &Cell::text);
}

}  // namespace

std::optional<CaptionSet> parse_caption_table(std::string_view text, const Path& file) {
  const std::optional<TableLayout> layout = find_table_layout(text, file);
  if (!layout) return std::nullopt;
  CaptionSet set{.in_rows = true};
  RowReader reader(text, layout->delimiter);
  while (const std::optional<Row> row = reader.next()) {
    throw_if_interrupted();
    if (row->line < layout->first_line || repeats_header(*row, *layout)) continue;
    const auto place = [&] { return fmt::format("line {} of {}", row->line, file.string()); };
    if (const std::string fault = fault_of(*row, *layout); !fault.empty()) {
      set.strays.push_back({file, fmt::format("{} {}", place(), fault)});
      continue;
    }
    CaptionedImage& image = set.images.emplace_back(read_row(*row, *layout));
    check_captions(image);
    if (!image.problem.empty()) image.problem = fmt::format("{} {}", place(), image.problem);
  }
  return set;
}

}  // namespace limn
