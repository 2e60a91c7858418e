// Torch7's binary serialisation, read as data. Functions are stepped over, and no Lua is run.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "limn/weights/tensor_file.h"

namespace limn::torch7 {

struct Object;

/// A Lua value. Every accessor returns nil, null or an empty result for a value of another type, so
/// calls can be chained without checks.
class Value {
 public:
  Value() = default;
  template <class Held>
  explicit Value(Held held) : held_(std::move(held)) {}

  explicit operator bool() const { return held_.index() != 0; }
  const double* number() const { return std::get_if<double>(&held_); }
  const std::string* text() const { return std::get_if<std::string>(&held_); }
  const Object* object() const;
  /// A name such as "nn.Linear". It is empty for a plain table.
  std::string_view class_name() const;

  const std::vector<std::pair<Value, Value>>& fields() const;
  const Value& operator[](std::string_view key) const;
  /// The values at the keys 1, 2 and so on.
  std::vector<Value> list() const;
  /// Locates the tensor's data, if it is contiguous, floating-point, not empty and of at most four
  /// dimensions.
  std::optional<StoredArray> array() const;

 private:
  std::variant<std::monostate, bool, double, std::string, const Object*> held_;
};

/// A table, or an instance of a class. Each uses only the members of its kind.
struct Object {
  std::string class_name;
  std::vector<std::pair<Value, Value>> fields;
  const Object* members = nullptr;  ///< The table that has an instance's fields.
  std::optional<StoredArray> storage;
  std::optional<StoredArray> tensor;
};

/// Owns the objects, which may refer to each other in cycles.
class Archive {
 public:
  explicit Archive(const File& file);
  Archive(const Archive&) = delete;
  Archive& operator=(const Archive&) = delete;

  const Value& root() const { return root_; }

 private:
  std::deque<Object> objects_;
  Value root_;
};

}  // namespace limn::torch7
