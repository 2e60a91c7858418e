#include "limn/eval/data_summary.h"

namespace limn {

DataSummary summarize(const Dataset& dataset) {
  const auto count_tokens = [&dataset] {
    std::vector<int64_t> counts(dataset.vocabulary().size() + 1);
    for (const int64_t image : dataset.images_in(Split::kTrain)) {
      for (int64_t i = 0; i < dataset.caption_count(image); ++i) {
        for (const int32_t word : dataset.caption(image, i)) ++counts[word];
        ++counts.back();
      }
    }
    return counts;
  };
  return {dataset.vocabulary(), dataset.max_length(), dataset.image_size(), dataset.h5_file(),
          count_tokens};
}

}  // namespace limn
