// `eval --compare`: several models on the same pictures.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <span>

#include "eval_sources.h"
#include "limn/metrics/bootstrap.h"

namespace limn::cli {

/// One model's or ensemble's part in an evaluation.
struct Contestant {
  std::string name;
  EvalResult result;
  ScoreBasis basis;
  Metrics metrics;         ///< Empty unless they were asked for.
  bool comparable = true;  ///< Whether the references are those that published scores use.
  /// The first contestant's gain in CIDEr over this one, if there are scores.
  std::optional<Difference> difference;
};

/// Compares the first contestant with each of the others: it puts their captions beside the first
/// one's, and sets their `difference`.
void compare(std::span<Contestant> all);
/// A row of headings, and then a row for each contestant.
std::vector<std::vector<std::string>> score_table(std::span<const Contestant> all);
/// A sentence on each difference in CIDEr, if there are scores.
std::vector<std::string> findings(std::span<const Contestant> all);
/// Null if there are no scores.
nlohmann::json difference_as_json(const Contestant& other);

}  // namespace limn::cli
