#include <algorithm>

#include "limn/decoding/search.h"

namespace limn {

std::vector<std::vector<std::vector<float>>> follow_attention(
    nn::Device& device, const SearchMember& member, int32_t classes,
    const std::vector<std::span<const int32_t>>& captions) {
  std::vector<std::vector<std::vector<float>>> maps(captions.size());
  nn::Tape tape(device);
  Decoder::State state = member.decoder->start(tape, member.images);
  std::vector<int32_t> words(captions.size(), classes - 1);
  const size_t longest = std::ranges::max(captions, {}, &std::span<const int32_t>::size).size();
  for (size_t position = 0; position < longest; ++position) {
    const Temporary attention = member.decoder->step(tape, device.upload(words), state).attention;
    const std::vector<float> weights = device.backend().download<float>(attention);
    const int64_t heads = attention.shape[1];
    const int64_t cells = attention.shape[2];
    for (size_t image = 0; image < captions.size(); ++image) {
      if (position >= captions[image].size()) continue;
      words[image] = captions[image][position];
      std::vector<float>& map = maps[image].emplace_back(cells);
      for (int64_t i = 0; i < heads * cells; ++i)
        map[i % cells] += weights[image * heads * cells + i] / heads;
    }
  }
  return maps;
}

}  // namespace limn
