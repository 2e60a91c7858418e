#include <numeric>

#include "limn/data/training_stream.h"
#include "limn/eval/data_summary.h"
#include "limn/train/trainer.h"
#include "support/backends.h"
#include "support/small_set.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

/// Plays a second rank with the same batch, and doubles each tensor the moment that it is given it.
class Twin final : public Collective {
 public:
  void all_reduce(const Tensor& values) override {
    for (float& value : std::span(values.as<float>(), values.elements())) value *= 2;
    sizes.push_back(values.bytes());
    before_the_end += first_layer->writers > 0 ? values.bytes() : 0;
  }
  void wait_for_all_reduces() override {}

  const nn::Parameter* first_layer = nullptr;
  std::vector<size_t> sizes;
  size_t before_the_end = 0;
};

TEST(GradientAllReduce, EveryGradientIsSummedOnceWhenItIsWholeAndMostDuringTheBackwardPass) {
  const TempFolder folder;
  const Dataset dataset = small_set(folder, {{"a dog runs"}, {"a cat"}, {"birds"}});
  for (const char* decoder : {"lstm", "attention", "transformer"}) {
    const Recipe settings{{.batch_size = 3, .micro_batch = 2}, {.finetune_cnn_after = 0}};
    nn::Device device(open_cpu_backend(1), DType::kFloat32);
    Progress silent;
    const ModelBuilder builder = new_model(
        {{"cnn_model", "random:resnet18"}, {"decoder", decoder}, {"crop_size", int64_t{8}}},
        summarize(dataset), 123, silent);
    const auto alone = builder.build(device, all_trainable());
    StepBatch batch = collate_step(
        *alone, TrainingStream(dataset, {.captions_per_image = 1}).read(0, 3), settings.step);
    const double loss = ExampleTrainer(*alone, settings).step(batch, 0).loss;

    const auto model = builder.build(device, all_trainable());
    Twin twin;
    twin.first_layer = &model->parameters().all().front();
    batch.tokens_elsewhere = batch.token_count();
    EXPECT_EQ(ExampleTrainer(*model, settings, kNever, &twin).step(batch, 0).loss, loss);

    const NamedValues expected = values_in(*alone, &nn::Parameter::gradient);
    for (const auto& [name, values] : values_in(*model, &nn::Parameter::gradient)) {
      EXPECT_TRUE(values == expected.at(name)) << name;
    }
    const size_t all = std::accumulate(twin.sizes.begin(), twin.sizes.end(), size_t{0});
    EXPECT_LE(std::ranges::max(twin.sizes), GradientAllReduce::kBucketBytes + (1 << 16));
    EXPECT_LE(all - twin.before_the_end, GradientAllReduce::kBucketBytes);
    EXPECT_GT(twin.before_the_end, all / 2);
  }
}

}  // namespace
}  // namespace limn::test
