// Works out which of a table's columns are which.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "limn/core/file.h"
#include "table_rows.h"

namespace limn {

struct TableLayout {
  char delimiter = '\t';
  std::optional<Row> header;
  int64_t first_line = 1;  ///< Titles and the header lie before it.
  size_t columns = 0;

  std::optional<size_t> file;
  std::optional<size_t> folder;
  std::optional<size_t> id;
  std::optional<size_t> split;
  std::vector<size_t> captions;
};

/// Nothing if the text is no such table. Throws if it could be read in more than one way.
std::optional<TableLayout> find_table_layout(std::string_view text, const Path& file);

}  // namespace limn
