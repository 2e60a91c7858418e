#include "spelling.h"
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <algorithm>
#include <map>
#include "limn/core/ascii.h"

namespace limn::cli {
namespace {

/// Two neighbours that have changed places count as one edit.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector edits(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      size_t& least = edits[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      least = std::min({edits[i - 1][j] + 1, edits[i][j - 1] + 1,
                        edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        least = std::min(least, edits[i - 2][j - 2] + 1);
    }
  }
  return edits.back().back();
}

std::string initials_of(const std::string& name) {
  std::string initials;
  for (size_t i = 0; i < name.size(); ++i) {
    if (i == 0 || name[i - 1] == '_') initials += name[i];
  }
  return initials;
}

}  // namespace

std::string did_you_mean(const std::string& typed, const std::vector<std::string>& names,
                         std::string_view prefix) {
  std::string word = ascii_lower_case(typed);
  std::ranges::replace(word, '-', '_');
  // A slip of one key is the likeliest mistake, then a shortened name, and then more slips.
  std::map<size_t, std::vector<std::string>> by_rank;
  for (const std::string& name : names) {
    const size_t edits = edit_distance(word, name);
    const bool is_part = (word.size() > 2 && name.find(word) != std::string::npos) ||
                         (name.size() > 3 && word.starts_with(name)) || word == initials_of(name);
    if ((edits > 1 + word.size() / 4 || edits >= word.size()) && !is_part) continue;
    by_rank[std::min(2 * edits, is_part ? 3 : SIZE_MAX)].push_back(std::string(prefix) + name);
  }
  if (by_rank.empty()) return "";
  std::vector<std::string>& nearest = by_rank.begin()->second;
  std::ranges::stable_sort(nearest, {}, &std::string::size);
  nearest.resize(std::min<size_t>(nearest.size(), 3));
  return fmt::format("did you mean {}?", fmt::join(nearest, " or "));
}

std::string spell_flags(std::string_view message) {
  constexpr std::string_view kMark = "``";
  std::string spelt;
  for (size_t start = 0; (start = message.find(kMark)) != std::string_view::npos;) {
    spelt += message.substr(0, start);
    message.remove_prefix(start + kMark.size());
    const size_t end = message.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_");
    const bool is_setting =
        end > 0 && end != std::string_view::npos && message.substr(end).starts_with(kMark);
    if (is_setting) {
      spelt.append("--").append(message.substr(0, end));
      message.remove_prefix(end + kMark.size());
    } else {
      spelt += kMark;
    }
  }
  return spelt.append(message);
}

}  // namespace limn::cli
