// The whole training step against PyTorch in float64: see scripts/make_reference.py.
#include <cmath>

#include "limn/nn/transfer.h"
#include "limn/train/trainer.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

constexpr double kTolerance = 1e-3;
constexpr size_t kTensorCount = 39;
const FieldValues kSomeDropout = dropout_of(0.25, 0.5, 0.25, 0);

class Step : public ReferenceModelTest {
 protected:
  void expect_reference_gradients(const Recipe& settings) {
    const auto model = make_model();
    const Trainer::Result result = ExampleTrainer(*model, settings).step(batch, 0);
    EXPECT_NEAR(result.loss, expected_loss, 1e-5);
    const NamedValues gradients = values_in(*model, &nn::Parameter::gradient);
    ASSERT_EQ(gradients.size(), kTensorCount);
    for (const auto& [name, values] : gradients) {
      EXPECT_LT(relative_error(values, expected("gradient." + name)), kTolerance) << name;
    }
  }

  /// The names of the parameters that differ from the fixture's.
  std::vector<std::string> changed_in(const Model& model) {
    std::vector<std::string> names;
    for (const auto& [name, values] : values_in(model, &nn::Parameter::master)) {
      if (values != expected(name)) names.push_back(name);
    }
    return names;
  }
};

TEST_P(Step, LossAndEveryGradientMatchPyTorch) { expect_reference_gradients(settings_for("sgd")); }

TEST_P(Step, UnevenMicroBatchesMatchPyTorch) {
  Recipe settings = settings_for("sgd");
  settings.step.micro_batch = 2;
  expect_reference_gradients(settings);
}

TEST_P(Step, EveryOptimizerMovesEveryWeightAsPyTorchDoes) {
  for (const std::string& optimizer : optimizer_names()) {
    if (optimizer == "adamw") continue;  // It is in architectures_test.cpp.
    const auto model = make_model();
    const Recipe settings = settings_for(optimizer);
    ExampleTrainer trainer(*model, settings);
    for (int step = 0; step < steps; ++step) ASSERT_TRUE(trainer.step(batch, step).updated);
    for (auto& [name, moved] : values_in(*model, &nn::Parameter::master)) {
      const std::vector<float> start = expected(name);
      for (size_t i = 0; i < moved.size(); ++i) moved[i] -= start[i];
      const std::string key = std::string(optimizer).append(".").append(name);
      EXPECT_LT(relative_error(moved, expected(key)), kTolerance) << key;
    }
  }
}

TEST_P(Step, DropoutDependsOnTheStepButNotOnMicroBatches) {
  const auto loss_at = [&](int64_t iteration, int64_t micro_batch) {
    const auto model = make_model(kSomeDropout);
    Recipe settings = settings_for("sgd");
    settings.step.micro_batch = micro_batch;
    return ExampleTrainer(*model, settings).step(batch, iteration).loss;
  };
  const double whole = loss_at(0, 0);
  EXPECT_GT(std::abs(whole - expected_loss), 1e-3);
  EXPECT_GT(std::abs(whole - loss_at(1, 0)), 1e-3);
  EXPECT_NEAR(whole, loss_at(0, 1), 1e-6);
}

TEST_P(Step, DropoutIsTheSameOnAnyRankThoughImagesHaveDifferentNumbersOfCaptions) {
  batch[0].targets.resize(3, batch[0].targets[0]);
  batch[1].targets.resize(1);
  batch[2].targets.resize(2, batch[2].targets[0]);
  const Recipe settings = settings_for("sgd");
  const auto summed_loss = [&](int64_t first, int64_t end) {
    const auto model = make_model(kSomeDropout);
    const StepBatch share = collate_step(*model, {batch.begin() + first, batch.begin() + end},
                                         settings.step, {}, first);
    return ExampleTrainer(*model, settings).step(share, 0).loss *
           static_cast<double>(share.token_count());
  };
  EXPECT_NEAR(summed_loss(0, 1) + summed_loss(1, 3), summed_loss(0, 3), 1e-4);
}

// PyTorch cannot draw our masks, so here the loss itself is the reference: a small step down the
// gradient must lower it by the step's length times the mean of the slopes at its two ends.
TEST_P(Step, GradientsThroughDropoutPredictTheLoss) {
  for (const bool through_cnn : {false, true}) {
    const auto model = make_model(kSomeDropout);
    Recipe settings{{.batch_size = std::ssize(batch)}, {.grad_clip = 1e9, .finetune_cnn_after = 0}};
    settings.optimizer.optim = settings.optimizer.cnn_optim = "sgd";
    // The CNN's gradient is small, and the loss must move by more than its own rounding.
    const double rate = through_cnn ? 2e-2 : 1e-2;
    settings.optimizer.learning_rate = through_cnn ? 0 : rate;
    settings.optimizer.cnn_learning_rate = through_cnn ? rate : 0;
    ExampleTrainer trainer(*model, settings);
    const double before = trainer.step(batch, 0).loss;
    const NamedValues first = values_in(*model, &nn::Parameter::gradient);
    const double after = trainer.step(batch, 0).loss;
    double predicted = 0;
    for (const auto& [name, second] : values_in(*model, &nn::Parameter::gradient)) {
      if (name.starts_with("encoder.") != through_cnn) continue;
      const std::vector<float>& g = first.at(name);
      for (size_t i = 0; i < g.size(); ++i) predicted += rate * g[i] * (g[i] + second[i]) / 2;
    }
    EXPECT_NEAR((before - after) / predicted, 1, 0.05) << through_cnn;
  }
}

TEST_P(Step, FrozenGroupsWaitForFineTuning) {
  const auto model = make_model();
  Recipe settings = settings_for("adam");
  settings.optimizer.finetune_cnn_after = 1;
  settings.optimizer.freeze_projection = true;
  ExampleTrainer trainer(*model, settings);
  trainer.step(batch, 0);
  EXPECT_THAT(changed_in(*model),
              AllOf(::testing::SizeIs(7), ::testing::Each(::testing::StartsWith("decoder."))));
  EXPECT_TRUE(model->parameters().groups().front().frozen());

  trainer.step(batch, 1);
  EXPECT_EQ(changed_in(*model).size(), kTensorCount);
  EXPECT_EQ(trainer.optimizers().front().progress().steps, 2);
  EXPECT_EQ(trainer.optimizers().back().progress().steps, 1);
}

TEST_P(Step, TheProjectionsRateCanBeScaledAlone) {
  const auto model = make_model();
  Recipe settings = settings_for("sgd");
  settings.optimizer.projection_rate_scale = 0;
  ExampleTrainer(*model, settings).step(batch, 0);
  EXPECT_THAT(changed_in(*model), AllOf(::testing::SizeIs(kTensorCount - 2),
                                        ::testing::Each(Not(HasSubstr("projection.")))));
}

TEST_P(Step, WeightDecayShrinksAWordThatNoCaptionHas) {
  const auto model = make_model();
  Recipe settings = settings_for("sgd");
  settings.optimizer.weight_decay = 0.001;
  settings.optimizer.learning_rate = 100;
  for (Example& example : batch) example.targets = {Target{{1}}};
  ExampleTrainer(*model, settings).step(batch, 0);
  const std::string name = "decoder.embedding.weight";
  EXPECT_NEAR(values_in(*model, &nn::Parameter::master).at(name)[0] / expected(name)[0], 0.9, 1e-6);
}

TEST_P(Step, NanInTheBatchChangesNoWeight) {
  const auto model = make_model();
  for (Example& example : batch)
    example.read_features = [](std::span<float> row) { std::ranges::fill(row, 1.0F); };
  batch[0].read_features = [](std::span<float> row) { row[3] = NAN; };
  Recipe settings = settings_for("adam");
  settings.optimizer.finetune_cnn_after = -1;
  EXPECT_FALSE(ExampleTrainer(*model, settings).step(batch, 0).updated);
  EXPECT_THAT(changed_in(*model), ::testing::IsEmpty());
}

TEST_P(Step, Bfloat16StaysCloseToFloat64) {
  if (!device().info().has_bfloat16) GTEST_SKIP() << "this device has no bf16";
  use_precision(DType::kBFloat16);
  const auto model = make_model();
  const Recipe settings = settings_for("sgd");
  EXPECT_NEAR(ExampleTrainer(*model, settings).step(batch, 0).loss, expected_loss, 0.01);
  for (const auto& [name, values] : values_in(*model, &nn::Parameter::gradient)) {
    EXPECT_LT(relative_error(values, expected("bf16_gradient." + name)), 0.05) << name;
  }
}

LIMN_TEST_ON_EVERY_BACKEND(Step);

}  // namespace
}  // namespace limn::test
