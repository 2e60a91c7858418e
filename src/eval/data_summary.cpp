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
  DataSummary summary{dataset.vocabulary(), dataset.max_length(), dataset.image_size(),
                      dataset.h5_file(), count_tokens};
  if (!dataset.has_raw_captions()) return summary;
  summary.for_each_caption = [&dataset](const auto& visit) {
    for (const Split split : {Split::kTrain, Split::kVal}) {
      for (const int64_t image : dataset.images_in(split)) {
        const std::vector<std::string> captions = dataset.read_raw_captions({&image, 1})[0];
        std::vector<std::string> prompts = dataset.read_prompts(image);
        prompts.resize(captions.size());
        for (size_t i = 0; i < captions.size(); ++i) visit(captions[i], prompts[i]);
      }
    }
  };
  return summary;
}

}  // namespace limn
