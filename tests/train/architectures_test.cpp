// Each encoder and decoder against PyTorch in float64: see scripts/make_architectures.py.
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>

#include "limn/runtime/pipeline.h"
#include "limn/train/trainer.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

constexpr double kRelativeTolerance = 1e-3;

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
    batch = pictures(std::ssize(facts["captions"]), read_config(*checkpoint_)->image_size);
    add_targets(batch, facts["captions"]);
    settings.step.batch_size = std::ssize(batch);
    settings.optimizer.finetune_cnn_after = 0;
  }

  void use_precision(DType precision) {
    device = std::make_unique<nn::Device>(open_backend(backend_), precision);
  }

  std::unique_ptr<Model> make_model(const FieldValues& dropout = dropout_of(0, 0, 0, 0)) const {
    const std::shared_ptr<ModelConfig> config = read_config(*checkpoint_);
    assign(config->fields(), dropout);
    std::unique_ptr<Model> model = ModelBuilder{config}.build_blank(*device, all_trainable());
    load_weights(*model, checkpoint_);
    return model;
  }

  void expect_like(const std::string& kind, const NamedValues& found,
                   double tolerance = kRelativeTolerance) const {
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

  StepBatch as_samples(const Model& model) {
    size_t index = 0;
    for (Example& example : batch) {
      for (Target& target : example.targets) {
        target.weight = facts["advantages"][index++];
        target.ended = std::ssize(target.tokens) < model.config().max_length;
      }
    }
    StepBatch samples = collate_step(model, batch, settings.step);
    samples.is_sampled = true;
    return samples;
  }

  SafetensorsReader file{architecture_fixture(std::get<1>(GetParam()))};
  nlohmann::json facts = nlohmann::json::parse(file.metadata().at("facts"));
  std::unique_ptr<nn::Device> device;
  std::vector<Example> batch;

 private:
  std::string backend_ = std::get<0>(GetParam());
  std::shared_ptr<const Checkpoint> checkpoint_ = std::make_shared<Checkpoint>(file.path());

 protected:
  Recipe settings = recipe_from(checkpoint_->settings());
};

const FieldValues kDropoutEverywhere = dropout_of(0.25, 0.25, 0.25, 0.25);

TEST_P(Architectures, LossAndSmoothedGradientsMatchPyTorchWholeOrInParts) {
  settings.step.label_smoothing = facts["smoothing"];
  for (const int64_t micro_batch : {0, 2}) {
    settings.step.micro_batch = micro_batch;
    const auto model = make_model();
    EXPECT_NEAR(ExampleTrainer(*model, settings).step(batch, 0).loss, facts["loss"], 1e-5);
    expect_like("smoothed.", values_in(*model, &nn::Parameter::gradient));
  }
}

TEST_P(Architectures, ASelfCriticalStepMatchesPyTorchWithoutDropoutOrSmoothing) {
  settings.step.label_smoothing = 0.5;
  settings.step.micro_batch = 2;
  const auto model = make_model(kDropoutEverywhere);
  ExampleTrainer(*model, settings).step(as_samples(*model), 0);
  expect_like("sampled.", values_in(*model, &nn::Parameter::gradient));
}

TEST_P(Architectures, AdamWWithItsScheduleAndClippingMovesEveryWeightAsPyTorchDoes) {
  settings.optimizer.optim = settings.optimizer.cnn_optim = "adamw";
  settings.schedule.cosine_decay = true;
  settings.optimizer.grad_clip = 1e9;
  settings.optimizer.cnn_learning_rate = settings.optimizer.learning_rate;
  settings.optimizer.cnn_weight_decay = settings.optimizer.weight_decay;
  settings.optimizer.cnn_l1_decay = settings.optimizer.l1_decay;
  settings.optimizer.cnn_optim_alpha = settings.optimizer.optim_alpha;
  settings.optimizer.cnn_optim_beta = settings.optimizer.optim_beta;
  const auto model = make_model();
  ExampleTrainer trainer(*model, settings, facts["steps"]);
  for (int step = 0; step < facts["steps"]; ++step) ASSERT_TRUE(trainer.step(batch, step).updated);

  NamedValues moves;
  for (auto& [name, values] : values_in(*model, &nn::Parameter::master)) {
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
  settings = Recipe();
  settings.step.batch_size = std::ssize(batch);
  settings.optimizer.grad_clip = 1e9;
  settings.optimizer.optim = settings.optimizer.cnn_optim = "sgd";
  settings.optimizer.finetune_cnn_after = 0;
  settings.optimizer.cnn_learning_rate = settings.optimizer.learning_rate = 5e-4;
  const auto model = make_model(kDropoutEverywhere);
  ExampleTrainer trainer(*model, settings);
  const double before = trainer.step(batch, 0).loss;
  double slope = 0;
  for (const auto& entry : values_in(*model, &nn::Parameter::gradient))
    slope += std::pow(length_of(entry.second), 2);
  EXPECT_GT(std::abs(before - facts["loss"].get<double>()), 1e-3);
  EXPECT_NEAR((before - trainer.step(batch, 0).loss) / (settings.optimizer.learning_rate * slope),
              1, 0.05);

  settings.step.micro_batch = 1;
  const auto again = make_model(kDropoutEverywhere);
  EXPECT_NEAR(ExampleTrainer(*again, settings).step(batch, 0).loss, before, 1e-5);
}

TEST_P(Architectures, DecodingWordByWordAgreesWithTheWholeCaptionPass) {
  const auto model = make_model();
  Pipeline pipeline(*model);
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(batch));
  for (const DecodeOptions& how :
       {DecodeOptions{.beam_size = 4, .n_best = 4, .seed = 0, .length_penalty = 2},
        {.n_best = 3, .top_k = 8, .seed = 0, .no_repeat_trigrams = true}}) {
    const std::vector<Pipeline::Result> found = pipeline.decode(encoded, how);
    size_t longest = 0;
    for (int32_t image = 0; image < std::ssize(batch); ++image) {
      ASSERT_EQ(std::ssize(found[image].hypotheses), how.n_best);
      for (const Hypothesis& caption : found[image].hypotheses) {
        const auto losses = losses_of(*model, encoded[0], {{caption.tokens, image}});
        for (size_t i = 0; i < caption.log_probs.size(); ++i)
          EXPECT_NEAR(caption.log_probs[i], -losses[i], 1e-4);
        longest = std::max(longest, caption.tokens.size());
      }
    }
    EXPECT_GT(longest, 3U);
  }
}

TEST_P(Architectures, Bfloat16StaysCloseToFloat64) {
  if (!device->info().has_bfloat16) GTEST_SKIP() << "this device has no bf16";
  use_precision(DType::kBFloat16);
  settings.step.label_smoothing = facts["smoothing"];
  const auto model = make_model();
  EXPECT_NEAR(ExampleTrainer(*model, settings).step(batch, 0).loss, facts["loss"], 0.03);
  // Rounding changes which of a few ReLUs pass, so only each group's whole gradient is held.
  for (const char* group : {"encoder.", "projection.", "decoder."}) {
    std::vector<float> found;
    std::vector<float> expected;
    for (const auto& [name, values] : values_in(*model, &nn::Parameter::gradient)) {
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
