#include "limn/core/fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <type_traits>
#include <utility>

#include "limn/core/error.h"

namespace limn {

Field Field::one_of(std::vector<std::string> values) && {
  choices = std::move(values);
  return std::move(*this);
}

Field Field::fixed_in(std::string section) && {
  saved_in = std::move(section);
  return std::move(*this);
}

FieldValue Field::value() const {
  return std::visit(
      []<class T>(const T* member) -> FieldValue {
        return std::conditional_t<std::is_same_v<T, bool>, int64_t, T>(*member);
      },
      target);
}

bool Field::accepts(const FieldValue& value) const {
  const bool takes_text = std::holds_alternative<std::string*>(target);
  if (const auto* text = std::get_if<std::string>(&value)) {
    return takes_text && (choices.empty() || std::ranges::count(choices, *text) > 0);
  }
  const auto* whole = std::get_if<int64_t>(&value);
  const double number = whole != nullptr ? static_cast<double>(*whole) : std::get<double>(value);
  return !takes_text && number >= lowest && number <= highest;
}

void Field::set(const FieldValue& value) const {
  if (!accepts(value))
    throw Error(fmt::format("the setting {} cannot be {}", name, to_string(value)));
  std::visit(
      []<class T, class Stored>(T* member, const Stored& stored) {
        if constexpr (std::is_arithmetic_v<T> == std::is_arithmetic_v<Stored>) {
          *member = static_cast<T>(stored);
        }
      },
      target, value);
}

std::string to_string(const FieldValue& value) {
  const std::string text = std::visit([](const auto& v) { return fmt::format("{}", v); }, value);
  return text.empty() ? "\"\"" : text;
}

FieldValues values_of(const Fields& fields) {
  FieldValues values;
  for (const Field& field : fields) {
    if (field.accepts(field.value())) values[field.name] = field.value();
  }
  return values;
}

void assign(const Fields& fields, const FieldValues& values) {
  for (const Field& field : fields) {
    if (const auto found = values.find(field.name); found != values.end()) field.set(found->second);
  }
}

void assign_accepted(const Fields& fields, const FieldValues& values) {
  for (const Field& field : fields) {
    const auto found = values.find(field.name);
    if (found != values.end() && field.accepts(found->second)) field.set(found->second);
  }
}

}  // namespace limn
