// Finds a table's delimiter and header, from its first rows.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "table_rows.h"

namespace limn {

struct TableSample {
  char delimiter = '\t';
  std::optional<Row> header;
  std::vector<Row> body;  ///< Empty if the text is no table.

  /// Whether most of the column's filled cells pass the test.
  bool mostly(size_t column, bool (*test)(std::string_view)) const;
  /// Empty without a header.
  std::string_view name_of(size_t column) const;
};

TableSample sample_table(std::string_view text);

/// Numbers and the like have none.
bool has_letters(std::string_view cell);
/// Three words or more, or their like in a script without spaces. Few names and dates are.
bool is_sentence(std::string_view cell);

}  // namespace limn
