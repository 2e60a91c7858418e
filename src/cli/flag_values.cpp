#include "flag_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string_view>

#include "limn/core/error.h"

namespace limn::cli {
namespace {

[[noreturn]] void reject(const std::string& label, std::string_view wanted,
                         const std::string& text) {
  throw UsageError(fmt::format("{} must be {}, not '{}'", label, wanted, text));
}

/// Counts go through a double too, since Lua let NeuralTalk2's users write "-max_iters 1e5".
double parse_number(const Flag& flag, const std::string& text, const std::string& label) {
  const bool whole = std::holds_alternative<int64_t*>(flag.target);
  const char* end = text.data() + text.size();
  double value = 0;
  const auto parsed = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || !std::isfinite(value) ||
      (whole && value != std::floor(value))) {
    reject(label, whole ? "a whole number" : "a number", text);
  }
  if (value < flag.lowest) reject(label, fmt::format("at least {}", flag.lowest), text);
  if (value > flag.highest) reject(label, fmt::format("at most {}", flag.highest), text);
  return value;
}

void assign_one(const Flag& flag, const std::string& text, const std::string& label) {
  if (!flag.choices.empty() && std::ranges::count(flag.choices, text) == 0) {
    reject(label, fmt::format("one of {}", fmt::join(flag.choices, ", ")), text);
  }
  if (bool* const* on = std::get_if<bool*>(&flag.target)) {
    const std::optional<bool> value = parse_switch(text);
    if (!value) reject(label, "0 or 1", text);
    **on = *value;
  } else if (int64_t* const* count = std::get_if<int64_t*>(&flag.target)) {
    **count = static_cast<int64_t>(parse_number(flag, text, label));
  } else if (double* const* number = std::get_if<double*>(&flag.target)) {
    **number = parse_number(flag, text, label);
  } else {
    *std::get<std::string*>(flag.target) = text;
  }
}

struct AsText {
  std::string operator()(bool* on) const { return *on ? "1" : "0"; }
  std::string operator()(std::vector<std::string>* list) const {
    return fmt::format("{}", fmt::join(*list, " "));
  }
  template <class T>
  std::string operator()(T* value) const {
    return fmt::format("{}", *value);
  }
};

}  // namespace

std::optional<bool> parse_switch(const std::string& text) {
  if (text == "1" || text == "true") return true;
  if (text == "0" || text == "false") return false;
  return std::nullopt;
}

void assign(Flag& flag, const std::vector<std::string>& values, const std::string& label) {
  if (is_list(flag)) {
    *std::get<std::vector<std::string>*>(flag.target) = values;
  } else if (values.size() == 1) {
    assign_one(flag, values.front(), label);
  } else {
    throw UsageError(fmt::format("{} takes one value, not {}", label, values.size()));
  }
  flag.was_given = true;
}

bool is_list(const Flag& flag) {
  return std::holds_alternative<std::vector<std::string>*>(flag.target);
}

std::string value_text(const Flag& flag) { return std::visit(AsText(), flag.target); }

std::string value_placeholder(const Flag& flag) {
  constexpr std::array kByType{"[0|1]", "N", "X", "TEXT", "TEXT..."};
  return flag.is_repeated ? "TEXT" : kByType.at(flag.target.index());
}

}  // namespace limn::cli
