#include "table_layout.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "field_names.h"
#include "limn/core/error.h"
#include "limn/core/log.h"
#include "limn/formats/caption_file.h"
#include "limn/formats/limits.h"
#include "table_sample.h"

namespace limn {
namespace {

using Columns = std::vector<size_t>;

bool is_address(std::string_view cell) {
  return cell.starts_with("http://") || cell.starts_with("https://");
}
bool is_local_image(std::string_view cell) {
  return looks_like_image_name(cell) && !is_address(cell);
}
bool is_split(std::string_view cell) { return parse_split(cell).has_value(); }
bool is_filled(std::string_view /*cell*/) { return true; }

bool is_prose(std::string_view cell) {
  return has_letters(cell) && !looks_like_image_name(cell) && !is_split(cell) && !is_address(cell);
}

/// In "a.jpg,A dog, running" the space shows that the second comma is the caption's own.
size_t cells_before_prose_commas(const Row& row) {
  const auto is_spaced = [](const Cell& cell) { return cell.source.starts_with(' '); };
  if (row.cells.size() < 3 || is_spaced(row.cells[1])) return std::max<size_t>(2, row.cells.size());
  return std::find_if(row.cells.begin() + 2, row.cells.end(), is_spaced) - row.cells.begin();
}

/// Without a header, that of the narrowest rows that are not rare: commas in unquoted captions only
/// ever add cells.
size_t width_of(const TableSample& table) {
  if (table.header) return std::min(table.header->width, kMaxColumns);
  std::map<size_t, size_t> rows_of_width;
  for (const Row& row : table.body) {
    const bool may_run_on = table.delimiter != '\t' && looks_like_image_name(row.at(0));
    ++rows_of_width[may_run_on ? cells_before_prose_commas(row)
                               : std::max<size_t>(2, row.cells.size())];
  }
  for (const auto& [width, rows] : rows_of_width) {
    if (5 * rows >= table.body.size()) return width;
  }
  return rows_of_width.rbegin()->first;
}

class ColumnFinder {
 public:
  ColumnFinder(const TableSample& table, const Path& file)
      : table_(table),
        file_(file),
        layout_{.delimiter = table.delimiter,
                .header = table.header,
                .first_line = table.body.front().line,
                .columns = width_of(table)} {}

  TableLayout find() {
    find_image();
    find_split();
    find_captions();
    return layout_;
  }

 private:
  /// Of those that have no part yet.
  template <class Test>
  Columns columns_where(const Test& test) const {
    Columns columns;
    for (size_t column = 0; column < layout_.columns; ++column) {
      const bool taken = column == layout_.file || column == layout_.folder ||
                         column == layout_.id || column == layout_.split;
      if (!taken && test(column)) columns.push_back(column);
    }
    return columns;
  }

  Columns filled_with(bool (*test)(std::string_view)) const {
    return columns_where([&](size_t column) { return table_.mostly(column, test); });
  }

  /// Those of `columns` that have the field's best name.
  Columns best_named(Field field, const Columns& columns) const {
    std::map<int, Columns> by_rank;
    for (const size_t column : columns) {
      const FieldName name = recognize_field(table_.name_of(column));
      if (name.field == field) by_rank[name.rank].push_back(column);
    }
    return by_rank.empty() ? Columns() : by_rank.begin()->second;
  }

  std::optional<size_t> first_named(Field field, const Columns& columns) const {
    const Columns named = best_named(field, columns);
    return named.empty() ? std::nullopt : std::optional(named.front());
  }

  [[noreturn]] void refuse(const Columns& rivals, std::string_view part) const {
    throw Error(
        fmt::format("line {} of {}: columns {} and {} could both be the {}; in a header row, call "
                    "the right one "
                    "{}{}",
                    table_.header ? table_.header->line : layout_.first_line, file_.string(),
                    std::min(rivals[0], rivals[1]) + 1, std::max(rivals[0], rivals[1]) + 1, part,
                    part, part == "caption" ? ", or several caption_1, caption_2 and so on" : ""));
  }

  /// Cells that end as images' names do outweigh any header.
  void find_image() {
    const Columns images = filled_with(is_local_image);
    layout_.file = first_named(Field::kFile, images);
    if (!layout_.file) layout_.file = first_named(Field::kId, images);
    if (!layout_.file && images.size() > 1) refuse(images, "image");
    if (!layout_.file && !images.empty()) layout_.file = images.front();
    if (layout_.file) {
      const Columns folders = columns_where([&](size_t column) {
        return names_a_folder(table_.name_of(column)) &&
               !table_.mostly(column, looks_like_image_name);
      });
      if (!folders.empty()) layout_.folder = folders.front();
    } else {
      layout_.file = first_named(Field::kFile, filled_with(is_filled));
    }
    layout_.id = first_named(Field::kId, filled_with(is_filled));
    if (layout_.file || layout_.id) return;
    // A column without a name in a header is pandas' index.
    const Columns unknown = columns_where([&](size_t column) {
      const std::string_view name = table_.name_of(column);
      return !table_.header || (!name.empty() && recognize_field(name).field == Field::kOther);
    });
    layout_.file = unknown.empty() ? 0 : unknown.front();
  }

  void find_split() {
    const Columns splits = filled_with(is_split);
    const Columns called_so =
        columns_where([&](size_t column) { return bare_name(table_.name_of(column)) == "split"; });
    layout_.split = called_so.empty() ? first_named(Field::kSplit, splits) : called_so.front();
    // A column of classes may have a train among them.
    for (const size_t column : splits) {
      const auto fits = [&](const Row& row) {
        return row.at(column).empty() || is_split(row.at(column));
      };
      if (!layout_.split && std::ranges::all_of(table_.body, fits)) layout_.split = column;
    }
  }

  void find_captions() {
    const Columns sentences = filled_with(is_sentence);
    // Beside sentences, a column of numbers called "caption" only counts them.
    const Columns candidates = filled_with(sentences.empty() ? is_filled : has_letters);
    Columns& captions = layout_.captions;
    std::ranges::copy_if(candidates, std::back_inserter(captions), [&](size_t column) {
      return bare_name(table_.name_of(column)).starts_with("caption") &&
             table_.mostly(column, has_letters);
    });
    if (const Columns exact = best_named(Field::kCaption, captions); !exact.empty())
      captions = exact;
    if (captions.empty()) {
      captions = best_named(Field::kCaption, candidates);
      // A name such as "comment" or "label" is a weaker sign than another column's sentences.
      const auto has_sentences = [&](size_t column) { return table_.mostly(column, is_sentence); };
      if (!captions.empty() && !sentences.empty() &&
          std::ranges::none_of(captions, has_sentences)) {
        refuse({captions[0], sentences[0]}, "caption");
      }
    }
    // Without a header, shorter text beside the sentences may well be the rest of them.
    if (captions.empty() && table_.header) captions = sentences;
    if (captions.empty()) captions = filled_with(is_prose);
    for (const size_t column : captions) {
      const bool siblings = table_.header && bare_name(table_.name_of(column)) ==
                                                 bare_name(table_.name_of(captions[0]));
      if (column != captions[0] && !siblings) refuse({captions[0], column}, "caption");
    }
    // The last of several may be filled only further down.
    if (captions.empty() || table_.name_of(captions[0]).empty()) return;
    captions = columns_where([&, name = bare_name(table_.name_of(captions[0]))](size_t column) {
      return !table_.name_of(column).empty() && bare_name(table_.name_of(column)) == name;
    });
  }

  const TableSample& table_;
  const Path& file_;
  TableLayout layout_;
};

void log_layout(const TableLayout& layout, const TableSample& table, const Path& file) {
  const auto label = [&](size_t column) {
    const std::string_view name = table.name_of(column);
    return name.empty() ? std::to_string(column + 1) : fmt::format("{} ({:.40})", column + 1, name);
  };
  std::vector<std::string> captions(layout.captions.size());
  std::ranges::transform(layout.captions, captions.begin(), label);
  log_info(fmt::format("{}: from line {} on, images are in column {} and captions in {}",
                       file.string(), layout.first_line,
                       label(layout.file ? *layout.file : *layout.id), fmt::join(captions, ", ")));
}

}  // namespace

std::optional<TableLayout> find_table_layout(std::string_view text, const Path& file) {
  const TableSample table = sample_table(text);
  TableLayout layout = table.body.empty() ? TableLayout() : ColumnFinder(table, file).find();
  if (!layout.captions.empty()) {
    log_layout(layout, table, file);
    return layout;
  }
  if (!table.header) return std::nullopt;
  throw Error(fmt::format("line {} of {} is a header, but the rows below have no captions",
                          table.header->line, file.string()));
}

}  // namespace limn
