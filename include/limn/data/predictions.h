#pragma once

#include <string>
#include <vector>

#include "limn/data/caption_file.h"

namespace limn {

struct PredictedCaption {
  /// The file name is used if the entry has no id, or its id is only a position.
  std::string image_id;
  std::string file;  ///< Empty if the entry names none.
  std::string caption;
};

struct PredictionFile {
  std::vector<PredictedCaption> predictions;
  /// How the predictions were made. limn's own files record this; for others these are empty.
  std::string split;
  std::string decoding;
  std::string tokenizer;
};

/// Reads predictions in any layout that references may have. `options` were given for the
/// references, so each applies only where it fits this file, whereas `column` must exist. Throws at
/// the first bad entry, since leaving it out would change the scores.
PredictionFile read_predictions(const Path& file, const ReadOptions& options = {},
                                const std::string& column = "");

}  // namespace limn
