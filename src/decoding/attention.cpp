#include <algorithm>

#include "limn/decoding/search.h"

namespace limn {

std::vector<std::vector<std::vector<float>>> attention_along(
    nn::Device& device, const SearchProblem& problem,
    const std::vector<std::span<const int32_t>>& sequences) {
  std::vector<std::vector<std::vector<float>>> maps(sequences.size());
  const size_t longest = std::ranges::max(sequences, {}, &std::span<const int32_t>::size).size();
  if (longest == 0) return maps;
  const std::unique_ptr<DecoderState> state =
      problem.models.front()({problem.sources, static_cast<int64_t>(longest)});
  const Temporary sources = upload_range(device, problem.sources);
  std::vector<int32_t> tokens(sequences.size(), problem.bos);
  for (size_t position = 0; position < longest; ++position) {
    const Temporary attention = state->step({device.upload(tokens), sources}).attention;
    const std::vector<float> weights = device.backend().download<float>(attention);
    const int64_t heads = attention.shape[1];
    const int64_t cells = attention.shape[2];
    for (size_t source = 0; source < sequences.size(); ++source) {
      if (position >= sequences[source].size()) continue;
      tokens[source] = sequences[source][position];
      std::vector<float>& map = maps[source].emplace_back(cells);
      for (int64_t i = 0; i < heads * cells; ++i)
        map[i % cells] += weights[source * heads * cells + i] / heads;
    }
  }
  return maps;
}

}  // namespace limn
