#pragma once

#include <span>
#include <vector>

#include "limn/data/predictions.h"
#include "limn/data/references.h"
#include "limn/metrics/metrics.h"

namespace limn {

struct Pairing {
  std::vector<ScoredCaption> pairs;  ///< In the order of the predictions.
  std::vector<std::string> ids;      ///< Of their images.
  /// The one that the references put all of those images in, if they do.
  std::optional<Split> split;
  /// The references' images, of that split if there is one, that have no prediction.
  std::vector<std::string> missing;
};

/// Warns of missing predictions. Throws one error that names those that match no image, several
/// images, a bad record, or an image twice.
Pairing pair_predictions(std::span<const PredictedCaption> predictions,
                         const References& references);

}  // namespace limn
