// A table of named settings. One table gives a struct's flags, its help text and its JSON.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

namespace limn {

/// A setting as files hold it. A switch is 0 or 1, as in NeuralTalk2.
using FieldValue = std::variant<int64_t, double, std::string>;
using FieldValues = std::map<std::string, FieldValue>;

/// The bounds of a probability that must stay under 1, and of a layer's or a batch's size.
constexpr double kBelowOne = 0.999999;
constexpr double kLargestSize = 65536;

/// Describes one member of a struct, and points at it.
struct Field {
  std::string name;
  std::variant<bool*, int64_t*, double*, std::string*> target;
  std::string help;
  double lowest = 0;
  double highest = 2147483647;
  std::vector<std::string> choices;  ///< For text. If there are none, any text will do.
  /// If this is set, a saved model cannot change the field, and keeps it in this section of its
  /// metadata.
  std::string saved_in;

  Field one_of(std::vector<std::string> values) &&;
  Field fixed_in(std::string section) &&;

  FieldValue value() const;
  bool accepts(const FieldValue& value) const;
  /// Throws unless the field accepts the value.
  void set(const FieldValue& value) const;
};
using Fields = std::vector<Field>;

/// A section of the help text.
struct FieldGroup {
  std::string title;
  Fields fields;
};

std::string to_string(const FieldValue& value);

/// A default that is outside its field's range means "not set", and is left out.
FieldValues values_of(const Fields& fields);
/// Sets the fields that `values` name, and ignores the other names.
void assign(const Fields& fields, const FieldValues& values);
/// The same for values that another program wrote, where one that does not fit is ignored too.
void assign_accepted(const Fields& fields, const FieldValues& values);

}  // namespace limn
