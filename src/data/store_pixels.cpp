#include "store_pixels.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "limn/core/hash.h"
#include "limn/core/interrupt.h"
#include "limn/core/log.h"
#include "limn/core/parallel.h"
#include "limn/core/tensor.h"
#include "limn/data/prefetcher.h"
#include "limn/formats/image.h"

namespace limn {
namespace {

constexpr int64_t kImagesPerGroup = 16;
constexpr int64_t kBytesPerGroup = 4 << 20;

struct Group {
  std::vector<uint8_t> planes;  ///< Of the images that could be decoded.
  std::vector<std::string_view> conversions;
};

Group decode_group(std::span<CaptionedImage> images, std::span<uint64_t> hashes,
                   const PrepareSettings& settings) {
  const size_t bytes = 3 * settings.image_size * settings.image_size;
  Group group{std::vector<uint8_t>(images.size() * bytes)};
  size_t filled = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    throw_if_interrupted();
    const auto planes = std::span(group.planes).subspan(filled, bytes);
    try {
      std::ranges::copy(read_image_planes(settings.images_root / images[i].file_path,
                                          settings.image_size, planes),
                        std::back_inserter(group.conversions));
      hashes[i] = hash_bytes(std::as_bytes(planes));
      filled += bytes;
    } catch (const Error& error) {
      images[i].problem = error.what();
    }
  }
  group.planes.resize(filled);
  return group;
}

void warn_of_copies(std::span<const CaptionedImage> images, std::span<const uint64_t> hashes) {
  std::unordered_map<uint64_t, const CaptionedImage*> trained;
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].problem.empty() && images[i].split == Split::kTrain)
      trained[hashes[i]] = &images[i];
  }
  int64_t copies = 0;
  std::string example;
  for (size_t i = 0; i < images.size(); ++i) {
    const auto twin = trained.find(hashes[i]);
    if (images[i].split == Split::kTrain || twin == trained.end() || copies++ > 0) continue;
    example = fmt::format("{} is {}", images[i].file_path, twin->second->file_path);
  }
  if (copies == 0) return;
  log_warning(fmt::format(
      "{} of the val and test images have the very pixels of a training image ({}), which flatters "
      "their scores; remove the copies",
      copies, example));
}

}  // namespace

std::map<std::string, int64_t> store_pixels(Hdf5Writer& writer, std::vector<CaptionedImage>& images,
                                            const PrepareSettings& settings, Progress& progress) {
  const int64_t total = std::ssize(images);
  const int64_t size = std::clamp<int64_t>(
      kBytesPerGroup / (3 * settings.image_size * settings.image_size), 1, kImagesPerGroup);
  std::vector<uint64_t> hashes(total);
  const auto decode = [&](int64_t index) {
    const int64_t first = index * size;
    const int64_t count = std::min(size, total - first);
    return decode_group(std::span(images).subspan(first, count),
                        std::span(hashes).subspan(first, count), settings);
  };

  std::map<std::string, int64_t> conversions;
  ProgressScope task(progress, {.title = "Preparing", .unit = "images", .total = total});
  Prefetcher<Group> groups(ceil_div(total, size), decode,
                           settings.threads > 0 ? settings.threads : available_cores());
  for (int64_t done = 0; done < total; done += size) {
    const Group group = groups.next();
    writer.append_to_stream(group.planes);
    for (const std::string_view kind : group.conversions) ++conversions[std::string(kind)];
    task.update(std::min(total, done + size));
  }
  warn_of_copies(images, hashes);
  return conversions;
}

}  // namespace limn
