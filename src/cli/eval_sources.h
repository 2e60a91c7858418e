// The two things that `limn eval` can be pointed at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inference.h"
#include "limn/core/progress.h"
#include "limn/eval/scoring.h"
#include "limn/report/vis.h"

namespace limn::cli {

struct EvalRequest {
  std::string input_h5;
  std::string input_json;
  std::string split = "test";
  std::string image_root;
  std::string image_folder;
  std::string coco_json;
  std::string references;
  ReadOptions reading;
  bool language_eval = false;
  int64_t num_images = 100;
  int64_t batch_size = 1;  ///< As typed; `decoding` has the size that is used.
  DecodeOptions decoding;
  int threads = 0;
};

struct EvalResult {
  std::vector<VisEntry> entries;
  std::vector<Prediction> predictions;
  std::vector<std::vector<Hypothesis>> hypotheses;
  std::optional<double> loss;
  int64_t left_out = 0;  ///< Images that are not scored, because a model was trained on them.
  /// It is set wherever there are references, whether scores are wanted or not.
  std::optional<Scorer> scorer;
};

EvalResult evaluate_split(Pipeline& pipeline, const EvalRequest& request, Progress& progress);
/// Images that cannot be read are named and left out.
EvalResult evaluate_folder(Pipeline& pipeline, const EvalRequest& request, Progress& progress);

}  // namespace limn::cli
