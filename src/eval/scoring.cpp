#include "limn/eval/scoring.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>

#include "limn/core/error.h"
#include "limn/data/references.h"
#include "limn/process/log.h"

namespace limn {
namespace {

using Captions = std::vector<std::vector<std::string>>;

Captions look_up(std::span<const Scorer::ImageNames> images, const ReferenceFile& file) {
  const References references(std::span(&file.path, 1), file.options);
  Captions captions;
  for (const Scorer::ImageNames& image : images) {
    // The id comes last, since one that limn made up from a row could be another image's.
    const CaptionedImage* found = nullptr;
    for (const std::string& name :
         {image.file_path, Path(image.file_path).filename().string(), to_string(image.id)}) {
      if (found == nullptr && !name.empty()) found = references.find(name);
    }
    if (found == nullptr || found->captions.empty()) {
      throw Error(fmt::format("``references``: {} has no captions for image {} {}",
                              file.path.string(), to_string(image.id), image.file_path));
    }
    if (!found->problem.empty()) throw Error("``references``: " + found->problem);
    captions.push_back(found->captions);
  }
  return captions;
}

Captions labels_as_text(const Dataset& dataset, std::span<const int64_t> images) {
  Captions captions;
  for (const int64_t image : images) {
    std::vector<std::string>& texts = captions.emplace_back();
    for (int64_t i = 0; i < dataset.caption_count(image); ++i) {
      texts.push_back(dataset.vocabulary().decode(dataset.caption(image, i)));
    }
  }
  return captions;
}

}  // namespace

void warn_if_too_few(size_t images) {
  if (images != 1) return;
  log_warning(
      "CIDEr weighs words by how rare they are among the scored images, so for a single image it "
      "is always 0 and means nothing; limn score ``document_frequencies`` takes the weights from "
      "more images");
}

double distinct_share(std::span<const Prediction> predictions) {
  std::unordered_set<std::string_view> captions;
  for (const Prediction& prediction : predictions) captions.insert(prediction.caption);
  return static_cast<double>(captions.size()) / static_cast<double>(predictions.size());
}

std::string one_caption_warning(std::span<const Prediction> predictions) {
  const auto is_first = [&](const Prediction& p) { return p.caption == predictions[0].caption; };
  if (predictions.size() < 3 || !std::ranges::all_of(predictions, is_first)) return "";
  return fmt::format(
      "all {} images get the same caption, \"{}\". That is usual in the first steps; if it lasts, "
      "the model is not using the images: check that the captions belong to their images, or "
      "lower ``learning_rate``",
      predictions.size(), predictions[0].caption);
}

Scorer::Scorer(const Dataset& dataset, std::span<const int64_t> images, const ReferenceFile& file,
               const std::string& prompt) {
  if (!file.path.empty()) {
    std::vector<ImageNames> names;
    for (const int64_t image : images)
      names.push_back({dataset.id(image), dataset.file_path(image)});
    references_ = look_up(names, file);
  } else if (dataset.has_raw_captions()) {
    references_ = dataset.read_references(images, prompt);
  } else {
    references_ = labels_as_text(dataset, images);
    comparable_ = false;
  }
}

Scorer::Scorer(std::span<const ImageNames> images, const ReferenceFile& file)
    : references_(look_up(images, file)) {}

void Scorer::warn() const {
  warn_if_too_few(references_.size());
  if (comparable_) return;
  log_warning(
      "the data has no raw captions, so scores are against its stored labels, which are cut "
      "short and hold UNK: they are not comparable with published ones; ``references`` FILE gives "
      "real ones");
}

std::vector<ScoredCaption> Scorer::pair_with(std::span<const Prediction> predictions) const {
  std::vector<ScoredCaption> pairs;
  pairs.reserve(predictions.size());
  for (size_t i = 0; i < predictions.size(); ++i) {
    pairs.push_back({predictions[i].caption, references_.at(i)});
  }
  return pairs;
}

}  // namespace limn
