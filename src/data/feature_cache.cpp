#include "limn/data/feature_cache.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "limn/core/error.h"
#include "limn/core/half.h"
#include "limn/core/hash.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr std::string_view kMagicPrefix = "limn features ";

template <class T>
std::span<const std::byte> bytes_of(const T& value) {
  return std::as_bytes(std::span(&value, 1));
}

bool is_empty_or_cache(const File& file) {
  std::string start(std::min<size_t>(file.size(), kMagicPrefix.size()), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(start)));
  return start.empty() || start == kMagicPrefix;
}

/// 0 if only the pixels themselves can tell whether they have changed.
uint64_t stamp_of(const Dataset& dataset, const std::vector<int64_t>& images) {
  const std::optional<uint64_t> stamp = dataset.pixel_stamp();
  return stamp ? hash_bytes(std::as_bytes(std::span(images)), *stamp) : 0;
}

uint64_t hash_images(const Dataset& dataset, const std::vector<int64_t>& images,
                     Progress& progress) {
  ProgressScope task(progress, {"checking the images", "images", std::ssize(images)});
  std::vector<uint8_t> planes(int64_t{3} * dataset.image_size() * dataset.image_size());
  Hasher hasher;
  for (int64_t done = 0; done < std::ssize(images); task.update(++done)) {
    throw_if_interrupted();
    dataset.read_pixels(images[done], planes);
    hasher.add(std::as_bytes(std::span(planes)));
  }
  return hasher.result();
}

}  // namespace

FeatureCache::FeatureCache(const Dataset& dataset, Sizes sizes, const Origin& origin)
    : images_(dataset.images_in(Split::kTrain)),
      row_of_image_(dataset.image_count(), -1),
      wanted_(sizes) {
  std::ranges::copy(dataset.images_in(Split::kVal), std::back_inserter(images_));
  for (int64_t row = 0; row < std::ssize(images_); ++row) row_of_image_[images_[row]] = row;
  header_.sizes = sizes;
  header_.origin = origin;
}

FeatureCache::FeatureCache(const Path& path, const Dataset& dataset, Sizes sizes,
                           const Origin& origin, Progress& progress)
    : FeatureCache(dataset, sizes, origin) {
  header_.file_stamp = stamp_of(dataset, images_);

  if (std::error_code ignored; is_directory(path, ignored)) {
    throw Error(fmt::format("``feature_cache``: {} is a folder; name a file", path.string()));
  }
  make_folder(path.parent_path());
  open_locked(path);
  std::optional<Header> stored = read_header();
  const bool same_file =
      stored && header_.file_stamp != 0 && stored->file_stamp == header_.file_stamp;
  header_.pixels = same_file ? stored->pixels : hash_images(dataset, images_, progress);
  if (stored) adopt_grids(*stored);
  while (stored && !difference_from(*stored).empty()) {
    log_info(fmt::format("rebuilding the feature cache {}, which was made from {}", path.string(),
                         difference_from(*stored)));
    std::filesystem::remove(std::filesystem::canonical(path));
    open_locked(path);
    stored = read_header();
  }
  file_->write_at(0, bytes_of(header_));
}

FeatureCache::FeatureCache(const Path& path, const Dataset& dataset, Sizes sizes,
                           const Origin& origin)
    : FeatureCache(dataset, sizes, origin) {
  if (exists(path)) file_ = std::make_unique<File>(path, File::Mode::kRead);
  if (const std::optional<Header> stored = file_ ? read_header() : std::nullopt) {
    header_.pixels = stored->pixels;
    if (sizes.grid == 0) header_.sizes.grid = stored->sizes.grid;
    if (difference_from(*stored).empty() && has(images_.back())) return;
  }
  throw Error(
      fmt::format("``feature_cache``: {} is not here as rank 0 wrote it; put it on a file system "
                  "that all the machines share",
                  path.string()));
}

bool FeatureCache::may_replace(const Path& path) {
  return is_empty_or_cache(File(path, File::Mode::kRead));
}

bool FeatureCache::has(int64_t image) const { return read_row(image).has_value(); }

void FeatureCache::write(int64_t image, std::span<const float> features) {
  std::vector<uint16_t> grid(wanted_.grid);
  std::ranges::transform(features.subspan(wanted_.vector), grid.begin(), to_half);
  std::vector<std::byte> row;
  const auto append = [&](std::span<const std::byte> part) {
    std::ranges::copy(part, std::back_inserter(row));
  };
  append(std::as_bytes(features.first(wanted_.vector)));
  append(std::as_bytes(std::span(grid)));
  append(bytes_of(hash_bytes(row, offset_of(image))));
  file_->write_at(offset_of(image), row);
}

void FeatureCache::finish() { file_->unlock(); }

void FeatureCache::read(int64_t image, std::span<float> features) const {
  const std::optional<std::vector<std::byte>> row = read_row(image);
  if (!row) {
    throw Error(fmt::format("the feature cache {} was damaged while in use; ``resume`` mends it",
                            file_->path().string()));
  }
  const std::span<float> vector = features.first(wanted_.vector);
  std::memcpy(vector.data(), row->data(), vector.size_bytes());
  const std::byte* next = row->data() + vector.size_bytes();
  for (float& value : features.subspan(wanted_.vector)) {
    uint16_t half = 0;
    std::memcpy(&half, next, sizeof half);
    next += sizeof half;
    value = from_half(half);
  }
}

void FeatureCache::adopt_grids(const Header& stored) {
  if (wanted_.grid > 0 || stored.sizes.grid <= 0) return;
  header_.sizes.grid = stored.sizes.grid;
  const auto is_there = [&](int64_t image) { return has(image); };
  if (!difference_from(stored).empty() || !std::ranges::all_of(images_, is_there))
    header_.sizes = wanted_;
}

void FeatureCache::open_locked(const Path& path) {
  bool announced = false;
  do {
    file_ = std::make_unique<File>(path, File::Mode::kUpdate);
    while (!file_->try_lock()) {
      if (!std::exchange(announced, true)) {
        log_info(fmt::format("waiting for another run to fill {}", path.string()));
      }
      throw_if_interrupted();
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  } while (!file_->still_at_path());
}

/// Nothing for an empty file.
std::optional<FeatureCache::Header> FeatureCache::read_header() const {
  const uint64_t size = file_->size();
  if (size == 0) return std::nullopt;
  Header stored{.magic = {}};
  file_->read_at(
      0, std::as_writable_bytes(std::span(&stored, 1)).first(std::min(size, sizeof stored)));
  if (!is_empty_or_cache(*file_)) {
    throw Error(
        fmt::format("``feature_cache``: {} exists and is not a feature cache, so it is left "
                    "alone; name another file, or delete it",
                    file_->path().string()));
  }
  return stored;
}

std::string FeatureCache::difference_from(const Header& stored) const {
  if (std::memcmp(stored.magic, header_.magic, sizeof stored.magic) != 0) return "another format";
  if (stored.origin.weights != header_.origin.weights ||
      stored.sizes.vector != header_.sizes.vector) {
    return "other weights";
  }
  if (stored.origin.preprocessing != header_.origin.preprocessing) {
    return "other preprocessing or precision";
  }
  if (stored.sizes.grid != header_.sizes.grid) return "another ``grid_size`` or ``decoder``";
  return stored.pixels != header_.pixels ? "other images" : "";
}

int64_t FeatureCache::row_of(int64_t image) const {
  const int64_t row = row_of_image_.at(image);
  if (row < 0) throw Error("the feature cache holds only train and val images");
  return row;
}

uint64_t FeatureCache::offset_of(int64_t image) const {
  return sizeof(Header) + row_of(image) * (header_.sizes.row_bytes() + sizeof(uint64_t));
}

/// Nothing unless it matches the checksum that follows it.
std::optional<std::vector<std::byte>> FeatureCache::read_row(int64_t image) const {
  const uint64_t offset = offset_of(image);
  const uint64_t bytes = header_.sizes.row_bytes();
  uint64_t stored = 0;
  if (offset + bytes + sizeof stored > file_->size()) return std::nullopt;
  std::vector<std::byte> row(bytes);
  file_->read_at(offset, row);
  file_->read_at(offset + bytes, std::as_writable_bytes(std::span(&stored, 1)));
  if (stored != hash_bytes(row, offset)) return std::nullopt;
  return row;
}

}  // namespace limn
