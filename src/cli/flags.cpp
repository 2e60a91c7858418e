#include "flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "config_file.h"
#include "limn/core/error.h"
#include "output.h"
#include "spelling.h"

namespace limn::cli {
namespace {

constexpr size_t kHelpColumn = 34;
constexpr size_t kHelpWidth = 100;
constexpr const char* kMostUsed = "Most used";
const std::vector<std::string> kSwitchValues{"0", "1", "false", "true"};

/// Words such as "-1", "-4e-4" and "-" are values, although they start with a dash.
bool looks_like_flag(const std::string& word) {
  const size_t dashes = word.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) && std::isalpha(static_cast<unsigned char>(word[dashes]));
}

/// Returns NaN unless all of `text` is a number. Counts are read this way too, because Lua let
/// NeuralTalk2's users write "-max_iters 1e5".
double to_number(const std::string& text) {
  const char* end = text.data() + text.size();
  double value = NAN;
  return std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, value).ptr == end
             ? value
             : NAN;
}

// Each `store` receives values that have passed the validators.
void store(std::vector<std::string>* list, const CLI::results_t& values) { *list = values; }
void store(std::string* text, const CLI::results_t& values) { *text = values.back(); }
void store(bool* on, const CLI::results_t& values) {
  *on = values.back() == "1" || values.back() == "true";
}
template <class Number>
void store(Number* number, const CLI::results_t& values) {
  *number = static_cast<Number>(to_number(values.back()));
}

void add_validators(CLI::Option& option, const Flag& flag) {
  // CLI11's own messages read like "Value 0 not in range 1.000000 to 2147483647.000000".
  const auto require = [&](const CLI::Validator& validator, const std::string& wanted) {
    option.check([validator, wanted, &flag](const std::string& text) {
      if (validator(text).empty()) return std::string();
      throw UsageError(fmt::format("--{} must be {}, not '{}'", flag.name, wanted, text));
    });
  };
  if (!flag.choices.empty())
    require(CLI::IsMember(flag.choices), fmt::format("one of {}", fmt::join(flag.choices, ", ")));
  if (std::holds_alternative<bool*>(flag.target)) require(CLI::IsMember(kSwitchValues), "0 or 1");
  const bool whole = std::holds_alternative<int64_t*>(flag.target);
  if (!whole && !std::holds_alternative<double*>(flag.target)) return;
  // CLI::Number would accept "nan", which then passes every range.
  const auto is_number = [whole](const std::string& text) -> std::string {
    const double value = to_number(text);
    return std::isfinite(value) && (!whole || value == std::floor(value)) ? "" : "no";
  };
  require(CLI::Validator(is_number, ""), whole ? "a whole number" : "a number");
  require(CLI::Range(flag.lowest, HUGE_VAL), fmt::format("at least {}", flag.lowest));
  require(CLI::Range(-HUGE_VAL, flag.highest), fmt::format("at most {}", flag.highest));
}

std::string as_text(bool* on) { return *on ? "1" : "0"; }
std::string as_text(std::vector<std::string>* list) {
  return fmt::format("{}", fmt::join(*list, " "));
}
std::string as_text(auto* value) { return fmt::format("{}", *value); }

std::string help_of(const Flag& flag) {
  std::string help = spell_flags(flag.help);
  if (!flag.choices.empty()) help += fmt::format(" [{}]", fmt::join(flag.choices, ", "));
  if (!flag.other_name.empty()) help += fmt::format(" (also --{})", flag.other_name);
  if (flag.is_required) return help + " (required)";
  const std::string value = std::visit([](auto* target) { return as_text(target); }, flag.target);
  const bool states_default = help.find("(default") != std::string::npos;
  return value.empty() || states_default ? help : fmt::format("{} (default {})", help, value);
}

/// Shell completion reads the help, so a flag's entry must look the same in every version of CLI11.
class HelpFormatter : public CLI::Formatter {
  std::string make_option(const CLI::Option* option, bool is_positional) const override {
    const std::string name = make_option_name(option, is_positional) + make_option_opts(option);
    const std::string new_line = fmt::format("\n{:{}}", "", kHelpColumn);
    std::string entry = fmt::format("  {:{}}", name, kHelpColumn - 2);
    if (entry.back() != ' ') entry += new_line;
    std::string_view help = option->get_description();
    while (help.size() > kHelpWidth - kHelpColumn) {
      const size_t space = help.rfind(' ', kHelpWidth - kHelpColumn);
      if (space == std::string_view::npos) break;
      entry.append(help.substr(0, space)).append(new_line);
      help.remove_prefix(space + 1);
    }
    return entry.append(help).append("\n");
  }
};

std::string spelling_of(const Flag& flag) { return (flag.is_positional ? "" : "--") + flag.name; }

bool is_list(const Flag& flag) {
  return std::holds_alternative<std::vector<std::string>*>(flag.target);
}

void declare(CLI::App& app, Flag& flag) {
  constexpr std::array kPlaceholders{"[0|1]", "N", "X", "TEXT", "TEXT..."};  // In Target's order.
  const CLI::callback_t receive = [&flag](const CLI::results_t& values) {
    std::visit([&](auto* target) { store(target, values); }, flag.target);
    flag.was_given = true;
    return true;
  };
  CLI::Option* option = app.add_option(spelling_of(flag), receive, help_of(flag));
  option->group(flag.group)->take_all();
  option->option_text(flag.is_repeated ? "TEXT" : kPlaceholders.at(flag.target.index()));
  if (is_list(flag) && !flag.is_repeated) option->expected(1, -1)->allow_extra_args();
  add_validators(*option, flag);
}

/// Gives a --config entry to its option, so that it is validated as if it had been typed.
void apply_config_entry(const ConfigEntry& entry, const Flag& flag, CLI::App& app) {
  if (flag.name == "config") throw UsageError("one config file cannot name another");
  if (flag.was_given) return;
  if (!is_list(flag) && entry.values.size() != 1)
    throw UsageError(fmt::format("{} takes one value, not {}", flag.name, entry.values.size()));
  app.get_option(spelling_of(flag))->add_result(entry.values)->run_callback();
}

}  // namespace

Flags::Flags(std::string command, std::string description)
    : command_(std::move(command)), description_(std::move(description)) {
  add("config", &config_file_,
      "A TOML file of flags, or the name of a recipe; the command line wins over it");
}

Flag& Flags::add(std::string name, Flag::Target target, std::string help) {
  return flags_.emplace_back(Flag{std::move(name), target, std::move(help), group_});
}

void Flags::example(const std::string& command_line) {
  examples_ += (examples_.empty() ? "Examples:\n  " : "\n  ") + command_line;
}

bool Flags::parse(const std::vector<std::string>& arguments) {
  CLI::App app(description_, "limn " + command_);
  app.formatter(std::make_shared<HelpFormatter>());
  // CLI11 prints the groups in the order in which their first flags were declared.
  app.set_help_flag();
  for (const std::string& name : most_used_) {
    Flag& flag = *std::ranges::find(flags_, name, &Flag::name);
    flag.group = kMostUsed;
    declare(app, flag);
  }
  app.set_help_flag("-h,--help", "Print this help");
  for (Flag& flag : flags_) {
    if (flag.group != kMostUsed) declare(app, flag);
  }

  std::vector<std::string> words = canonical(arguments);
  std::ranges::reverse(words);  // CLI11 takes its arguments from the back.
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    // As a footer, the examples would be reflowed by newer versions of CLI11.
    print_line(app.help() + examples_);
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see 'limn {} --help'", error.what(), command_));
  }

  for (Flag& flag : flags_) flag.was_typed = flag.was_given;
  if (given("config")) apply_config(config_file_);
  for (const Flag& flag : flags_) {
    if (flag.is_required && !flag.was_given)
      throw UsageError(
          fmt::format("{} is required; see 'limn {} --help'", spelling_of(flag), command_));
  }
  return true;
}

void Flags::apply_config(const std::string& file) {
  CLI::App app;
  for (Flag& flag : flags_) declare(app, flag);
  for (const ConfigEntry& entry : read_config_file(file)) {
    try {
      const Flag* flag = find(entry.name);
      if (flag == nullptr) reject_unknown(entry.name);
      apply_config_entry(entry, *flag, app);
    } catch (const UsageError& error) {
      throw UsageError(fmt::format("{}, line {}: {}", file, entry.line, error.what()));
    }
  }
}

bool Flags::given(const std::string& name) const {
  const Flag* flag = find(name);
  return flag != nullptr && flag->was_given;
}

bool Flags::from_config(const std::string& name) const {
  return given(name) && !find(name)->was_typed;
}

const Flag* Flags::find(std::string name) const {
  std::ranges::replace(name, '-', '_');
  for (const Flag& flag : flags_) {
    if (flag.name == name || (!name.empty() && flag.other_name == name)) return &flag;
  }
  return nullptr;
}

/// Rewrites every spelling of a flag as "--name", "value". CLI11 knows neither NeuralTalk2's single
/// dash nor switches whose value is optional.
std::vector<std::string> Flags::canonical(const std::vector<std::string>& arguments) const {
  std::vector<std::string> words;
  for (auto next = arguments.begin(); next != arguments.end();) {
    if (*next == "--") {
      words.insert(words.end(), next, arguments.end());
      break;
    }
    const std::string& word = *next++;
    if (!looks_like_flag(word)) {
      words.push_back(word);
      continue;
    }
    const size_t start = word.find_first_not_of('-');
    const size_t equals = word.find('=');
    const std::string name = word.substr(start, equals - start);
    if (name == "help" || name == "h") return {"--help"};
    const Flag* flag = find(name);
    if (flag == nullptr || flag->is_positional) reject_unknown(name);

    words.push_back("--" + flag->name);
    const bool more = next != arguments.end();
    if (equals != std::string::npos) {
      words.push_back(word.substr(equals + 1));
    } else if (std::holds_alternative<bool*>(flag->target)) {
      words.push_back(more && std::ranges::count(kSwitchValues, *next) > 0 ? *next++ : "1");
    } else if (more && !looks_like_flag(*next)) {
      words.push_back(*next++);
    } else {
      throw UsageError(fmt::format("--{} needs a value", flag->name));
    }
  }
  return words;
}

void Flags::reject_unknown(const std::string& name) const {
  std::vector<std::string> names{"help"};
  for (const Flag& flag : flags_) {
    if (flag.is_positional) continue;
    names.push_back(flag.name);
    if (!flag.other_name.empty()) names.push_back(flag.other_name);
  }
  std::string hint = did_you_mean(name, names, "--");
  if (hint.empty()) hint = fmt::format("see 'limn {} --help'", command_);
  throw UsageError(fmt::format("{} has no flag --{}; {}", command_, name, hint));
}

}  // namespace limn::cli
