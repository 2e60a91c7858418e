#include <numeric>

#include "limn/data/training_stream.h"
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
    TrainSettings settings;
    settings.cnn_model = "random:resnet18";
    settings.decoder = decoder;
    settings.crop_size = 8;
    settings.batch_size = 3;
    settings.micro_batch = 2;
    settings.finetune_cnn_after = 0;
    nn::Device device(open_cpu_backend(1), DType::kFloat32);
    Progress silent;
    const Blueprint blueprint = new_model(dataset, settings, silent);
    Batch batch = TrainingStream(dataset, {.captions_per_image = 1, .crop_size = 8}).read(0, 3, {});
    Model alone = blueprint.build(device);
    const double loss = Trainer(alone, settings).step(batch, 0).loss;

    Model model = blueprint.build(device);
    Twin twin;
    twin.first_layer = &model.captioner->encoder_group().parameters().front();
    batch.tokens_elsewhere = batch.token_count();
    EXPECT_EQ(Trainer(model, settings, {}, &twin).step(batch, 0).loss, loss);
    const NamedValues expected = values_in(alone, &nn::Parameter::gradient);
    for (const auto& [name, values] : values_in(model, &nn::Parameter::gradient)) {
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
