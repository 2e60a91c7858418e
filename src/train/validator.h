#pragma once

#include <optional>

#include "limn/train/loop.h"

namespace limn {

/// Measures a model on the val split while it trains, with the ranks sharing the work.
class Validator {
 public:
  explicit Validator(const TrainingJob& job);

  bool enabled() const { return size_ > 0; }
  /// What `record`'s score is of, such as "CIDEr on 3200 images", with a hash of those images and
  /// their captions. Scores compare only if their measures are equal.
  const std::string& measure() const { return measure_; }

  /// Evaluates one batch, so that a failure comes now and not in an hour. This also restores a
  /// resumed run's attention maps, which are not saved.
  void try_one_batch(const FeatureCache* cache, RunState& state) const;
  /// The ranks share the examples, and all get the whole loss and outputs.
  Evaluation evaluate_all(const FeatureCache* cache) const;
  /// Adds to the state's histories, wholly or not at all. Returns a score for which higher is
  /// better, unless the scorer failed.
  std::optional<double> record(Evaluation evaluation, RunState& state) const;
  /// The same score, without a trace in the log or the histories.
  std::optional<double> score_current_weights() const;
  /// Adds another program's scores to the newest ones, if they are wanted and missing there.
  /// Returns whether it did.
  bool add_external_scores(RunState& state) const;

 private:
  /// Empty without a metric, or if the scorer fails.
  Metrics metrics_of(const Evaluation& evaluation) const;
  std::optional<double> score_of(const Evaluation& evaluation, const Metrics& metrics) const;

  const TrainingJob& job_;
  const ValidationSet& set_;
  int64_t size_;
  std::string measure_;
};

}  // namespace limn
