#pragma once

#include <string>
#include <vector>

namespace limn {

/// Where a model looked as it said each word of a caption. Empty for one without attention.
struct AttentionMaps {
  struct Word {
    std::string text;  ///< With the space before it, if any, so that these join into the caption.
    /// A byte for each cell of a square grid, row by row. The largest is 255.
    std::string cells;
  };

  std::vector<Word> words;
  /// Where the grid begins and ends along either side of the picture, from 0 to 1.
  double from = 0;
  double to = 1;
};

}  // namespace limn
