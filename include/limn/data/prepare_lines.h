// Turns pictures of lines and their transcripts into the HDF5 and JSON files that `LineSet` reads.
#pragma once

#include "limn/data/prepare.h"

namespace limn {

struct LinesSummary {
  std::map<Split, int64_t> splits;
  int64_t alphabet_size = 0;   ///< Without the blank.
  int64_t unseen_symbols = 0;  ///< How many in val and test are of a kind that training lacks.
  int64_t unlisted = 0;        ///< The transcripts that no list names, if one is for training.
  int64_t longest = 0;
  std::vector<Skipped> skipped;
};

/// Of the settings, it reads the files, the splits, `strict` and `threads`. `symbol_table` may be
/// empty. Writes both files or, if it throws, neither.
LinesSummary prepare_lines(const PrepareSettings& settings, const Path& symbol_table,
                           Progress& progress);

}  // namespace limn
