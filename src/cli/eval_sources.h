// The two things that `limn eval` can be pointed at.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "inference.h"
#include "limn/core/progress.h"
#include "limn/data/training_images.h"
#include "limn/eval/scoring.h"
#include "limn/report/vis.h"

namespace limn::cli {

struct EvalRequest {
  std::string input_h5;
  std::string input_json;
  std::string split;  ///< If this is empty, it is test, or val for data that has no test images.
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
  TrainingImages trained_on;  ///< Those of every model that is scored or compared.
  int fingerprint_size = 0;   ///< The side of the squares that those are recognised by.
  bool has_rivals = false;
};

struct EvalResult {
  std::string source;  ///< The name of the split or the folder.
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
