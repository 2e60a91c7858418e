#include "limn/data/references.h"

#include <fmt/format.h>

#include <array>
#include <limits>

#include "limn/core/error.h"
#include "limn/image/image.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr size_t kSeveralImages = std::numeric_limits<size_t>::max();

using NameOf = std::string (*)(const CaptionedImage&);

/// Strongest first: the image with the id 42 is not hidden by another's file 42.jpg.
constexpr std::array<NameOf, 4> kKindsOfName{
    [](const CaptionedImage& image) { return image.id ? to_string(*image.id) : std::string(); },
    [](const CaptionedImage& image) { return image.file_path; },
    [](const CaptionedImage& image) { return Path(image.file_path).filename().string(); },
    [](const CaptionedImage& image) { return Path(image.file_path).stem().string(); }};

}  // namespace

References::References(std::span<const Path> files, const ReadOptions& options)
    : set_(read_caption_files(files, options)) {
  if (images().empty()) throw Error("no file of references was given");
  for (const NameOf name_of : kKindsOfName) {
    std::unordered_map<std::string, size_t> names;
    for (size_t index = 0; index < images().size(); ++index) {
      const auto [entry, is_new] = names.try_emplace(name_of(images()[index]), index);
      if (!is_new) entry->second = kSeveralImages;
    }
    by_name_.merge(names);
  }
  by_name_.erase("");
  // Any of these may have been one of a scored image's captions.
  std::vector<std::string> lost;
  lost.reserve(set_.strays.size());
  for (const Skipped& stray : set_.strays) lost.push_back(stray.reason);
  for (const CaptionedImage& image : images()) {
    if (!image.id && image.file_path.empty()) lost.push_back(image.problem);
  }
  if (lost.empty()) return;
  log_warning(
      fmt::format("{} of the references' records are ignored: {}", lost.size(), lost.front()));
}

const CaptionedImage* References::find(const std::string& name) const {
  const auto entry = look_up(name);
  return entry && *entry != kSeveralImages ? &images()[*entry] : nullptr;
}

bool References::is_ambiguous(const std::string& name) const {
  return look_up(name) == kSeveralImages;
}

std::optional<size_t> References::by_path(const std::string& name) const {
  // A prediction's path may start with folders that the references leave out.
  for (size_t start = 0;; ++start) {
    const auto entry = by_name_.find(name.substr(start));
    if (entry != by_name_.end()) return entry->second;
    start = name.find('/', start);
    if (start == std::string::npos) return std::nullopt;
  }
}

std::optional<size_t> References::look_up(const std::string& name) const {
  if (const std::optional<size_t> found = by_path(name)) return found;
  if (!has_image_ending(name)) return std::nullopt;
  // The image whose id is 7 need not be 7.jpg, if it has a file of its own.
  const std::optional<size_t> found = by_path(name.substr(0, name.rfind('.')));
  const bool is_another =
      found && *found != kSeveralImages && has_image_ending(images()[*found].file_path);
  return is_another ? std::nullopt : found;
}

}  // namespace limn
