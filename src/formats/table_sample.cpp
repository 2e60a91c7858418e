#include "table_sample.h"

#include <algorithm>
#include <cctype>

#include "field_names.h"

namespace limn {
namespace {

/// Rarest in captions first, which settles a tie.
constexpr std::string_view kDelimiters = "\t|;,";
constexpr int64_t kSampleRows = 500;

using Rows = std::vector<Row>;

template <class Test>
bool any_cell(const Row& row, const Test& test) {
  return row.cells.size() > 1 && std::ranges::any_of(row.cells, test, &Cell::text);
}

bool names_an_image(const Row& row) { return any_cell(row, looks_like_image_name); }

bool has_field(const Row& row, Field field) {
  return any_cell(row, [&](std::string_view cell) { return recognize_field(cell).field == field; });
}

/// How many of the image and the caption the row has names for.
int known_names(const Row& row) {
  return (has_field(row, Field::kCaption) ? 1 : 0) +
         (has_field(row, Field::kFile) || has_field(row, Field::kId) ? 1 : 0);
}

/// Rows just above the first file name may be data too, whose names lack an ending.
Rows::iterator start_of_data(Rows& rows, Rows::iterator first_image) {
  auto start = first_image;
  while (start != rows.begin() && any_cell(start[-1], is_sentence)) --start;
  if (first_image - start != 1) return start;
  // One such row alone may be a wordy header.
  const size_t column =
      std::ranges::find_if(first_image->cells, looks_like_image_name, &Cell::text) -
      first_image->cells.begin();
  return start->at(column).find_first_of(".0123456789") != std::string_view::npos ? start
                                                                                  : first_image;
}

/// Without file names or a header that limn knows, only a short name before a caption will do.
bool is_pair(const Row& row, char delimiter) {
  return has_letters(row.at(1)) &&
         (delimiter == '\t' || row.at(0).find_first_of(" \t") == std::string_view::npos);
}

struct Reading {
  TableSample sample;
  int64_t evidence = 0;  ///< That the delimiter is the right one.
};

Reading divide(Rows rows, char delimiter) {
  const auto from = [&](Rows::iterator first, bool is_header, int64_t evidence) {
    return Reading{{delimiter, is_header ? std::optional(*first) : std::nullopt,
                    Rows(first + (is_header ? 1 : 0), rows.end())},
                   evidence};
  };
  const auto first_image = std::ranges::find_if(rows, names_an_image);
  const auto header =
      std::find_if(rows.begin(), first_image, [](const Row& row) { return known_names(row) == 2; });
  if (header != first_image) return from(header, true, 2 * kSampleRows);
  if (first_image != rows.end()) {
    auto start = start_of_data(rows, first_image);
    for (auto row = rows.begin(); row < start; ++row) {
      const bool is_half_known = known_names(*row) == 1 && row->width == first_image->width;
      if (is_half_known && !any_cell(*row, is_sentence)) start = row + 1;
    }
    const bool headed = start != rows.begin() && start[-1].cells.size() > 1;
    return from(start - (headed ? 1 : 0), headed, 1);
  }
  const auto first =
      std::ranges::find_if(rows, [](const Row& row) { return row.cells.size() > 1; });
  if (first == rows.end()) return {};
  if (known_names(*first) == 1 && !any_cell(*first, is_sentence)) return from(first, true, 2);
  const auto pairs =
      std::ranges::count_if(rows, [&](const Row& row) { return is_pair(row, delimiter); });
  if (2 * pairs <= std::ssize(rows)) return {};
  // A word above numbers is their name.
  const bool headed = first + 1 != rows.end() && has_letters(first->at(0)) &&
                      !from(first, true, 0).sample.mostly(0, has_letters);
  return from(first, headed, 1);
}

Reading read_with(std::string_view text, char delimiter) {
  Rows rows;
  for (RowReader reader(text, delimiter); std::ssize(rows) < kSampleRows;) {
    std::optional<Row> row = reader.next();
    if (!row) break;
    rows.push_back(std::move(*row));
  }
  Reading reading = divide(std::move(rows), delimiter);
  // A name may have a comma or a semicolon, but under the wrong delimiter it gets one from its
  // neighbour.
  const auto is_plain_name = [](std::string_view cell) {
    return looks_like_image_name(cell) && cell.find_first_of(",;") == std::string_view::npos;
  };
  for (const Row& row : reading.sample.body) {
    reading.evidence += (names_an_image(row) ? 1 : 0) + (any_cell(row, is_plain_name) ? 1 : 0);
  }
  return reading;
}

/// R writes a name for each row, and leaves that column out of the header.
void name_row_numbers(TableSample& sample) {
  if (!sample.header || sample.body.empty()) return;
  Row& header = *sample.header;
  const auto is_numbered = [&](const Row& row) {
    return row.width == header.width + 1 && row.cells[0].quoted && !has_letters(row.at(0));
  };
  if (!std::ranges::all_of(sample.body, is_numbered)) return;
  header.cells.emplace(header.cells.begin());
  ++header.width;
}

}  // namespace

bool has_letters(std::string_view cell) {
  return std::ranges::any_of(cell, [](unsigned char c) { return c >= 0x80 || std::isalpha(c); });
}

bool is_sentence(std::string_view cell) {
  // The scripts without spaces take three bytes a character.
  const int64_t wide = std::ranges::count_if(cell, [](unsigned char c) { return c >= 0xE0; });
  int words = 0;
  for (size_t start = 0, end = 0; start < cell.size(); start = end + 1) {
    end = std::min(cell.find(' ', start), cell.size());
    words += has_letters(cell.substr(start, end - start)) ? 1 : 0;
  }
  return (words >= 3 || wide >= 5) && !looks_like_image_name(cell);
}

bool TableSample::mostly(size_t column, bool (*test)(std::string_view)) const {
  int64_t lead = 0;
  for (const Row& row : body) {
    if (!row.at(column).empty()) lead += test(row.at(column)) ? 1 : -1;
  }
  return lead > 0;
}

std::string_view TableSample::name_of(size_t column) const {
  return header ? header->at(column) : std::string_view();
}

TableSample sample_table(std::string_view text) {
  Reading best;
  for (const char delimiter : kDelimiters) {
    Reading reading = read_with(text, delimiter);
    if (reading.evidence > best.evidence) best = std::move(reading);
  }
  name_row_numbers(best.sample);
  return std::move(best.sample);
}

}  // namespace limn
