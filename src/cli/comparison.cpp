#include "comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"

namespace limn::cli {
namespace {

/// With fewer pictures than this, the bootstrap's interval is too narrow to go by.
constexpr int64_t kFewestForAVerdict = 10;

std::vector<double> ciders_of(const Contestant& contestant) {
  std::vector<double> scores;
  scores.reserve(contestant.result.entries.size());
  for (const VisEntry& entry : contestant.result.entries) scores.push_back(entry.cider.value());
  return scores;
}

}  // namespace

void compare(std::span<Contestant> all) {
  std::vector<VisEntry>& entries = all[0].result.entries;
  for (Contestant& other : all.subspan(1)) {
    if (!std::ranges::equal(entries, other.result.entries, {}, &VisEntry::file_name,
                            &VisEntry::file_name))
      throw Error("the pictures changed while the models were being compared; try again");
    for (size_t i = 0; i < entries.size(); ++i) {
      entries[i].model = all[0].name;
      entries[i].rivals.push_back(
          {other.name, other.result.entries[i].caption, other.result.entries[i].cider});
    }
    if (!all[0].metrics.empty())
      other.difference = paired_bootstrap(ciders_of(all[0]), ciders_of(other));
  }
}

std::vector<std::vector<std::string>> score_table(std::span<const Contestant> all) {
  std::vector<std::vector<std::string>> rows{{"model", "decoding"}};
  for (const auto& entry : all[0].metrics) rows[0].push_back(entry.first);
  for (const Contestant& each : all) {
    std::vector<std::string>& row = rows.emplace_back(std::vector{each.name, each.basis.decoding});
    for (const auto& entry : all[0].metrics) {
      const auto score = each.metrics.find(entry.first);
      row.push_back(score != each.metrics.end() ? fmt::format("{:.3f}", score->second) : "");
    }
  }
  return rows;
}

std::vector<std::string> findings(std::span<const Contestant> all) {
  std::vector<std::string> sentences;
  for (const Contestant& other : all.subspan(1)) {
    if (!other.difference) continue;
    const Difference& difference = *other.difference;
    const std::string verdict =
        other.basis.count < kFewestForAVerdict ? "These are too few pictures to tell"
        : !difference.is_clear()
            ? "These pictures do not show that either is better"
            : fmt::format("{} is better", difference.mean > 0 ? all[0].name : other.name);
    sentences.push_back(
        fmt::format("{} against {}: CIDEr {:+.3f} (95% interval {:+.3f} to {:+.3f}), higher on {} "
                    "pictures and lower on {}. {}.",
                    all[0].name, other.name, difference.mean, difference.low, difference.high,
                    difference.better, difference.worse, verdict));
  }
  return sentences;
}

nlohmann::json difference_as_json(const Contestant& other) {
  if (!other.difference) return nullptr;
  const Difference& difference = *other.difference;
  return {{"metric", "CIDEr"},       {"mean", difference.mean},     {"low", difference.low},
          {"high", difference.high}, {"better", difference.better}, {"worse", difference.worse}};
}

}  // namespace limn::cli
