#include "limn/data/training_images.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "limn/core/hash.h"

namespace limn {
namespace {

constexpr size_t kDigits = 12;
/// Keeps a checkpoint's header small. Past this, the lowest hashes are a fair sample.
constexpr size_t kMostKept = 500'000;

uint64_t hash_of(const Path& file) {
  return hash_text(file.filename().native()) >> (64 - 4 * kDigits);
}

}  // namespace

TrainingImages::TrainingImages(const Dataset& dataset) {
  for (const int64_t image : dataset.images_in(Split::kTrain)) {
    hashes_.push_back(hash_of(dataset.name(image)));
  }
  sort();
}

void TrainingImages::add(const TrainingImages& more) {
  hashes_.insert(hashes_.end(), more.hashes_.begin(), more.hashes_.end());
  sort();
}

bool TrainingImages::contains(const Path& file) const {
  return std::ranges::binary_search(hashes_, hash_of(file));
}

std::vector<int64_t> TrainingImages::among(const Dataset& dataset,
                                           std::span<const int64_t> images) const {
  std::vector<int64_t> found;
  for (const int64_t image : images) {
    if (contains(dataset.name(image))) found.push_back(image);
  }
  if (found.empty()) return found;
  const TrainingImages namesakes(dataset);
  std::erase_if(found, [&](int64_t image) { return namesakes.contains(dataset.name(image)); });
  return found;
}

std::string TrainingImages::to_text() const {
  std::string text;
  for (const uint64_t hash : hashes_) text += fmt::format("{:0{}x}", hash, kDigits);
  return text;
}

TrainingImages TrainingImages::from_text(std::string_view text) {
  TrainingImages images;
  for (; text.size() >= kDigits; text.remove_prefix(kDigits)) {
    std::from_chars(text.begin(), text.begin() + kDigits, images.hashes_.emplace_back(), 16);
  }
  images.sort();
  return images;
}

void TrainingImages::sort() {
  std::ranges::sort(hashes_);
  hashes_.erase(std::unique(hashes_.begin(), hashes_.end()), hashes_.end());
  hashes_.resize(std::min(hashes_.size(), kMostKept));
  hashes_.shrink_to_fit();
}

}  // namespace limn
