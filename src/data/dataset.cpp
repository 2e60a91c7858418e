#include "limn/data/dataset.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "catalogue.h"
#include "labels.h"
#include "limn/core/log.h"
#include "limn/formats/hdf5.h"
#include "pair_error.h"

namespace limn {
namespace {

Path existing(const char* flag, const Path& file) {
  if (std::error_code ignored; exists(file, ignored)) return file;
  throw Error(fmt::format(
      "{}: {} does not exist; name the pair that limn prepro made with --input_h5 "
      "and --input_json, as in --input_h5 data.h5 --input_json data.json. A saved model "
      "knows its pair only by the names that were typed",
      flag, file.string()));
}

Path with_pixels(const Path& h5_file) {
  if (Hdf5Array::exists(h5_file, "/images") || !Hdf5Array::exists(h5_file, "/labels"))
    return h5_file;
  throw Error(fmt::format(
      "{} has labels but no /images, like ImageCaptioning.pytorch's label file. limn trains from "
      "pixels; make its pair from the same captions, which keeps their splits:\n"
      "  limn prepro --input_json dataset_coco.json --images_root FOLDER --output_h5 data.h5 "
      "--output_json data.json",
      h5_file.string()));
}

/// Returns the number of images.
int64_t check_pixels(const Hdf5Array& pixels, const Catalogue& catalogue, const Path& json_file) {
  const std::vector<int64_t>& shape = pixels.shape();
  if (shape.size() != 4 || shape[0] < 1 || shape[1] != 3 || shape[2] != shape[3] || shape[2] < 1 ||
      shape[2] > kMaxImageSize) {
    reject_pair(fmt::format(
        "{} has the shape {}, but must be (images, 3, size, size) with a size of 1 to {}",
        pixels.description(), pixels.shape_text(), kMaxImageSize));
  }
  constexpr int64_t kSlowPacking = 16;
  if (pixels.rows_packed_together() > kSlowPacking) {
    log_warning(
        fmt::format("{} is compressed {} images at a time, so reading one unpacks them all; this "
                    "makes a faster "
                    "copy: h5repack -f NONE -l images:CONTI IN.h5 OUT.h5",
                    pixels.description(), pixels.rows_packed_together()));
  }
  if (shape[0] != std::ssize(catalogue.images)) {
    reject_pair(fmt::format("{} has {} images, but {} lists {}", pixels.description(), shape[0],
                            json_file.string(), catalogue.images.size()));
  }
  return shape[0];
}

}  // namespace

struct Dataset::Contents {
  Contents(const Path& h5_path, const Path& json_path)
      : h5_file(h5_path),
        pixels(with_pixels(existing("--input_h5", h5_path)), "/images"),
        json_file(existing("--input_json", json_path), File::Mode::kRead),
        catalogue(read_catalogue(json_file)),
        image_count(check_pixels(pixels, catalogue, json_path)),
        labels(h5_path, image_count, catalogue.vocabulary.size()) {
    for (int64_t image = 0; image < image_count; ++image) {
      splits[static_cast<size_t>(catalogue.images[image].split)].push_back(image);
    }
  }

  // Both files stay open, so a new pair written under the same names cannot disturb a run.
  Path h5_file;
  Hdf5Array pixels;
  File json_file;
  Catalogue catalogue;
  int64_t image_count;
  Labels labels;
  std::array<std::vector<int64_t>, 3> splits;
};

Dataset::Dataset(const Path& h5_file, const Path& json_file)
    : contents_(std::make_unique<Contents>(h5_file, json_file)) {}

Dataset::~Dataset() = default;

const Path& Dataset::h5_file() const { return contents_->h5_file; }

const Vocabulary& Dataset::vocabulary() const { return contents_->catalogue.vocabulary; }

int64_t Dataset::image_count() const { return contents_->image_count; }

int Dataset::image_size() const { return static_cast<int>(contents_->pixels.shape().back()); }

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
  contents_->pixels.read_row(image, planes);
}

Image Dataset::read_image(int64_t image) const {
  const size_t area = static_cast<size_t>(image_size()) * image_size();
  std::vector<uint8_t> planes(3 * area);
  read_pixels(image, planes);
  Image picture{image_size(), image_size(), std::vector<uint8_t>(planes.size())};
  for (size_t i = 0; i < planes.size(); ++i) picture.rgb[i] = planes[i % 3 * area + i / 3];
  return picture;
}

bool Dataset::has_raw_captions() const {
  return std::ranges::all_of(contents_->catalogue.images, &CatalogueEntry::has_captions);
}

std::vector<std::vector<std::string>> Dataset::read_raw_captions(
    std::span<const int64_t> images) const {
  std::vector<std::vector<std::string>> captions;
  captions.reserve(images.size());
  for (const int64_t image : images) {
    captions.push_back(
        read_entry_captions(contents_->json_file, contents_->catalogue.images[image]));
  }
  return captions;
}

}  // namespace limn
