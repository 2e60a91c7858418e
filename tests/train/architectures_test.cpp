// Each encoder and decoder against PyTorch in float64: see scripts/make_architectures.py.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "limn/train/captioning.h"
#include "limn/train/forward.h"
#include "limn/train/trainer.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

constexpr double kTolerance = 1e-3;

double length_of(const std::vector<float>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

/// The parameter is a back end and a fixture.
using Case = std::tuple<std::string, std::string>;

class Architectures : public ::testing::TestWithParam<Case> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(backend_); !why.empty()) GTEST_SKIP() << why;
    use_precision(DType::kFloat32);
    words_ = facts["captions"];
    for (const auto& captions : words_)
      batch.captions.emplace_back(captions.begin(), captions.end());
    batch.images =
        pictures(std::ssize(words_), checkpoint_.header().architecture.preprocessing.image_size);
    settings.batch_size = batch.images.count;
    settings.finetune_cnn_after = 0;
  }

  void use_precision(DType precision) {
    device = std::make_unique<nn::Device>(open_backend(backend_), precision);
  }

  Model make_model(DropoutRates dropout = {}) const {
    const CheckpointHeader& header = checkpoint_.header();
    Model model =
        Blueprint{header.architecture, dropout, header.vocabulary, header.max_length}.build_blank(
            *device);
    for (nn::ParameterGroup* group : model.captioner->groups()) {
      for (nn::Parameter& parameter : group->parameters())
        checkpoint_.load_weights(*group, parameter);
      group->round_weights();
    }
    return model;
  }

  void expect_like(const std::string& kind, const NamedValues& found,
                   double tolerance = kTolerance) const {
    const auto is_of_kind = [&](const auto& entry) { return entry.first.starts_with(kind); };
    ASSERT_EQ(std::ssize(found), std::ranges::count_if(file.shapes(), is_of_kind));
    for (const auto& [name, values] : found) {
      const std::vector<float> expected = read_all(file, kind + name);
      // A softmax does not see the bias of its keys, so that gradient is only rounding.
      if (length_of(expected) < 1e-12) {
        EXPECT_LT(length_of(values), tolerance * 1e-2) << name;
      } else {
        EXPECT_LT(relative_error(values, expected), tolerance) << name;
      }
    }
  }

  void add_verdicts() {
    for (const auto& captions : words_) {
      for (const auto& words : captions) {
        batch.verdicts.push_back({facts["advantages"][batch.verdicts.size()],
                                  std::ssize(words) < checkpoint_.header().max_length});
      }
    }
  }

  SafetensorsReader file{architecture_fixture(std::get<1>(GetParam()))};
  nlohmann::json facts = nlohmann::json::parse(file.metadata().at("facts"));
  std::unique_ptr<nn::Device> device;
  Batch batch;

 private:
  std::string backend_ = std::get<0>(GetParam());
  Checkpoint checkpoint_{file.path()};
  std::vector<std::vector<std::vector<int32_t>>> words_;

 protected:
  TrainSettings settings = settings_from(checkpoint_.header().settings);
};

constexpr DropoutRates kSomeDropout{0.25F, 0.25F, 0.25F, 0.25F};

TEST_P(Architectures, LossAndSmoothedGradientsMatchPyTorchWholeOrInParts) {
  settings.label_smoothing = facts["smoothing"];
  for (const int64_t micro_batch : {0, 2}) {
    settings.micro_batch = micro_batch;
    Model model = make_model();
    EXPECT_NEAR(Trainer(model, settings).step(batch, 0).loss, facts["loss"], 1e-5);
    expect_like("smoothed.", values_in(model, &nn::Parameter::gradient));
  }
}

TEST_P(Architectures, ASelfCriticalStepMatchesPyTorchWithoutDropoutOrSmoothing) {
  add_verdicts();
  settings.label_smoothing = 0.5;
  settings.micro_batch = 2;
  Model model = make_model(kSomeDropout);
  Trainer(model, settings).step(batch, 0);
  expect_like("sampled.", values_in(model, &nn::Parameter::gradient));
}

TEST_P(Architectures, AdamWWithItsScheduleAndClippingMovesEveryWeightAsPyTorchDoes) {
  settings.optim = settings.cnn_optim = "adamw";
  settings.cosine_decay = true;
  settings.grad_clip = 1e9;
  settings.cnn_learning_rate = settings.learning_rate;
  settings.cnn_weight_decay = settings.weight_decay;
  settings.cnn_l1_decay = settings.l1_decay;
  settings.cnn_optim_alpha = settings.optim_alpha;
  settings.cnn_optim_beta = settings.optim_beta;
  Model model = make_model();
  Trainer trainer(model, settings, {.end = facts["steps"]});
  for (int step = 0; step < facts["steps"]; ++step) ASSERT_TRUE(trainer.step(batch, step).updated);

  NamedValues moves;
  for (auto& [name, values] : values_in(model, &nn::Parameter::master)) {
    const std::vector<float> start = read_all(file, name);
    if (name.find("running_") != std::string::npos) {
      EXPECT_EQ(values, start) << name;
    } else {
      std::ranges::transform(values, start, std::back_inserter(moves[name]), std::minus());
    }
  }
  expect_like("adamw.", moves);
}

TEST_P(Architectures, DropoutDoesNotDependOnMicroBatchesAndItsGradientPredictsTheLoss) {
  settings = TrainSettings();
  settings.batch_size = batch.images.count;
  settings.grad_clip = 1e9;
  settings.optim = settings.cnn_optim = "sgd";
  settings.finetune_cnn_after = 0;
  settings.cnn_learning_rate = settings.learning_rate = 5e-4;
  Model model = make_model(kSomeDropout);
  Trainer trainer(model, settings);
  const double before = trainer.step(batch, 0).loss;
  double slope = 0;
  for (const auto& entry : values_in(model, &nn::Parameter::gradient))
    slope += std::pow(length_of(entry.second), 2);
  EXPECT_GT(std::abs(before - facts["loss"].get<double>()), 1e-3);
  EXPECT_NEAR((before - trainer.step(batch, 0).loss) / (settings.learning_rate * slope), 1, 0.05);

  settings.micro_batch = 1;
  Model again = make_model(kSomeDropout);
  EXPECT_NEAR(Trainer(again, settings).step(batch, 0).loss, before, 1e-5);
}

TEST_P(Architectures, DecodingWordByWordAgreesWithTheWholeCaptionPass) {
  const Model model = make_model();
  const std::vector<SearchMember> encoded = encode_images({&model, 1}, batch.images);
  for (const SearchOptions& how :
       {SearchOptions{.beam_size = 4, .n_best = 4, .length_penalty = 2},
        {.sample = true, .n_best = 3, .top_k = 8, .no_repeat_trigrams = true}}) {
    const std::vector<Captioned> found = decode({&model, 1}, encoded, {how}, 0);
    size_t longest = 0;
    for (int32_t image = 0; image < batch.images.count; ++image) {
      ASSERT_EQ(std::ssize(found[image].hypotheses), how.n_best);
      for (const Hypothesis& caption : found[image].hypotheses) {
        const PackedCaptions packed = pack_captions(
            {{caption.words, image}}, model.vocabulary.size(), model.max_length, device->info());
        const auto losses =
            device->backend().download<float>(caption_losses(model, encoded[0].images, packed));
        for (size_t i = 0; i < caption.log_probs.size(); ++i)
          EXPECT_NEAR(caption.log_probs[i], -losses[i], 1e-4);
        longest = std::max(longest, caption.words.size());
      }
    }
    EXPECT_GT(longest, 3U);
  }
}

TEST_P(Architectures, Bfloat16StaysCloseToFloat64) {
  if (!device->info().has_bfloat16) GTEST_SKIP() << "this device has no bf16";
  use_precision(DType::kBFloat16);
  settings.label_smoothing = facts["smoothing"];
  Model model = make_model();
  EXPECT_NEAR(Trainer(model, settings).step(batch, 0).loss, facts["loss"], 0.03);
  // Rounding changes which of a few ReLUs pass, so only each group's whole gradient is held.
  for (const char* group : {"encoder.", "projection.", "decoder."}) {
    std::vector<float> found;
    std::vector<float> expected;
    for (const auto& [name, values] : values_in(model, &nn::Parameter::gradient)) {
      if (!name.starts_with(group)) continue;
      std::ranges::copy(values, std::back_inserter(found));
      std::ranges::copy(read_all(file, "smoothed." + name), std::back_inserter(expected));
    }
    EXPECT_LT(relative_error(found, expected), 0.15) << group;
  }
}

INSTANTIATE_TEST_SUITE_P(On, Architectures,
                         ::testing::Combine(::testing::Values("cpu", "emulated", "gpu"),
                                            ::testing::Values("resnet_lstm", "bottleneck_attention",
                                                              "dinov2_transformer",
                                                              "vit_attention")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace limn::test
