#pragma once

#include <string>
#include <vector>

#include "limn/data/caption_file.h"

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

/// Reads any layout that references take. `options` are the references', so each applies only where
/// it fits, while `column` must be there. Throws on the first bad entry, since leaving it out would
/// change the scores.
PredictionFile read_predictions(const Path& file, const ReadOptions& options = {},
                                const std::string& column = "");

}  // namespace limn
