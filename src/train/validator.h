#pragma once

#include <optional>
#include <span>

#include "limn/eval/evaluation.h"
#include "limn/eval/scoring.h"
#include "limn/train/loop.h"

namespace limn {

/// Measures a model on the val split while it trains. A scorer that fails costs only its score.
class Validator {
 public:
  explicit Validator(const TrainingJob& job);

  bool enabled() const { return !images_.empty(); }
  /// What `record`'s score is of, such as "CIDEr on 3200 images", with a hash of those images and
  /// their captions. Scores compare only if their measures are equal.
  const std::string& measure() const { return measure_; }

  /// Evaluates one batch, so that a failure comes now and not in an hour. This also restores a
  /// resumed run's attention maps, which are not saved.
  void try_one_batch(const FeatureCache* cache, RunState& state) const;
  /// The ranks share the images, and all get the whole loss and captions.
  Evaluation evaluate_all(const FeatureCache* cache) const;
  /// Adds to the state's histories, wholly or not at all. Returns a score for which higher is
  /// better, unless the scorer failed.
  std::optional<double> record(Evaluation evaluation, RunState& state) const;
  /// The same score, without a trace in the log or the histories.
  std::optional<double> score_current_weights() const;
  /// Adds METEOR to the newest scores if it is wanted and missing there. Returns whether it did.
  bool add_meteor(RunState& state) const;

 private:
  uint64_t hash_data() const;
  /// Empty without a scorer, or if it fails.
  Metrics metrics_of(const Evaluation& evaluation) const;
  std::optional<double> score_of(const Evaluation& evaluation, const Metrics& metrics) const;
  Evaluation evaluate_on(std::span<const int64_t> images, const FeatureCache* cache) const;
  void check_use_of_images(const Evaluation& evaluation, const RunState& state) const;

  const TrainingJob& job_;
  const ValidationSettings& settings_;
  EvaluationOptions options_;
  std::span<const int64_t> images_;
  ScoreBasis basis_;
  std::optional<Scorer> scorer_;
  std::string measure_;
};

}  // namespace limn
