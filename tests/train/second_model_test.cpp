// A model that shares no code with the captioner goes through the trainer and the pipeline.
#include "limn/core/error.h"
#include "limn/models/decoder.h"
#include "limn/nn/loss.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"
#include "limn/runtime/pipeline.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

constexpr int64_t kBigramWidth = 16;

/// Predicts each token from the one before it and the image's first red, green and blue values.
/// A layer of its own is added only for a batch whose first image is white.
class Bigram final : public Model {
 public:
  Bigram(nn::Device& device, const ModelConfig& config)
      : Model(device, config),
        colours_({parameters(), "encoder."}, "", {3, kBigramWidth}),
        rare_({parameters(), "rare."}, "", {kBigramWidth, kBigramWidth}),
        embedding_({parameters(), "embedding."}, "", config.tokenizer->size(), kBigramWidth),
        output_({parameters(), "output."}, "", {kBigramWidth, config.tokenizer->size()}) {}

  Batch collate_sources(std::span<const Example> examples,
                        const Augmentation& /*augmentation*/) const override {
    Batch batch;
    const std::span<float> colours = batch.add<float>("colours", {std::ssize(examples), 3});
    for (size_t i = 0; i < examples.size(); ++i) {
      std::array<uint8_t, 3> pixel{};
      examples[i].read_pixels(pixel);
      for (size_t c = 0; c < 3; ++c) colours[3 * i + c] = static_cast<float>(pixel[c]) / 255;
    }
    batch.host_values = {colours[0] + colours[1] + colours[2] == 3 ? 1 : 0};
    return batch;
  }

  Batch collate_targets(std::span<const TargetRow> targets) const override {
    const SpecialTokens special = config().tokenizer->special_tokens();
    std::map<std::string, std::vector<int32_t>> columns;
    Batch batch;
    for (const TargetRow& target : targets) {
      for (size_t i = 0; i <= target.tokens.size(); ++i, ++batch.tokens) {
        columns["source"].push_back(target.source);
        columns["read"].push_back(i > 0 ? target.tokens[i - 1] : special.bos);
        columns["next"].push_back(i < target.tokens.size() ? target.tokens[i] : special.eos);
        batch.loss_weights.push_back(target.weight);
      }
    }
    for (const auto& [name, column] : columns) batch.add(name, column);
    return batch;
  }

  Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                 float smoothing) const override {
    const nn::Value images = nn::gather_rows(tape, encoded.pooled, targets["source"]);
    return nn::linear_cross_entropy(
        tape, output_, hidden(tape, images, targets["read"]),
        {targets["next"], targets.loss_weights(), output_.outputs(), smoothing});
  }

  std::unique_ptr<DecoderState> start_decoding(const Encoded& encoded,
                                               const DecodeLimits& /*limits*/) const override {
    return std::make_unique<RecurrentState>(
        device(), std::vector{encoded.pooled},
        [this](nn::Tape& tape, const NextTokens& next, std::vector<nn::Value>& state) {
          return DecoderState::Step{output_(tape, hidden(tape, state[0], next.tokens))};
        });
  }

 private:
  Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const override {
    nn::Value x = colours_(tape, nn::Value(sources["colours"]));
    if (sources.host_values()[0] == 1) x = rare_(tape, x);
    return {x.shape()[0], x};
  }

  nn::Value hidden(nn::Tape& tape, const nn::Value& images, const Tensor& tokens) const {
    return nn::tanh(tape, nn::add(tape, images, embedding_(tape, tokens)));
  }

  nn::Linear colours_;
  nn::Linear rare_;
  nn::Embedding embedding_;
  nn::Linear output_;
};

class BigramConfig final : public ModelConfig {
  Fields fields() override { return {}; }
  std::unique_ptr<Model> declare(nn::Device& device) const override {
    return std::make_unique<Bigram>(device, *this);
  }
};

class SecondModel : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
    device = std::make_unique<nn::Device>(open_backend(GetParam()), DType::kFloat32);
    Progress silent;
    model = new_model(std::make_shared<BigramConfig>(),
                      {Vocabulary({"a", "red", "blue", "dot"}), 5, 1}, 1, silent)
                .build(*device, all_trainable());
  }

  static Example dot(std::array<uint8_t, 3> colour, int32_t word) {
    return {
        .read_pixels = [colour](std::span<uint8_t> to) { std::ranges::copy(colour, to.begin()); },
        .image_size = 1,
        .targets = {{{0, word, 3}}}};
  }

  void learn_the_colours() {
    ExampleTrainer trainer(
        *model,
        {.optimizer = {.learning_rate = 0.05, .finetune_cnn_after = 0, .cnn_learning_rate = 0.05}});
    for (int step = 0; step < 40; ++step)
      trainer.step({dot({255, 0, 0}, 1), dot({0, 0, 255}, 2)}, step);
  }

  std::unique_ptr<nn::Device> device;
  std::unique_ptr<Model> model;
};

TEST_P(SecondModel, LearnsAndCaptionsAndOneBadRequestCostsOnlyItself) {
  learn_the_colours();
  const std::vector<Pipeline::Request> requests{Image{1, 1, {0, 0, 255}}, Path("missing.jpg"),
                                                Image{2, 2, {1}}, Image{1, 1, {255, 0, 0}}};
  const std::vector<Pipeline::Result> results = Pipeline(*model).run(requests, {.batch_size = 3});
  EXPECT_EQ(results[0].text, "a blue dot");
  EXPECT_THAT(results[1].error, HasSubstr("No such file"));
  EXPECT_THAT(results[2].error, HasSubstr("not an RGB image of 2 x 2"));
  EXPECT_EQ(results[3].text, "a red dot");
}

TEST_P(SecondModel, APipelineStopsWhenAskedAndRefusesOptionsOutOfRange) {
  const std::vector<Pipeline::Request> requests(6, Image{1, 1, {0, 0, 0}});
  Pipeline pipeline(*model);
  std::stop_source stop;
  int reported = 0;
  const auto stop_at_once = [&](size_t, const Pipeline::Result&) {
    ++reported;
    stop.request_stop();
  };
  EXPECT_THROW(pipeline.run(requests, {.batch_size = 2}, stop_at_once, stop.get_token()),
               Cancelled);
  EXPECT_EQ(reported, 2);
  EXPECT_THAT(error_of([&] { pipeline.run(requests, {.beam_size = 0}); }),
              HasSubstr("beam_size cannot be 0"));
}

TEST_P(SecondModel, AParameterThatAStepDoesNotUseIsNotUpdatedWithTheLastStepsGradient) {
  ExampleTrainer trainer(*model, {{.micro_batch = 1}, {.optim = "sgd", .learning_rate = 1}});
  const auto rare_weights = [&] {
    return values_in(*model, &nn::Parameter::master).at("rare.weight");
  };
  const std::vector<float> first = rare_weights();
  trainer.step({dot({255, 255, 255}, 1)}, 0);
  const std::vector<float> used = rare_weights();
  EXPECT_NE(used, first);
  trainer.step({dot({255, 0, 0}, 1), dot({0, 0, 255}, 2)}, 1);
  EXPECT_EQ(rare_weights(), used);
}

LIMN_TEST_ON_EVERY_BACKEND(SecondModel);

}  // namespace
}  // namespace limn::test
