// Turns captions and image files into the prepared data set, the HDF5 and JSON files that `Dataset`
// reads.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"
#include "limn/data/caption_file.h"
#include "limn/image/image.h"
#include "limn/text/tokenizer.h"

namespace limn {

/// How images are assigned to splits. The lists take precedence over the caption files' own splits,
/// and those over the counts.
struct SplitRule {
  std::map<Split, Path> lists;
  /// Below 1, these two are fractions of the images.
  std::optional<double> num_val;
  double num_test = 0;
  /// If nothing else gives a val split, a tenth of the train images make one, or at most 200.
  bool needs_val = false;
};

struct PrepareSettings {
  std::vector<Path> caption_files;
  ReadOptions reading;
  Path images_root;  ///< If empty, each caption file's own folder.
  SplitRule splits;
  Path output_h5 = "data.h5";
  Path output_json = "data.json";
  int64_t image_size = 256;
  Squash squash;
  /// Whether the model will read the raw captions, so that the labels' losses are not worth a
  /// report.
  bool for_raw_text = false;
  /// Each of these three is chosen from the captions if it is not given.
  std::optional<int64_t> max_length;
  std::optional<int64_t> word_count_threshold;
  std::optional<TokenizerKind> tokenizer;
  bool strict = false;  ///< Fail if anything would be skipped.
  int64_t threads = 0;  ///< 0 is all cores. The result does not depend on it.
};

struct PrepareSummary {
  int64_t images = 0;
  int64_t captions = 0;
  int64_t vocabulary_size = 0;
  double unknown_rate = 0;  ///< The share of all words that became UNK.
  int64_t word_count_threshold = 0;
  int64_t max_length = 0;
  double cut_rate = 0;  ///< The share of the captions that were cut to `max_length`.
  TokenizerKind tokenizer = TokenizerKind::kWord;
  std::map<Split, int64_t> splits;
  std::map<std::string, int64_t> conversions;  ///< How many images were grey, turned and so on.
  std::vector<Skipped> skipped;
};

/// Writes both files or, if it throws, neither. It replaces only files that limn prepared.
PrepareSummary prepare(PrepareSettings settings, Progress& progress);

/// The two files of a data set that is named after its inputs.
struct NamedData {
  Path h5;
  Path json;

  NamedData(const std::string& stem, uint64_t digest);
};

/// Prepares the data as `NamedData(stem, digest)`, unless those files are there already. The digest
/// covers the captions, the splits, each picture's size and time, and `reader`, which names
/// whatever `squash` depends on. So other data never replaces these files, and is never taken for
/// them.
uint64_t prepare_once(PrepareSettings settings, const std::string& stem, std::string_view reader,
                      Progress& progress);

}  // namespace limn
