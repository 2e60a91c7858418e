#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/data/training_stream.h"
#include "limn/eval/data_summary.h"
#include "tasks.h"

namespace limn {
namespace {

class Captioning final : public Task {
 public:
  explicit Captioning(const DataSettings& data) : dataset_(data.input_h5, data.input_json) {}

  TaskKind kind() const override { return TaskKind::kCaption; }
  int64_t size(Split split) const override { return std::ssize(dataset_.images_in(split)); }
  const Dataset* pictures() const override { return &dataset_; }

  std::string describe(bool with_labels) const override {
    return fmt::format("{} train, {} val and {} test images of {} pixels{}", size(Split::kTrain),
                       size(Split::kVal), size(Split::kTest), dataset_.image_size(),
                       with_labels
                           ? fmt::format("; {} words, at most {} a caption",
                                         dataset_.vocabulary().size(), dataset_.max_length())
                           : "");
  }

  std::string fingerprint() const override {
    uint64_t hash = 0;
    for (const Split split : {Split::kTrain, Split::kVal}) {
      for (const int64_t image : dataset_.images_in(split)) {
        for (int64_t i = 0; i < dataset_.caption_count(image); ++i)
          hash = hash_bytes(std::as_bytes(dataset_.caption(image, i)), hash);
      }
    }
    constexpr int64_t kSampledImages = 32;
    const int side = dataset_.image_size();
    std::vector<uint8_t> planes(int64_t{3} * side * side);
    for (int64_t i = 0; i < kSampledImages; ++i) {
      dataset_.read_pixels(i * dataset_.image_count() / kSampledImages, planes);
      hash = hash_bytes(std::as_bytes(std::span(planes)), hash);
    }
    return fmt::format("{} images of {} pixels, with the hash {}", dataset_.image_count(), side,
                       to_hex(hash));
  }

  DataSummary summary(const RunSettings& /*settings*/) const override {
    return summarize(dataset_);
  }

  void require_support(const ChosenRun& run) const override {
    if (size(Split::kTrain) > 0) return;
    throw Error(fmt::format("{} has no train images; run prepro with fewer for val and test",
                            run.settings.data.input_json));
  }

  Costs costs() const override { return {size(Split::kTrain)}; }

  std::unique_ptr<Batching> batching(const StepSettings& step) const override {
    return std::make_unique<EqualBatches>(size(Split::kTrain), step.batch_size);
  }

  Reader reader(const StepSettings& step, const Augmentation& augmentation,
                const Tokenizer& tokenizer) const override {
    const TrainingStream::Options options{static_cast<uint64_t>(step.seed), step.seq_per_img,
                                          augmentation.flip, step.repeat_captions, &tokenizer};
    return std::bind_front(&TrainingStream::read,
                           std::make_shared<TrainingStream>(dataset_, options));
  }

  void size_work(const RunSettings& settings, Workload& work) const override {
    if (!work.step.repeat_captions) {
      int64_t most = 1;
      for (const int64_t image : dataset_.images_in(Split::kTrain))
        most = std::max(most, dataset_.caption_count(image));
      work.step.seq_per_img = std::min(work.step.seq_per_img, most);
    }
    const int64_t validated = settings.validation.val_images_use;
    for (const int64_t image : first_images(dataset_, Split::kVal, validated))
      work.val_target_counts.push_back(dataset_.caption_count(image));
    work.decoding.attention_maps = 1;
  }

  std::unique_ptr<ValidationSet> validation_set(const RunPlan& plan) const override {
    return caption_validation(dataset_, plan);
  }

 private:
  Dataset dataset_;
};

}  // namespace

std::unique_ptr<Task> open_captioning(const DataSettings& data) {
  return std::make_unique<Captioning>(data);
}

}  // namespace limn
