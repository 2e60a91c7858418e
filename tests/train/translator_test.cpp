// The translator against PyTorch in float64: see scripts/make_translator.py.
#include <algorithm>
#include <cmath>

#include "limn/runtime/pipeline.h"
#include "limn/train/averaged_weights.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

/// The parameter is a back end, and where the model normalises.
class Translator : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(std::get<0>(GetParam())); !why.empty())
      GTEST_SKIP() << why;
    for (const nlohmann::json& pair : facts["pairs"])
      batch.push_back({.targets = {{pair[1]}}, .source_tokens = pair[0]});
    build(DType::kFloat32);
  }

  void build(DType precision, double dropout = 0, const OptimizerSettings& optimizer = {}) {
    trainer.reset();
    model.reset();
    device_ = std::make_unique<nn::Device>(open_backend(std::get<0>(GetParam())), precision);
    const auto checkpoint = std::make_shared<const Checkpoint>(file.path());
    const std::shared_ptr<ModelConfig> config = read_config(*checkpoint);
    assign(config->fields(), dropout_of(0, 0, dropout, dropout));
    const std::vector<OptimizerRule> rules = optimizer_rules(optimizer, config->outline());
    model = ModelBuilder{config}.build_blank(*device_, group_rules(rules));
    load_weights(*model, checkpoint);
    trainer = std::make_unique<Trainer>(*model, rules, Trainer::Options{1, facts["smoothing"]});
  }

  double step(int64_t micro_batch = 0, int64_t iteration = 0) {
    const StepSettings settings{.batch_size = std::ssize(batch), .micro_batch = micro_batch};
    return trainer->step(collate_step(*model, batch, settings), iteration).loss;
  }

  void expect_pytorchs_gradients(double tolerance) const {
    const NamedValues gradients = values_in(*model, &nn::Parameter::gradient);
    ASSERT_EQ(2 * gradients.size(), file.shapes().size());
    for (const auto& [name, values] : gradients) {
      // A softmax does not see the bias of its keys, so that gradient is only rounding.
      if (name.ends_with("key.bias")) continue;
      EXPECT_LT(relative_error(values, read_all(file, "gradient." + name)), tolerance) << name;
    }
  }

 private:
  std::unique_ptr<nn::Device> device_;

 protected:
  SafetensorsReader file{source_folder() / "data/fixtures/translator" /
                         (std::get<1>(GetParam()) + "_norm.safetensors")};
  nlohmann::json facts = nlohmann::json::parse(file.metadata().at("facts"));
  std::vector<Example> batch;
  std::unique_ptr<Model> model;
  std::unique_ptr<Trainer> trainer;
};

TEST_P(Translator, LossAndGradientsMatchPyTorchWholeOrInParts) {
  for (const int64_t micro_batch : {0, 2}) {
    build(DType::kFloat32);
    EXPECT_NEAR(step(micro_batch), facts["loss"], 1e-5);
    expect_pytorchs_gradients(1e-4);
  }
  if (!model->device().info().is_gpu) return;
  build(DType::kBFloat16);
  EXPECT_NEAR(step(), facts["loss"], 0.03);
}

TEST_P(Translator, DropoutDoesNotDependOnHowABatchIsSplitOrPadded) {
  build(DType::kFloat32, 0.3);
  const double whole = step();
  build(DType::kFloat32, 0.3);
  EXPECT_NEAR(step(1), whole, 1e-5);
  EXPECT_GT(std::abs(whole - facts["loss"].get<double>()), 1e-3);
}

TEST_P(Translator, ASearchGivesTheLossesOfItsOwnOutputsWhateverItsNeighbours) {
  Pipeline pipeline(*model);
  const std::vector<std::string> lines{"one two three one two", "", "two"};
  const DecodeOptions options{.beam_size = 2};
  const std::vector<Pipeline::Result> together = pipeline.translate(lines, options);
  EXPECT_EQ(together[1].text, "");
  for (const size_t line : {0, 2}) {
    const Hypothesis& found = together[line].hypotheses[0];
    EXPECT_EQ(pipeline.translate({&lines[line], 1}, options)[0].hypotheses[0].tokens, found.tokens);
    const Example example{.source_tokens = pipeline.tokenizer().encode(lines[line])};
    const std::vector<float> losses = losses_of(
        *model, pipeline.encode(pipeline.collate({&example, 1}))[0], {{.tokens = found.tokens}});
    for (size_t i = 0; i < found.log_probs.size(); ++i)
      EXPECT_NEAR(found.log_probs[i], -losses[i], 1e-4);
  }
}

TEST_P(Translator, TheAverageOfTheWeightsStandsInForThemAndTheyComeBackExactly) {
  constexpr double kDecay = 0.15;
  build(DType::kFloat32, 0, {.learning_rate = 0.01, .average_decay = kDecay});
  const auto table = [&] {
    return values_in(*model, &nn::Parameter::master).at("embedding.weight");
  };
  int64_t iteration = 0;
  step(0, iteration++);
  std::vector<float> average = table();
  for (const double decay : {0.1, kDecay, kDecay}) {
    step(0, iteration++);
    std::ranges::transform(average, table(), average.begin(),
                           [&](float old, float now) { return decay * old + (1 - decay) * now; });
  }
  const auto loss = [&] {
    Pipeline pipeline(*model);
    return pipeline.loss(pipeline.encode(pipeline.collate(batch)), target_rows(batch, 1));
  };
  // Weights that are used twice are kept packed on a CPU, and that copy must not outlive them.
  const double before = (loss(), loss());
  const std::vector<float> trained = table();
  with_averaged_weights(trainer->optimizers(), [&] {
    EXPECT_LT(relative_error(table(), average), 1e-6);
    EXPECT_GT(loss(), before);
  });
  EXPECT_EQ(table(), trained);
  EXPECT_EQ(loss(), before);
}

INSTANTIATE_TEST_SUITE_P(On, Translator,
                         ::testing::Combine(::testing::Values("cpu", "emulated", "gpu"),
                                            ::testing::Values("pre", "post")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace limn::test
