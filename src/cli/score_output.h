// What `eval` and `score` have in common.
#pragma once

#include <exception>
#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>

#include "flags.h"
#include "limn/metrics/metrics.h"

namespace limn::cli {

/// --meteor_jar. If the jar fails, all the other results come out first.
class MeteorFlag {
 public:
  explicit MeteorFlag(Flags& flags);
  MeteorFlag(const MeteorFlag&) = delete;
  MeteorFlag& operator=(const MeteorFlag&) = delete;

  bool given() const { return !jar_.empty(); }
  /// Before any time is spent.
  void check() const;
  void add_to(Metrics& metrics, std::span<const ScoredCaption> pairs, TokenizerKind tokenizer);
  void throw_if_failed() const;

 private:
  std::string jar_;
  std::exception_ptr failure_;
};

/// Does both, whichever fails: a closed pipe must not cost the files, nor a full disk the printed
/// result.
void write_and_print(const std::function<void()>& write, const std::function<void()>& print);

/// "images", "split", "decoding", "tokenizer" and "metrics". What is not known is null.
nlohmann::json scores_as_json(const Metrics& metrics, const ScoreBasis& basis);

}  // namespace limn::cli
