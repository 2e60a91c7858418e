// The part of `limn prepro` that is for --task translate.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include "flags.h"
#include "limn/data/prepare_parallel.h"

namespace limn::cli {

class ParallelFlags {
 public:
  /// Adds a group of flags.
  explicit ParallelFlags(Flags& flags);
  ParallelFlags(const ParallelFlags&) = delete;
  ParallelFlags& operator=(const ParallelFlags&) = delete;

  /// The flags of that group.
  static std::vector<std::string> names();

  /// `settings` has what the flags that both tasks share have given. Prints the result.
  void prepare(ParallelSettings settings, bool json) const;

 private:
  ParallelFiles files_of(Split split) const;

  const Flags& flags_;
  std::map<Split, std::string> sources_;
  std::map<Split, std::string> targets_;
  PairColumns columns_;
  std::string sentencepiece_model_;
  int64_t vocab_size_ = 0;
  double max_ratio_ = ParallelSettings().max_ratio;
};

}  // namespace limn::cli
