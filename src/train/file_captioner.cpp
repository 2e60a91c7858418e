#include "limn/train/file_captioner.h"

#include <algorithm>

#include "limn/core/parallel.h"
#include "limn/core/prefetcher.h"
#include "limn/core/tensor.h"
#include "limn/image/image.h"
#include "limn/process/interrupt.h"

namespace limn {
namespace {

struct DecodedFiles {
  std::vector<FileCaption> results;
  ImageBatch images;  ///< Of the results that have no error, in order.
};

DecodedFiles read_files(std::span<const Path> files, const Preprocessing& how, int threads) {
  const int64_t count = std::ssize(files);
  DecodedFiles decoded{std::vector<FileCaption>(count),
                       ImageBatch::of_pixels(count, how.image_size)};
  ImageBatch& images = decoded.images;
  parallel_for(count, threads, [&](int64_t i) {
    decoded.results[i].file = files[i];
    try {
      read_image_planes(files[i], how.image_size, images.planes(i));
    } catch (const Error& error) {
      decoded.results[i].error = error.what();
    }
  });
  images.count = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (!decoded.results[i].error.empty()) continue;
    if (images.count < i) std::ranges::copy(images.planes(i), images.planes(images.count).begin());
    ++images.count;
  }
  return decoded;
}

}  // namespace

void FileCaptioner::caption(std::span<const Path> files,
                            const std::function<void(const FileCaption&)>& report) {
  const int64_t batches = ceil_div(std::ssize(files), batch_size_);
  Prefetcher<DecodedFiles> prefetcher(batches, [&](int64_t index) {
    return read_files(batch_of(files, index, batch_size_), models_[0].preprocessing(), threads_);
  });
  for (int64_t index = 0; index < batches; ++index) {
    DecodedFiles decoded = prefetcher.next();
    throw_if_interrupted();
    std::vector<Captioned> captions;
    if (decoded.images.count > 0) {
      captions =
          decode(models_, encode_images(models_, std::move(decoded.images)), options_, captioned_);
      captioned_ += std::ssize(captions);
    }
    auto next = captions.begin();
    for (FileCaption& file : decoded.results) {
      if (file.error.empty()) file.result = std::move(*next++);
      report(file);
    }
  }
}

}  // namespace limn
