#include "store_pixels.h"

#include <algorithm>

#include "limn/core/parallel.h"
#include "limn/core/prefetcher.h"
#include "limn/core/tensor.h"
#include "limn/image/image.h"
#include "limn/process/interrupt.h"

namespace limn {
namespace {

constexpr int64_t kImagesPerGroup = 16;
constexpr int64_t kBytesPerGroup = 4 << 20;

struct Group {
  std::vector<uint8_t> planes;  ///< The pixels of the images that could be decoded.
  std::vector<ImageFingerprint> fingerprints;
  std::vector<std::string_view> conversions;
};

Group decode_group(std::span<CaptionedImage> images, const PrepareSettings& settings) {
  const size_t bytes = 3 * settings.image_size * settings.image_size;
  Group group{std::vector<uint8_t>(images.size() * bytes)};
  size_t filled = 0;
  for (CaptionedImage& image : images) {
    throw_if_interrupted();
    const auto planes = std::span(group.planes).subspan(filled, bytes);
    try {
      const Image decoded = read_image_planes(settings.images_root / image.file_path,
                                              settings.image_size, planes, settings.squash);
      std::ranges::copy(decoded.conversions, std::back_inserter(group.conversions));
      group.fingerprints.push_back(fingerprint_of(planes, settings.image_size, &decoded));
      filled += bytes;
    } catch (const Error& error) {
      image.problem = error.what();
    }
  }
  group.planes.resize(filled);
  return group;
}

}  // namespace

StoredPixels store_pixels(Hdf5Writer& writer, std::vector<CaptionedImage>& images,
                          const PrepareSettings& settings, Progress& progress) {
  const int64_t total = std::ssize(images);
  const int64_t size = std::clamp<int64_t>(
      kBytesPerGroup / (3 * settings.image_size * settings.image_size), 1, kImagesPerGroup);
  const auto decode = [&](int64_t index) {
    const int64_t first = index * size;
    const int64_t count = std::min(size, total - first);
    return decode_group(std::span(images).subspan(first, count), settings);
  };

  StoredPixels stored;
  ProgressScope task(progress, {.title = "Preparing", .unit = "images", .total = total});
  Prefetcher<Group> groups(ceil_div(total, size), decode,
                           settings.threads > 0 ? settings.threads : available_cores());
  for (int64_t done = 0; done < total; done += size) {
    const Group group = groups.next();
    writer.append_to_stream(group.planes);
    for (const std::string_view kind : group.conversions) ++stored.conversions[std::string(kind)];
    std::ranges::copy(group.fingerprints, std::back_inserter(stored.fingerprints));
    task.update(std::min(total, done + size));
  }
  return stored;
}

}  // namespace limn
