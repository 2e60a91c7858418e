// Captions and image files to the HDF5 and JSON pair that `Dataset` reads.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"
#include "limn/formats/caption_file.h"
#include "limn/text/tokenizer.h"

namespace limn {

/// Lists win over the caption files' own splits, and those win over the counts.
struct SplitRule {
  std::map<Split, Path> lists;
  /// Below 1, these two are fractions of the images.
  std::optional<double> num_val;
  double num_test = 0;
};

struct PrepareSettings {
  std::vector<Path> caption_files;
  Path images_root;  ///< If empty, the current folder or that of the captions.
  SplitRule splits;
  Path output_h5 = "data.h5";
  Path output_json = "data.json";
  int64_t image_size = 256;
  int64_t max_length = 16;
  int64_t word_count_threshold = 5;
  Tokenizer tokenizer = Tokenizer::kWord;
  bool strict = false;  ///< Fail if anything would be skipped.
  int64_t threads = 0;  ///< 0 is all cores. The result does not depend on it.
};

struct PrepareSummary {
  int64_t images = 0;
  int64_t captions = 0;
  int64_t vocabulary_size = 0;
  double unknown_rate = 0;  ///< The share of all words that became UNK.
  std::map<Split, int64_t> splits;
  std::map<std::string, int64_t> conversions;  ///< How many images were grey, turned and so on.
  std::vector<Skipped> skipped;
};

/// Writes both files or, if it throws, neither.
PrepareSummary prepare(PrepareSettings settings, Progress& progress);

}  // namespace limn
