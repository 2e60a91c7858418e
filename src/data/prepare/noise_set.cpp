#include "limn/data/noise_set.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "catalogue.h"
#include "encode_captions.h"
#include "limn/core/random.h"
#include "limn/process/interrupt.h"

namespace limn {
namespace {

constexpr int kCaptionsPerImage = 5;
constexpr int64_t kMaxLength = 16;

/// scripts/bench_pytorch.py draws its captions in the same way.
std::string draw_caption(const Vocabulary& vocabulary, Random& random) {
  std::array<float, 1> spread{};
  random.fill_normal(spread, 2.5F);
  std::vector<int32_t> words(std::clamp<int64_t>(std::llround(10.5 + spread[0]), 1, kMaxLength));
  // By Zipf's law, the logarithm of a word's rank is uniform.
  for (int32_t& word : words) word = std::pow(vocabulary.size() + 1, random.uniform()) - 1;
  return vocabulary.decode(words);
}

}  // namespace

void write_noise_set(const NoiseSet& set, const Path& h5_file, const Path& json_file) {
  std::vector<std::string> words(set.vocabulary_size);
  for (size_t i = 0; i < words.size(); ++i) words[i] = fmt::format("w{}", i);
  WordChoice choice{Vocabulary(std::move(words))};
  const Vocabulary& vocabulary = choice.vocabulary;
  for (int32_t i = 0; i < vocabulary.size(); ++i) choice.index_of[vocabulary.words()[i]] = i;

  File h5(h5_file, File::Mode::kReplace);
  Hdf5Writer writer(h5);
  Random random(0, "noise");
  std::vector<CaptionedImage> images;
  std::vector<uint8_t> planes(3 * set.image_size * set.image_size);
  for (int64_t i = 0; i < set.image_count; ++i) {
    throw_if_interrupted();
    CaptionedImage& image = images.emplace_back(CaptionedImage{.id = i, .split = Split::kTrain});
    std::generate_n(std::back_inserter(image.captions), kCaptionsPerImage,
                    [&] { return draw_caption(vocabulary, random); });
    std::ranges::generate(planes, [&] { return static_cast<uint8_t>(random.bits()); });
    writer.append_to_stream(planes);
  }
  writer.end_stream("/images", {set.image_count, 3, set.image_size, set.image_size});
  write_labels(writer, images, choice, kMaxLength);
  writer.finish();
  File json(json_file, File::Mode::kReplace);
  write_catalogue(json, vocabulary, images);
}

}  // namespace limn
