// The line reader against PyTorch in float64: see scripts/make_line_reader.py.
#include <cmath>

#include "limn/runtime/pipeline.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

/// The parameter is a back end and a fixture.
class LineReader : public ::testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(std::get<0>(GetParam())); !why.empty())
      GTEST_SKIP() << why;
    constexpr int kHeight = 9;
    for (const std::vector<uint8_t> grey : facts["lines"]) {
      const TextLine line{static_cast<int>(grey.size()) / kHeight, kHeight, grey};
      batch.push_back({.targets = {{facts["labels"][lines.size()]}},
                       .read_line = [line] { return TextLine(line); }});
      lines.push_back(line);
    }
    build(DType::kFloat32);
  }

  void build(DType precision, FieldValues values = {}) {
    trainer.reset();
    model.reset();
    device_ = std::make_unique<nn::Device>(open_backend(std::get<0>(GetParam())), precision);
    const auto checkpoint = std::make_shared<const Checkpoint>(file.path());
    const std::shared_ptr<ModelConfig> config = read_config(*checkpoint);
    values.insert({{"rnn_dropout", 0.0},
                   {"linear_dropout", 0.0},
                   {"adversarial_weight", facts["adversarial_weight"].get<double>()},
                   {"adversarial_epsilon", facts["adversarial_epsilon"].get<double>()}});
    assign(config->fields(), values);
    const std::vector<OptimizerRule> rules = optimizer_rules({}, config->outline());
    model = ModelBuilder{config}.build_blank(*device_, group_rules(rules));
    load_weights(*model, checkpoint);
    trainer = std::make_unique<Trainer>(*model, rules, Trainer::Options{});
  }

  Trainer::Result step(int64_t micro_batch = 0) {
    const StepSettings settings{.batch_size = std::ssize(batch), .micro_batch = micro_batch};
    return trainer->step(collate_step(*model, batch, settings), 0);
  }

 private:
  std::unique_ptr<nn::Device> device_;

 protected:
  SafetensorsReader file{source_folder() / "data/fixtures/line_reader" /
                         (std::get<1>(GetParam()) + ".safetensors")};
  nlohmann::json facts = nlohmann::json::parse(file.metadata().at("facts"));
  std::vector<TextLine> lines;
  std::vector<Example> batch;
  std::unique_ptr<Model> model;
  std::unique_ptr<Trainer> trainer;
};

TEST_P(LineReader, LossAndGradientsMatchPyTorchWholeOrInParts) {
  for (const int64_t micro_batch : {0, 3}) {
    build(DType::kFloat32);
    EXPECT_NEAR(step(micro_batch).loss, facts["loss"], 1e-5);
    const NamedValues gradients = values_in(*model, &nn::Parameter::gradient);
    ASSERT_EQ(2 * gradients.size(), file.shapes().size());
    for (const auto& [name, values] : gradients)
      EXPECT_LT(relative_error(values, read_all(file, "gradient." + name)), 1e-4) << name;
  }
  if (!model->device().info().is_gpu) return;
  build(DType::kBFloat16);
  EXPECT_NEAR(step().loss, facts["loss"], 0.03);
}

TEST_P(LineReader, DropoutDoesNotDependOnHowABatchIsSplit) {
  const int64_t spatial = std::get<1>(GetParam()) == "gru" ? 1 : 0;
  for (const FieldValues& dropout :
       {FieldValues{{"cnn_dropout", 0.3}, {"cnn_spatial_dropout", spatial}},
        FieldValues{{"rnn_dropout", 0.3}, {"linear_dropout", 0.3}}}) {
    build(DType::kFloat32, dropout);
    const double whole = step().loss;
    build(DType::kFloat32, dropout);
    EXPECT_NEAR(step(2).loss, whole, 1e-5);
    EXPECT_GT(std::abs(whole - facts["loss"].get<double>()), 1e-4);
  }
}

TEST_P(LineReader, ALineReadsTheSameWhateverItsNeighbours) {
  Pipeline pipeline(*model);
  const std::vector<Pipeline::Result> together = pipeline.transcribe(lines, {.beam_size = 4});
  EXPECT_FALSE(together[2].text.empty());
  for (size_t i = 0; i < lines.size(); ++i) {
    const Pipeline::Result alone = pipeline.transcribe({&lines[i], 1}, {.beam_size = 4})[0];
    EXPECT_EQ(alone.text, together[i].text);
    EXPECT_NEAR(alone.hypotheses[0].log_prob, together[i].hypotheses[0].log_prob, 1e-4);
  }
}

TEST_P(LineReader, ALineOfOnePixelIsStretchedToFitItsTranscript) {
  batch = {{.targets = {{{2, 2, 2, 3}}}, .read_line = [] {
              return TextLine{1, 40, std::vector<uint8_t>(40)};
            }}};
  const Trainer::Result result = step();
  EXPECT_TRUE(result.updated);
  EXPECT_TRUE(std::isfinite(result.loss));
}

INSTANTIATE_TEST_SUITE_P(On, LineReader,
                         ::testing::Combine(::testing::Values("cpu", "emulated", "gpu"),
                                            ::testing::Values("lstm", "adversarial", "gru")),
                         [](const auto& instance) {
                           return std::get<0>(instance.param) + "_" + std::get<1>(instance.param);
                         });

}  // namespace
}  // namespace limn::test
