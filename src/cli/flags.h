#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace limn::cli {

/// A flag's declaration, to be narrowed by chained calls.
struct Flag {
  /// Larger numbers are refused unless a flag allows them, so that any count fits 32 bits.
  static constexpr double kLargest = 2147483647;

  using Target = std::variant<bool*, int64_t*, double*, std::string*, std::vector<std::string>*>;

  std::string name;
  Target target;  ///< Holds the default until the command line is parsed.
  std::string help;
  std::string group;
  std::string other_name;
  std::vector<std::string> choices;
  double lowest = -kLargest;
  double highest = kLargest;
  bool is_required = false;
  bool is_positional = false;
  bool is_repeated = false;
  bool was_given = false;  ///< On the command line or in --config.
  bool was_typed = false;  ///< On the command line.

  Flag& alias(std::string other) { return set(other_name, std::move(other)); }
  Flag& one_of(std::vector<std::string> values) { return set(choices, std::move(values)); }
  Flag& at_least(double value) { return set(lowest, value); }
  Flag& between(double low, double high) { return at_least(low).set(highest, high); }
  Flag& required() { return set(is_required, true); }
  /// Takes the words that belong to no other flag.
  Flag& positional() { return set(is_positional, true); }
  /// Makes a list take one word each time that the flag is given.
  Flag& repeated() { return set(is_repeated, true); }

 private:
  template <class Value>
  Flag& set(Value& field, Value value) {
    field = std::move(value);
    return *this;
  }
};

/// One command's flags, in every spelling that limn accepts, with --config and --help.
class Flags {
 public:
  Flags(std::string command, std::string description);
  Flags(const Flags&) = delete;
  Flags& operator=(const Flags&) = delete;

  /// Starts a section of the help text.
  void group(std::string title) { group_ = std::move(title); }
  /// `name` is written with underscores and no dashes.
  Flag& add(std::string name, Flag::Target target, std::string help);
  /// These flags come first in the help text. Each must have been added by the time of `parse`.
  void most_used(std::vector<std::string> names) { most_used_ = std::move(names); }
  /// Shown at the end of the help text.
  void example(const std::string& command_line);

  /// Fills the targets, or throws a UsageError. Returns false if it printed the help instead.
  bool parse(const std::vector<std::string>& arguments);
  /// After `parse`: sets the flags of a config file that have not been given yet.
  void apply_config(const std::string& file);

  bool given(const std::string& name) const;
  bool from_config(const std::string& name) const;

 private:
  const Flag* find(std::string name) const;
  std::vector<std::string> canonical(const std::vector<std::string>& arguments) const;
  [[noreturn]] void reject_unknown(const std::string& name) const;

  std::string command_;
  std::string description_;
  std::string group_ = "Options";
  std::vector<std::string> most_used_;
  std::string examples_;
  std::string config_file_;
  std::deque<Flag> flags_;  ///< A deque keeps the references that `add` returns valid.
};

}  // namespace limn::cli
