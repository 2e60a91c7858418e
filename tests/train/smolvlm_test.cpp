// A tiny SmolVLM against transformers and PEFT. scripts/make_smolvlm.py wrote the fixture.
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/models/open_model.h"
#include "limn/nn/transfer.h"
#include "limn/runtime/pipeline.h"
#include "limn/weights/base_model.h"
#include "support/backends.h"
#include "train/pretrained_fixture.h"

namespace limn::test {
namespace {

Path smolvlm_fixture(const std::string& name) {
  return source_folder() / "data/fixtures/smolvlm" / name;
}

const SafetensorsReader& from_transformers() {
  static const SafetensorsReader file(smolvlm_fixture("expected.safetensors"));
  return file;
}

nlohmann::json smolvlm_facts() {
  return nlohmann::json::parse(from_transformers().metadata().at("facts"));
}

Image formula_picture(int index) {
  Image image{index == 0 ? 50 : 21, index == 0 ? 37 : 45};
  for (int i = 0; i < 3 * image.width * image.height; ++i) {
    const int x = i / 3 % image.width;
    image.rgb.push_back((x * x / 7 + (3 + index) * (i / 3 / image.width) + 60 * (i % 3)) % 256);
  }
  return image;
}

Example example_for(const Model& model, int picture, const std::string& prompt,
                    bool with_tiles = false) {
  const Squares squares = model.config().cut_into_squares(formula_picture(picture), with_tiles);
  const int size = model.config().image_size;
  Example example{.read_pixels = std::bind_front(image_to_planes, squares.whole, size),
                  .image_size = size,
                  .prompt = prompt,
                  .tile_columns = squares.tile_columns};
  for (const Image& tile : squares.tiles)
    example.tiles.emplace_back(std::bind_front(image_to_planes, tile, size));
  return example;
}

/// For each example, every `stride`th logit of each step, when the likeliest token follows.
std::vector<std::vector<float>> greedy_logits(Model& model, const std::vector<Example>& examples,
                                              int64_t steps = 6, int64_t stride = 1) {
  nn::Device& device = model.device();
  Pipeline pipeline(model);
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(examples));
  const std::unique_ptr<DecoderState> state =
      model.start_decoding(encoded[0], {std::ssize(examples), steps});
  std::vector tokens(examples.size(), pipeline.tokenizer().special_tokens().bos);
  std::vector<std::vector<float>> all(examples.size());
  for (int64_t step = 0; step < steps; ++step) {
    const nn::Value found =
        state->step({device.upload(tokens), upload_range(device, std::ssize(tokens))}).logits;
    const Temporary exact = device.temporary(DType::kFloat32, found.shape());
    device.run(ops::Copy{.in = found.tensor(), .out = exact});
    const std::vector<float> logits = device.backend().download<float>(exact);
    for (size_t i = 0; i < examples.size(); ++i) {
      const auto own = std::span(logits).subspan(i * exact.columns(), pipeline.tokenizer().size());
      tokens[i] = static_cast<int32_t>(std::ranges::max_element(own) - own.begin());
      for (size_t c = 0; c < own.size(); c += stride) all[i].push_back(own[c]);
    }
  }
  return all;
}

ModelBuilder open_fixture(const std::string& name) {
  Progress silent;
  return saved_model(
      open_model({"model", smolvlm_fixture(name), smolvlm_fixture("model")}, silent));
}

class SmolVlm : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
    device = std::make_unique<nn::Device>(open_backend(GetParam()), DType::kFloat32);
  }

  static double error_in(const std::vector<float>& found, const std::string& name) {
    return relative_error(found, read_all(from_transformers(), name));
  }

  /// limn shares each picture's prefix, and transformers read a copy for each answer.
  void expect_gradients(const std::string& fixture, const std::string& pattern,
                        const std::string& prefix, double tolerance) const {
    const std::unique_ptr<Model> model =
        open_fixture(fixture).build(*device, std::vector<nn::GroupRule>{{"trained", pattern}});
    nn::ParameterGroup& group = model->parameters().groups().front();
    group.unfreeze();
    std::vector examples{example_for(*model, 0, ""), example_for(*model, 1, "")};
    for (const nlohmann::json& answer :
         smolvlm_facts()["answers"].get<std::vector<nlohmann::json>>()) {
      examples[answer[0].get<size_t>()].targets.push_back(
          {.tokens = model->config().tokenizer->encode(answer[2].get<std::string>()),
           .prompt = answer[1]});
    }
    Batch targets = model->collate_targets(target_rows(examples, 3));
    for (float& weight : targets.loss_weights) weight /= static_cast<float>(targets.tokens);
    const DeviceBatch sources(*device, model->collate_sources(examples, {}));
    const DeviceBatch answers(*device, targets);
    const Temporary key = device->upload(nn::random_key(1));
    nn::Tape tape(*device, key);
    std::vector<float> losses = device->backend().download<float>(
        model->loss(tape, model->encode(tape, sources), answers, 0));
    tape.backward();

    losses.resize(targets.tokens);
    EXPECT_LT(error_in(losses, prefix + "losses"), tolerance);
    for (const nn::Parameter* parameter : group.parameters()) {
      // The softmax ignores a key's bias, so its gradient is only rounding.
      if (parameter->name.ends_with("k_proj.bias")) continue;
      std::vector<float> gradient;
      nn::fetch(device->backend(), *parameter, parameter->gradient,
                [&](auto piece) { gradient.insert(gradient.end(), piece.begin(), piece.end()); });
      EXPECT_LT(error_in(gradient, prefix + model->config().published_name(parameter->name)),
                tolerance)
          << parameter->name;
    }
  }

  std::unique_ptr<nn::Device> device;
};

TEST_P(SmolVlm, GivesTransformersLogitsForPromptsOfThreeLengthsInOneBatch) {
  const std::unique_ptr<Model> model = open_fixture("model").build(*device);
  const nlohmann::json prompts = smolvlm_facts()["prompts"];
  const auto found = greedy_logits(*model, {example_for(*model, 0, prompts["whole"]),
                                            example_for(*model, 0, prompts["whole"], true),
                                            example_for(*model, 1, prompts["other"])});
  EXPECT_LT(error_in(found[0], "whole"), 2e-5);
  EXPECT_LT(error_in(found[1], "tiled"), 2e-5);
  EXPECT_LT(error_in(found[2], "other"), 2e-5);
}

TEST_P(SmolVlm, APeftAdapterGivesPeftsLogits) {
  const std::unique_ptr<Model> model = open_fixture("adapter").build(*device);
  const Example example = example_for(*model, 0, smolvlm_facts()["prompts"]["whole"]);
  EXPECT_LT(error_in(greedy_logits(*model, {example})[0], "adapted"), 2e-5);
}

TEST_P(SmolVlm, LoraGradientsEqualPefts) {
  expect_gradients("adapter", "*.lora_?.weight", "lora.", 5e-5);
}

TEST_P(SmolVlm, EveryWeightsGradientEqualsTransformers) {
  expect_gradients("model", "*", "full.", 5e-5);
}

TEST_P(SmolVlm, Bfloat16StaysCloseToFloat64) {
  if (!device->info().has_bfloat16) GTEST_SKIP() << "this device has no bf16";
  device = std::make_unique<nn::Device>(open_backend(GetParam()), DType::kBFloat16);
  expect_gradients("adapter", "*.lora_?.weight", "rounded.", 0.15);
}

TEST_P(SmolVlm, ABeamsCaptionsHaveTheLossesOfTeacherForcing) {
  const std::unique_ptr<Model> model = open_fixture("model").build(*device);
  Pipeline pipeline(*model);
  const std::vector examples{example_for(*model, 0, "One"),
                             example_for(*model, 1, "And the other one")};
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(examples));
  for (const bool searches : {true, false}) {
    const auto results =
        pipeline.decode(encoded, {.n_best = 3, .sample_max = searches, .max_length = 5});
    for (int32_t source = 0; source < 2; ++source) {
      for (const Hypothesis& each : results[source].hypotheses) {
        const TargetRow row{.tokens = each.tokens,
                            .source = source,
                            .ended = each.ended(),
                            .prompt = examples[source].prompt};
        EXPECT_NEAR(pipeline.loss(encoded, {&row, 1}), -each.log_prob, 1e-4);
      }
    }
  }
}

LIMN_TEST_ON_EVERY_BACKEND(SmolVlm);

TEST(Bpe, GivesTheTokenizersLibrarysIdsAndDecodesThem) {
  const ByteLevelBpe bpe = read_tokenizer_file(smolvlm_fixture("model/tokenizer.json"));
  for (const auto& [text, ids] :
       smolvlm_facts()["ids"].get<std::map<std::string, std::vector<int32_t>>>()) {
    EXPECT_EQ(bpe.encode(text), ids) << text;
    EXPECT_EQ(bpe.decode(ids), text);
  }
}

TEST(Bpe, TextThatSpellsASpecialTokenStaysText) {
  const ByteLevelBpe bpe = read_tokenizer_file(smolvlm_fixture("model/tokenizer.json"));
  const std::string text = "<image> ends at <end_of_utterance>";
  EXPECT_THAT(bpe.encode(text), Not(::testing::Contains(bpe.special_token("<image>").value())));
  EXPECT_EQ(bpe.decode(bpe.encode(text)), text);
}

TEST(Bpe, ACaptionsAccentsAreLearntInOneSpelling) {
  const std::shared_ptr<const ModelConfig> config = open_fixture("model").config;
  EXPECT_EQ(config->tokenizer->encode("Gro\u0308\u00DFe"),
            config->tokenizer->encode("Gr\u00F6\u00DFe"));
}

TEST(Bpe, HalfACharacterIsReplacedAndInvalidTextIsRefused) {
  const ByteLevelBpe bpe = read_tokenizer_file(smolvlm_fixture("model/tokenizer.json"));
  EXPECT_EQ(bpe.decode(std::vector{bpe.encode("\u0416").front()}), "\uFFFD");
  EXPECT_THAT(error_of([&] { bpe.encode("caf\xE9"); }), HasSubstr("is not UTF-8"));
}

class Siglip : public PublishedEncoders, public ::testing::Test {
 protected:
  double error_of_vector(const std::string& model, int size, const std::string& name) {
    const std::vector<float> expected = read_all(from_transformers(), name);
    std::vector<float> found = features_of(*builder_for(model, size).build(device));
    found.resize(expected.size());
    return relative_error(found, expected);
  }
};

TEST_F(Siglip, GivesTransformersVector) {
  EXPECT_LT(error_of_vector(smolvlm_fixture("siglip"), 16, "siglip"), 1e-5);
}

TEST_F(Siglip, NamesTheOnlyCropThatItTakes) {
  EXPECT_THAT(error_from(smolvlm_fixture("siglip")), HasSubstr("``crop_size`` of 16, not 32"));
}

class RealSmolVlm : public Siglip {
 protected:
  static bool is_here(const std::string& name) {
    Progress silent;
    try {
      return (std::getenv("LIMN_TEST_DOWNLOADS") != nullptr || !needs_download(name)) &&
             !Snapshot(name, silent).weights().empty();
    } catch (const Error&) {
      return false;
    }
  }
};

TEST_F(RealSmolVlm, GivesTransformersLogits) {
  if (!is_here(kDefaultModel)) GTEST_SKIP() << "the model is not downloaded";
  Progress silent;
  const std::unique_ptr<Model> model =
      saved_model(open_model({"model", kDefaultModel}, silent)).build(device);
  const Example example = example_for(*model, 0, smolvlm_facts()["prompts"]["whole"]);
  const double error = relative_error(greedy_logits(*model, {example}, 3, 64)[0],
                                      read_all(from_transformers(), "real.logits"));
  RecordProperty("error", fmt::format("{}", error));
  EXPECT_LT(error, 1e-3);
}

TEST_F(RealSmolVlm, IsExactByDefaultAndKeepsTheLogitsCloseInInt8) {
  if (!is_here(kDefaultModel)) GTEST_SKIP() << "the model is not downloaded";
  Progress silent;
  nn::Device automatic(open_backend("cpu"), DType::kFloat32, std::nullopt);
  nn::Device fast(open_backend("cpu"), DType::kFloat32, ops::ProductPrecision::kInt8);
  const auto build_on = [&](nn::Device& on) {
    return saved_model(open_model({"model", kDefaultModel}, silent)).build(on);
  };
  EXPECT_EQ(build_on(automatic)->parameters().precision_name(""), "fp32");
  const std::unique_ptr<Model> model = build_on(fast);
  EXPECT_EQ(model->parameters().precision_name(""), "int8");
  const Example example = example_for(*model, 0, smolvlm_facts()["prompts"]["whole"]);
  const double error = relative_error(greedy_logits(*model, {example}, 3, 64)[0],
                                      read_all(from_transformers(), "real.logits"));
  RecordProperty("error", fmt::format("{}", error));
  EXPECT_LT(error, 0.1);
}

TEST_F(RealSmolVlm, SiglipGivesTransformersVector) {
  const std::string name = "google/siglip-base-patch16-224";
  if (!is_here(name)) GTEST_SKIP() << "the model is not downloaded";
  EXPECT_LT(error_of_vector(name, 224, "real.siglip"), 1e-4);
}

}  // namespace
}  // namespace limn::test
