#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "limn/data/dataset.h"

namespace limn {

/// The images that a model has learnt from, as hashes of their file names without the folders.
/// Those survive another run of prepro, at another size, from another layout of captions.
class TrainingImages {
 public:
  TrainingImages() = default;
  /// Its train split.
  explicit TrainingImages(const Dataset& dataset);

  void add(const TrainingImages& more);
  bool contains(const Path& file) const;
  /// Those of `images` that the model has learnt from. A name that the data's own train split has
  /// too, in another folder, tells nothing.
  std::vector<int64_t> among(const Dataset& dataset, std::span<const int64_t> images) const;

  /// Twelve hexadecimal digits for each.
  std::string to_text() const;
  static TrainingImages from_text(std::string_view text);

 private:
  void sort();

  std::vector<uint64_t> hashes_;
};

}  // namespace limn
