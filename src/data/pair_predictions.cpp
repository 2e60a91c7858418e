#include "limn/data/pair_predictions.h"

#include <fmt/format.h>

#include <map>
#include <set>
#include <unordered_set>

#include "limn/core/error.h"
#include "limn/process/log.h"

namespace limn {
namespace {

/// The images of the predictions that cannot be scored, by the fault and its remedy.
using Faults = std::map<std::string, std::vector<std::string>>;

constexpr const char* kAmbiguous =
    "matches several images of the references; list each image there once, and name it by its id "
    "or whole path";

std::string list_some(const std::vector<std::string>& names) {
  constexpr size_t kShown = 5;
  std::string text;
  for (size_t i = 0; i < names.size() && i < kShown; ++i) text += (i > 0 ? ", " : "") + names[i];
  if (names.size() > kShown) text += fmt::format(" and {} more", names.size() - kShown);
  return text;
}

std::string describe(const Faults& faults, size_t predictions) {
  size_t count = 0;
  std::string details;
  for (const auto& [fault, names] : faults) {
    count += names.size();
    details += fmt::format("\n  {}: {}", list_some(names), fault);
  }
  return fmt::format("{} of {} predictions cannot be scored{}", count, predictions, details);
}

std::string name_of(const CaptionedImage& image) {
  return image.id ? to_string(*image.id) : image.file_path;
}

std::string not_found(const References& references) {
  return fmt::format(
      "not in the references; give the references of these images, or name each image by its id or "
      "file there (the first is '{}')",
      name_of(references.images().front()));
}

void find_missing(const std::unordered_set<const CaptionedImage*>& predicted,
                  const References& references, Pairing& pairing) {
  std::set<std::optional<Split>> splits;
  for (const CaptionedImage* image : predicted) splits.insert(image->split);
  if (splits.size() == 1) pairing.split = *splits.begin();
  for (const CaptionedImage& image : references.images()) {
    if (predicted.contains(&image) || (pairing.split && image.split != pairing.split)) continue;
    if (image.is_withdrawn || !image.companion_of.empty()) continue;
    if (!name_of(image).empty()) pairing.missing.push_back(name_of(image));
  }
  if (pairing.missing.empty()) return;
  log_warning(fmt::format(
      "left out {} of the references' {} {}images, whose predictions are missing: {}",
      pairing.missing.size(), pairing.missing.size() + predicted.size(),
      pairing.split ? to_string(*pairing.split) + " " : "", list_some(pairing.missing)));
}

}  // namespace

Pairing pair_predictions(std::span<const PredictedCaption> predictions,
                         const References& references) {
  Pairing pairing;
  std::unordered_set<const CaptionedImage*> seen;
  Faults faults;
  int64_t withdrawn = 0;
  for (const PredictedCaption& prediction : predictions) {
    // The file goes first, since the ids that NeuralTalk2 gives to a folder's pictures only count
    // them.
    const std::string& name =
        references.find(prediction.file) ? prediction.file : prediction.image_id;
    const CaptionedImage* image = references.find(name);
    if (references.is_ambiguous(name)) {
      faults[kAmbiguous].push_back(name);
    } else if (!image) {
      faults[not_found(references)].push_back(name);
    } else if (image->is_withdrawn) {
      ++withdrawn;
    } else if (!image->problem.empty()) {
      faults["the references have a bad record for it"].push_back(
          fmt::format("{} ({})", name, image->problem));
    } else if (!seen.insert(image).second) {
      faults["predicted more than once; keep one caption for each image"].push_back(name);
    } else {
      pairing.pairs.push_back({prediction.caption, image->captions});
      pairing.ids.push_back(prediction.image_id);
    }
  }
  if (!faults.empty()) throw Error(describe(faults, predictions.size()));
  if (pairing.pairs.empty())
    throw Error("every reference of the predicted images is flagged as unfit");
  if (withdrawn > 0)
    log_info(
        fmt::format("left out {} images whose references are all flagged as unfit", withdrawn));
  find_missing(seen, references, pairing);
  return pairing;
}

}  // namespace limn
