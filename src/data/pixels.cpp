#include "pixels.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/data/dataset.h"
#include "limn/process/log.h"
#include "pair_error.h"

namespace limn {
namespace {

/// A row of /image_fingerprints has the low and high halves of the two hashes, then the thumbnail.
constexpr int64_t kFingerprintColumns =
    4 + std::tuple_size_v<decltype(ImageFingerprint::thumbnail)>;

Path with_pixels(const Path& h5_file) {
  if (Hdf5Array::exists(h5_file, "/images") || !Hdf5Array::exists(h5_file, "/labels"))
    return h5_file;
  throw Error(fmt::format(
      "{} has labels but no /images, like ImageCaptioning.pytorch's label file. limn trains from "
      "pixels; make its pair from the same captions, which keeps their splits:\n"
      "  limn prepro ``input_json`` dataset_coco.json ``images_root`` FOLDER ``output_h5`` limn.h5 "
      "``output_json`` limn.json",
      h5_file.string()));
}

void check_layout(const Hdf5Array& pixels) {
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
                    "makes a faster copy: h5repack -f NONE -l images:CONTI IN.h5 OUT.h5",
                    pixels.description(), pixels.rows_packed_together()));
  }
}

}  // namespace

Pixels::Pixels(const Path& h5_file, const Path& json_file, int64_t listed)
    : file_(h5_file), array_(with_pixels(h5_file), "/images") {
  check_layout(array_);
  if (count() != listed) {
    reject_pair(fmt::format("{} has {} images, but {} lists {}", array_.description(), count(),
                            json_file.string(), listed));
  }
  hashes_ = std::vector<std::atomic<uint64_t>>(count());
  if (Hdf5Array::exists(h5_file, kFingerprintsArray)) read_fingerprints();
}

void Pixels::read(int64_t image, std::span<uint8_t> planes) const {
  const FileWatch& watch = array_.watch();
  try {
    array_.read_row(image, planes);
  } catch (const Error&) {
    // A copy over the file first cuts it short, and that is the cause to report.
    watch.require_unchanged();
    throw;
  }
  watch.require_unchanged();
  // The watch compares only samples, so once the file has been touched each image is checked too.
  if (hashes_[image] != 0 && !watch.was_touched()) return;
  uint64_t known = 0;
  const uint64_t found = hash_pixels(planes);
  if (!hashes_[image].compare_exchange_strong(known, found) && known != found)
    throw FileChanged(file_);
}

ImageFingerprint Pixels::fingerprint(int64_t image) const {
  if (has_fingerprints()) return fingerprints_[image];
  std::vector<uint8_t> planes(bytes_each());
  read(image, planes);
  return fingerprint_of(planes, size());
}

/// Another program may have edited the pixels and left the fingerprints, which are then ignored.
void Pixels::read_fingerprints() {
  const Hdf5Array table(file_, kFingerprintsArray);
  if (table.shape() != std::vector{count(), kFingerprintColumns}) return;
  constexpr int64_t kRowsAtOnce = 4096;
  std::vector<ImageFingerprint> found(count());
  for (int64_t first = 0; first < count(); first += kRowsAtOnce) {
    const int64_t rows = std::min(kRowsAtOnce, count() - first);
    const std::vector<int64_t> values = table.read_rows(first, rows);
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t* row = &values[i * kFingerprintColumns];
      ImageFingerprint& each = found[first + i];
      each.decoded = row[0] | static_cast<uint64_t>(row[1]) << 32;
      each.resized = row[2] | static_cast<uint64_t>(row[3]) << 32;
      std::copy_n(row + 4, each.thumbnail.size(), each.thumbnail.begin());
    }
  }

  constexpr int64_t kBytesVerified = 32 << 20;
  const int64_t samples = std::clamp<int64_t>(kBytesVerified / bytes_each(), 1, count());
  std::vector<uint8_t> planes(bytes_each());
  for (int64_t i = 0; i < samples; ++i) {
    const int64_t image = i * count() / samples;
    read(image, planes);
    if (hashes_[image] != found[image].resized) return;
  }
  fingerprints_ = std::move(found);
  for (int64_t image = 0; image < count(); ++image) hashes_[image] = fingerprints_[image].resized;
}

void write_fingerprints(Hdf5Writer& writer, std::span<const ImageFingerprint> fingerprints) {
  std::vector<uint32_t> values;
  for (const ImageFingerprint& each : fingerprints) {
    for (const uint64_t half : {each.decoded, each.decoded >> 32, each.resized, each.resized >> 32})
      values.push_back(static_cast<uint32_t>(half));
    values.insert(values.end(), each.thumbnail.begin(), each.thumbnail.end());
  }
  writer.add(kFingerprintsArray, {std::ssize(fingerprints), kFingerprintColumns}, values);
}

}  // namespace limn
