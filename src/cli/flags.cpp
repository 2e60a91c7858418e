#include "flags.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <cctype>
#include <utility>

#include "config_file.h"
#include "flag_values.h"
#include "limn/core/error.h"
#include "output.h"
#include "spelling.h"

namespace limn::cli {
namespace {

constexpr size_t kHelpColumn = 34;
constexpr size_t kHelpWidth = 100;

/// "-1", "-4e-4" and "-" are values.
bool looks_like_flag(const std::string& word) {
  const size_t dashes = word.find_first_not_of('-');
  return (dashes == 1 || dashes == 2) && std::isalpha(static_cast<unsigned char>(word[dashes]));
}

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  for (size_t j = 0; j < row.size(); ++j) row[j] = j;
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t changed = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({changed, row[j] + 1, row[j - 1] + 1}));
    }
  }
  return row.back();
}

std::string wrapped(std::string text) {
  constexpr size_t kRoom = kHelpWidth - kHelpColumn;
  for (size_t start = 0; text.size() - start > kRoom;) {
    const size_t space = text.rfind(' ', start + kRoom);
    if (space == std::string::npos || space < start) break;
    text[space] = '\n';
    start = space + 1;
  }
  return text;
}

std::string help_of(const Flag& flag) {
  std::string help = spell_flags(flag.help);
  if (!flag.choices.empty()) help += fmt::format(" [{}]", fmt::join(flag.choices, ", "));
  for (const std::string& alias : flag.aliases) help += fmt::format(" (also --{})", alias);
  const std::string value = value_text(flag);
  if (flag.is_required) {
    help += " (required)";
  } else if (!value.empty() && help.find("(default") == std::string::npos) {
    help += fmt::format(" (default {})", value);
  }
  return wrapped(help);
}

void declare(CLI::App& app, Flag& flag) {
  const auto receive = [&flag](const CLI::results_t& values) {
    assign(flag, values, "--" + flag.name);
    return true;
  };
  CLI::Option* option = app.add_option((flag.is_positional ? "" : "--") + flag.name,
                                       CLI::callback_t(receive), help_of(flag));
  option->group(flag.group)->option_text(value_placeholder(flag));
  if (flag.is_repeated) {
    option->take_all();
  } else if (is_list(flag)) {
    option->expected(1, -1)->allow_extra_args()->take_all();
  } else {
    option->take_last();
  }
}

}  // namespace

Flag& Flag::alias(std::string other_name) {
  aliases.push_back(std::move(other_name));
  return *this;
}

Flag& Flag::one_of(std::vector<std::string> values) {
  choices = std::move(values);
  return *this;
}

Flag& Flag::at_least(double value) { return between(value, highest); }

Flag& Flag::between(double low, double high) {
  lowest = low;
  highest = high;
  return *this;
}

Flag& Flag::required() {
  is_required = true;
  return *this;
}

Flag& Flag::positional() {
  is_positional = true;
  return *this;
}

Flag& Flag::repeated() {
  is_repeated = true;
  return *this;
}

Flags::Flags(std::string command, std::string description)
    : command_(std::move(command)), description_(std::move(description)) {
  add("config", &config_file_,
      "A TOML file of flags, or the name of a recipe; the command line wins over it");
}

void Flags::group(std::string title) { group_ = std::move(title); }

Flag& Flags::add(std::string name, Flag::Target target, std::string help) {
  return *flags_.emplace_back(
      std::make_unique<Flag>(Flag{std::move(name), target, std::move(help), group_}));
}

void Flags::example(const std::string& command_line) {
  examples_ += (examples_.empty() ? "Examples:\n  " : "\n  ") + command_line;
}

bool Flags::parse(const std::vector<std::string>& arguments) {
  CLI::App app(description_, "limn " + command_);
  app.footer(examples_)->get_formatter()->column_width(kHelpColumn);
  for (const auto& flag : flags_) declare(app, *flag);

  std::vector<std::string> words = canonical(arguments);
  std::ranges::reverse(words);  // As CLI11 wants them.
  try {
    app.parse(words);
  } catch (const CLI::CallForHelp&) {
    print_line(app.help());
    return false;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see 'limn {} --help'", error.what(), command_));
  }

  if (given("config")) apply_config(config_file_);
  for (const auto& flag : flags_) {
    if (!flag->is_required || flag->was_given) continue;
    throw UsageError(fmt::format("{0}{1} is required; see 'limn {2} --help'",
                                 flag->is_positional ? "" : "--", flag->name, command_));
  }
  return true;
}

bool Flags::given(const std::string& name) const {
  const Flag* flag = find(name);
  return flag != nullptr && flag->was_given;
}

bool Flags::from_config(const std::string& name) const {
  return given(name) && find(name)->is_from_config;
}

Flag* Flags::find(std::string name) const {
  std::ranges::replace(name, '-', '_');
  for (const auto& flag : flags_) {
    if (flag->name == name || std::ranges::count(flag->aliases, name) > 0) return flag.get();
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
    if (flag == nullptr || flag->is_positional) reject_unknown(name, "");

    words.push_back("--" + flag->name);
    const bool more = next != arguments.end();
    if (equals != std::string::npos) {
      words.push_back(word.substr(equals + 1));
    } else if (std::holds_alternative<bool*>(flag->target)) {
      words.push_back(more && parse_switch(*next).has_value() ? *next++ : "1");
    } else if (more && !looks_like_flag(*next)) {
      words.push_back(*next++);
    } else {
      throw UsageError(fmt::format("--{} needs a value", flag->name));
    }
  }
  return words;
}

void Flags::reject_unknown(const std::string& name, const std::string& where) const {
  const auto distance = [&](const auto& flag) { return edit_distance(name, flag->name); };
  const auto& nearest = *std::ranges::min_element(flags_, {}, distance);
  const std::string hint = distance(nearest) <= 1 + name.size() / 5
                               ? fmt::format("did you mean --{}?", nearest->name)
                               : fmt::format("see 'limn {} --help'", command_);
  throw UsageError(fmt::format("{}{} has no flag --{}; {}", where, command_, name, hint));
}

void Flags::apply_config(const std::string& file) {
  for (const ConfigEntry& entry : read_config_file(file)) {
    const std::string where = fmt::format("{}, line {}: ", file, entry.line);
    Flag* flag = find(entry.name);
    if (flag == nullptr) reject_unknown(entry.name, where);
    if (flag->name == "config") throw UsageError(where + "one config file cannot name another");
    if (flag->was_given) continue;
    assign(*flag, entry.values, where + flag->name);
    flag->is_from_config = true;
  }
}

}  // namespace limn::cli
