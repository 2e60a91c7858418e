#pragma once

#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn {

struct PredictedCaption {
  std::string image_id;  ///< The file, if the entry has no id, or one that only counts.
  std::string file;      ///< Empty if the entry names none.
  std::string caption;
};

struct PredictionFile {
  std::vector<PredictedCaption> predictions;
  /// As far as the file says, which one of limn's does. Otherwise empty.
  std::string split;
  std::string decoding;
  std::string tokenizer;
};

/// Reads COCO's result list of {"image_id", "caption"}, an object with such a list as "predictions"
/// (`limn eval --json`), or one prediction on each line (`limn caption --json`). Throws on the
/// first bad entry, since leaving it out would change the scores.
PredictionFile read_predictions(const Path& file);

}  // namespace limn
