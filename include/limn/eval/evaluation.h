// The one evaluator behind validation and `limn eval`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/progress.h"
#include "limn/data/feature_cache.h"
#include "limn/eval/prediction.h"
#include "limn/runtime/pipeline.h"

namespace limn {

/// The loss takes at most this many captions for each image of a batch in one pass, which bounds
/// its memory.
constexpr int64_t kMostCaptionsAtOnce = 7;

struct EvaluationOptions {
  DecodeOptions decoding;
  const FeatureCache* cache = nullptr;
  bool measure_image_gain = false;
};

struct Evaluation {
  /// The mean over all tokens of all the images' captions. Absent if the data has words that the
  /// model cannot express, even as UNK.
  std::optional<double> loss;
  int64_t tokens = 0;
  std::vector<Prediction> predictions;
  std::vector<std::vector<Hypothesis>> hypotheses;  ///< Of each prediction.
  /// How much higher the loss is when each caption gets another image of its batch, over the first
  /// few hundred images. It is near 0 for a model that does not look at them.
  std::optional<double> image_gain;
  int64_t cut_captions = 0;  ///< How many reached the most tokens before their end.
};

Evaluation evaluate(Pipeline& pipeline, const Dataset& dataset, std::span<const int64_t> images,
                    EvaluationOptions options, Progress& progress);

/// The first `limit` images of a split; all of them for -1.
std::span<const int64_t> first_images(const Dataset& dataset, Split split, int64_t limit);

}  // namespace limn
