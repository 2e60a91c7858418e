// What every source of captions gives: rows of named fields, whose meaning it does not know.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <ranges>
#include <string>
#include <string_view>
#include <vector>

#include "limn/data/caption_file.h"

namespace limn {

/// How many lines or values are looked at to tell what a table or a field is.
constexpr size_t kSampleRows = 500;

struct Rows {
  struct Field {
    std::string name;  ///< A header, a column's number, or JSON's keys with dots between.
    bool is_list = false;
  };
  /// A table's cell has no type, and may be a text or a number.
  enum class Type : uint8_t { kText, kOther, kCell };
  /// A list gives several values of one field.
  struct Value {
    size_t start = 0;  ///< The value's offset in `texts`.
    uint32_t size = 0;
    uint32_t field = 0;
    uint32_t object = 0;  ///< Values from the same JSON object have the same number.
    Type type = Type::kText;
  };
  struct Row {
    int64_t number = 0;
    std::deque<Value>::difference_type first = 0;  ///< The index of the row's first value.
    bool runs_on = false;  ///< The last cell contains delimiters and is not quoted.
  };

  Path source;
  std::string unit;  ///< What a row's number counts: "line" or "record". Empty in a folder.
  bool is_table = false;
  bool has_names = true;
  bool may_be_cut = false;  ///< What seem to be two columns may be one caption with a comma.
  std::vector<Field> fields;
  std::deque<Row> rows;
  std::deque<Value> values;
  std::string texts;
  uint32_t objects = 0;
  /// Each bad row's problem, worded to follow "line 7 of captions.csv".
  std::map<size_t, std::string> faults;
  std::vector<Skipped> strays;
  std::map<std::string, std::string> metadata;  ///< Metadata that applies to all the rows.
  std::map<std::string, uint32_t> index_of;

  uint32_t field(const std::string& name) {
    const auto [entry, is_new] = index_of.try_emplace(name, fields.size());
    if (is_new) fields.push_back({name});
    return entry->second;
  }
  void start_row(int64_t number) { rows.push_back({number, std::ssize(values)}); }
  void add(uint32_t field, std::string_view text, Type type = Type::kText, uint32_t object = 0) {
    values.push_back({texts.size(), static_cast<uint32_t>(text.size()), field, object, type});
    texts += text;
  }
  void mark_bad(const std::string& fault) { faults.emplace(rows.size() - 1, fault); }
  std::string place(const Row& row) const {
    return unit.empty() ? "its text file"
                        : unit + " " + std::to_string(row.number) + " of " + source.string();
  }
  std::string_view text(const Value& value) const { return {&texts[value.start], value.size}; }
  auto values_of(size_t row) const {
    const auto end = row + 1 < rows.size() ? values.begin() + rows[row + 1].first : values.end();
    return std::ranges::subrange(values.begin() + rows[row].first, end);
  }
};

/// Reads JSON and JSON Lines, however their records are wrapped.
void read_json(std::string_view text, Rows& rows);
/// Reads CSV, Flickr's token file and similar tables. Adds nothing if the text is none of them.
void read_table(std::string_view text, const ReadOptions& options, Rows& rows);
/// Adds a row for each picture in the folder, with a field for each extension of the text files
/// beside it.
void read_sidecars(const ReadOptions& options, Rows& rows);

/// Adds a JSON value to the last row, with a field for each text or number inside it.
void add_json(Rows& rows, const std::string& name, const nlohmann::json& value);
/// Adds a table's cell, which may hold a list as JSON, Python or NumPy prints it.
void add_cell(Rows& rows, uint32_t field, std::string_view cell);

}  // namespace limn
