#pragma once

#include <span>
#include <string>
#include <vector>

#include "limn/data/dataset.h"
#include "limn/eval/prediction.h"
#include "limn/metrics/metrics.h"

namespace limn {

/// Warns that CIDEr means nothing for a single image.
void warn_if_too_few(size_t images);

/// The share of the captions that differ from each other.
double distinct_share(std::span<const Prediction> predictions);
/// Returns a warning if several images all have the same caption, and otherwise an empty text.
std::string one_caption_warning(std::span<const Prediction> predictions);

/// A file of references that a user has named, if any, and how to read it.
struct ReferenceFile {
  Path path;
  ReadOptions options;
};

/// The references of a fixed list of images, gathered before any time is spent on captioning.
class Scorer {
 public:
  struct ImageNames {
    ImageId id;
    std::string file_path;
  };

  /// Takes them from `file` if one is named, or else the raw captions that answer `prompt`,
  /// or else the labels.
  Scorer(const Dataset& dataset, std::span<const int64_t> images, const ReferenceFile& file,
         const std::string& prompt = "");
  Scorer(std::span<const ImageNames> images, const ReferenceFile& file);

  /// False when scoring against labels, which are cut short and have UNK for rare words.
  bool comparable() const { return comparable_; }
  const std::vector<std::string>& references_of(size_t index) const { return references_[index]; }
  /// Warns of whatever would make the scores mislead.
  void warn() const;
  /// One prediction for each image, in order.
  std::vector<ScoredCaption> pair_with(std::span<const Prediction> predictions) const;

 private:
  std::vector<std::vector<std::string>> references_;
  bool comparable_ = true;
};

}  // namespace limn
