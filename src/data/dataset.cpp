#include "limn/data/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "catalogue.h"
#include "labels.h"
#include "limn/core/parallel.h"
#include "limn/process/interrupt.h"
#include "pair_tie.h"
#include "pixels.h"

namespace limn {
namespace {

Path existing(const char* flag, const Path& file) {
  if (std::error_code ignored; exists(file, ignored)) return file;
  throw Error(fmt::format(
      "{}: {} does not exist; name the pair that limn prepro made with ``input_h5`` "
      "and ``input_json``, as in ``input_h5`` data.h5 ``input_json`` data.json. A saved model "
      "knows its pair only by the names that were typed",
      flag, file.string()));
}

}  // namespace

struct Dataset::Contents {
  Contents(const Path& h5_path, const Path& json_path)
      : h5_file(existing("``input_h5``", h5_path)),
        json_file(existing("``input_json``", json_path), File::Mode::kRead),
        catalogue(read_catalogue(json_file)),
        pixels(h5_path, json_path, std::ssize(catalogue.images)),
        labels(h5_path, pixels.count(), catalogue.vocabulary.size()) {
    require_one_pair(h5_path, labels, json_file, catalogue);
    for (int64_t image = 0; image < pixels.count(); ++image) {
      splits[static_cast<size_t>(catalogue.images[image].split)].push_back(image);
    }
  }

  // Both files stay open, so a new pair that is renamed over them cannot disturb a run.
  Path h5_file;
  File json_file;
  Catalogue catalogue;
  Pixels pixels;
  Labels labels;
  std::array<std::vector<int64_t>, 3> splits;
};

Dataset::Dataset(const Path& h5_file, const Path& json_file)
    : contents_(std::make_unique<Contents>(h5_file, json_file)) {}

Dataset::~Dataset() = default;

const Path& Dataset::h5_file() const { return contents_->h5_file; }

const Vocabulary& Dataset::vocabulary() const { return contents_->catalogue.vocabulary; }

int64_t Dataset::image_count() const { return contents_->pixels.count(); }

int Dataset::image_size() const { return contents_->pixels.size(); }

int Dataset::max_length() const { return contents_->labels.max_length(); }

const std::vector<int64_t>& Dataset::images_in(Split split) const {
  return contents_->splits[static_cast<size_t>(split)];
}

ImageId Dataset::id(int64_t image) const {
  const CatalogueEntry& entry = contents_->catalogue.images[image];
  return entry.id.value_or(entry.file_path.empty() ? ImageId(image + 1) : ImageId(entry.file_path));
}

std::string Dataset::file_path(int64_t image) const {
  return contents_->catalogue.images[image].file_path;
}

std::string Dataset::name(int64_t image) const {
  const std::string file = file_path(image);
  return file.empty() ? to_string(id(image)) : file;
}

int64_t Dataset::caption_count(int64_t image) const {
  return contents_->labels.caption_count(image);
}

Caption Dataset::caption(int64_t image, int64_t index) const {
  return contents_->labels.caption(image, index);
}

void Dataset::read_pixels(int64_t image, std::span<uint8_t> planes) const {
  contents_->pixels.read(image, planes);
}

Image Dataset::read_image(int64_t image) const {
  std::vector<uint8_t> planes(contents_->pixels.bytes_each());
  read_pixels(image, planes);
  return image_from_planes(planes, image_size());
}

bool Dataset::has_fingerprints() const { return contents_->pixels.has_fingerprints(); }

std::vector<ImageFingerprint> Dataset::fingerprints(std::span<const int64_t> images) const {
  std::vector<ImageFingerprint> found(images.size());
  parallel_for(std::ssize(images), has_fingerprints() ? 1 : 0, [&](int64_t i) {
    throw_if_interrupted();
    found[i] = contents_->pixels.fingerprint(images[i]);
  });
  return found;
}

std::optional<uint64_t> Dataset::pixel_stamp() const {
  const Hdf5Array& array = contents_->pixels.array();
  if (!array.is_self_contained()) return std::nullopt;
  return array.watch().first_stamp();
}

bool Dataset::has_raw_captions() const {
  return std::ranges::all_of(contents_->catalogue.images, &CatalogueEntry::has_captions);
}

std::vector<std::vector<std::string>> Dataset::read_raw_captions(
    std::span<const int64_t> images) const {
  std::vector<std::vector<std::string>> captions;
  captions.reserve(images.size());
  for (const int64_t image : images) {
    const CatalogueEntry& entry = contents_->catalogue.images[image];
    captions.emplace_back();
    if (entry.has_captions)
      captions.back() = read_entry_texts(contents_->json_file, entry, "captions");
  }
  return captions;
}

std::vector<std::string> Dataset::read_prompts(int64_t image) const {
  const CatalogueEntry& entry = contents_->catalogue.images[image];
  if (!entry.has_prompts) return {};
  return read_entry_texts(contents_->json_file, entry, "prompts");
}

std::vector<size_t> Dataset::answers_to(const std::string& prompt, int64_t image) const {
  std::vector<std::string> prompts = read_prompts(image);
  if (prompts.empty()) prompts.resize(read_raw_captions({&image, 1})[0].size());
  const bool is_asked = !prompt.empty() && std::ranges::count(prompts, prompt) > 0;
  std::vector<size_t> answers;
  for (size_t i = 0; i < prompts.size(); ++i) {
    if (prompts[i] == (is_asked ? prompt : prompts[0])) answers.push_back(i);
  }
  return answers;
}

std::vector<std::vector<std::string>> Dataset::read_references(std::span<const int64_t> images,
                                                               const std::string& prompt) const {
  std::vector<std::vector<std::string>> references = read_raw_captions(images);
  for (size_t i = 0; i < images.size(); ++i) {
    if (!contents_->catalogue.images[images[i]].has_prompts) continue;
    const std::vector<std::string> all = std::exchange(references[i], {});
    for (const size_t answer : answers_to(prompt, images[i]))
      references[i].push_back(all.at(answer));
  }
  return references;
}

}  // namespace limn
