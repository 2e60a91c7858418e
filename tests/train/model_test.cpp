#include <cmath>
#include <numeric>

#include "limn/backend/cpu.h"
#include "limn/models/caption_packing.h"
#include "limn/models/captioner_config.h"
#include "limn/train/run_checkpoint.h"
#include "support/support.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

ModelBuilder random_vgg(FieldValues values, int words, int image_size = 256) {
  std::vector<std::string> vocabulary(words);
  for (int i = 0; i < words; ++i) vocabulary[i] = std::to_string(i);
  values.insert({{"cnn_model", "random"}, {"frequency_bias", int64_t{0}}});
  Progress silent;
  return new_model(values, {Vocabulary(vocabulary), 16, image_size}, 1, silent);
}

TEST(Captioner, HasNeuralTalk2sParameterCounts) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  const ParameterCounts counts = count_parameters(*random_vgg({}, 9567).config->declare(device));
  EXPECT_EQ(counts.language_model, 11'908'448);
  EXPECT_EQ(counts.cnn, 136'358'208);
}

TEST(Captioner, StartsFromHeAndTorchDistributions) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  std::map<std::string, double> deviations;
  for (const auto& [name, x] :
       values_in(*random_vgg({{"cnn_width", 0.125}}, 99).build(device), &nn::Parameter::master))
    deviations[name] =
        std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / std::ssize(x));
  EXPECT_NEAR(deviations.at("encoder.features.28.weight") / std::sqrt(2.0 / (64 * 9)), 1, 0.02);
  EXPECT_NEAR(deviations.at("encoder.classifier.0.weight") / std::sqrt(2.0 / (64 * 49)), 1, 0.02);
  EXPECT_EQ(deviations.at("encoder.features.28.bias"), 0);
  EXPECT_NEAR(deviations.at("decoder.embedding.weight"), 1, 0.02);
  EXPECT_NEAR(deviations.at("decoder.lstm.weight_hh_l0") * std::sqrt(3.0 * 512), 1, 0.02);
}

TEST(Captioner, ForgetBiasShiftsOnlyTheForgetGates) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  const auto model =
      random_vgg({{"cnn_width", 0.01}, {"rnn_size", int64_t{8}}, {"forget_bias", 2.0}}, 2)
          .build(device);
  const std::vector<float> values =
      values_in(*model, &nn::Parameter::master).at("decoder.lstm.bias_ih_l0");
  for (int i = 0; i < 32; ++i) EXPECT_NEAR(values.at(i), i >= 8 && i < 16 ? 2 : 0, 0.05) << i;
}

TEST(Preprocessing, EvaluationCropStartsWhereNeuralTalk2sDoes) {
  EXPECT_EQ(Preprocessing().evaluation_corner(256), 15);
  EXPECT_EQ(Preprocessing().evaluation_corner(227), 1);
  EXPECT_EQ(Preprocessing().evaluation_corner(224), 0);
}

TEST(Preprocessing, ASavedModelKeepsItsCorner) {
  const TempFolder folder;
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  for (const auto& [name, corner] : std::map<std::string, int>{{"center", 4}, {"neuraltalk2", 3}}) {
    const auto model =
        random_vgg({{"cnn_width", 0.01}, {"crop_size", int64_t{32}}, {"crop_corner", name}}, 2, 40)
            .build(device);
    save_model(folder / "model.safetensors", *model);
    const auto loaded =
        saved_model(std::make_shared<Checkpoint>(folder / "model.safetensors")).build(device);
    const DeviceBatch batch(device, loaded->collate_sources(pictures(1, 40), {}));
    EXPECT_THAT(device.backend().download<int32_t>(batch["corners"]), ElementsAre(corner, corner));
    // Features that were cached from another crop must not be taken for these.
    EXPECT_EQ(loaded->feature_extractor()->layout().preprocessing.ends_with(name),
              name == "center");
  }
}

TEST(RecognizeEncoder, KnowsVgg19) {
  TensorShapes file;
  for (const int index : {0, 2, 5, 7, 10, 12, 14, 16, 19, 21, 23, 25, 28, 30, 32, 34}) {
    const std::string prefix = "features." + std::to_string(index);
    file[prefix + ".weight"] = {8, index == 0 ? 3 : 8, 3, 3};
    file[prefix + ".bias"] = {8};
  }
  file.insert({{"pre_logits.fc1.weight", {16, 8, 1, 1}},
               {"pre_logits.fc1.bias", {16}},
               {"pre_logits.fc2.weight", {24, 16, 1, 1}},
               {"pre_logits.fc2.bias", {24}},
               {"head.fc.weight", {1000, 24}}});
  const EncoderSpec spec = recognize_encoder(file);
  EXPECT_EQ(spec.name, "vgg19");
  EXPECT_EQ(spec.source_names.at("classifier.3.weight"), "pre_logits.fc2.weight");

  nn::Device device(open_cpu_backend(), DType::kFloat32);
  nn::Parameters parameters(device);
  const auto encoder = make_encoder(spec, {32}, {parameters, "encoder."});
  parameters.allocate({});
  nn::Tape tape(device);
  const nn::Value image(device.zeros(DType::kFloat32, {1, 32, 32, device.info().image_channels}));
  EXPECT_EQ(encoder->forward(tape, image, {}).vector.shape(), Shape({1, 24}));
}

TEST(RecognizeEncoder, NamesWhatDoesNotFit) {
  const auto error_with = [](const std::string& name, const Shape& shape) {
    TensorShapes file = random_encoder("vgg16", 0.125, 32).tensors;
    file[name] = shape;
    return error_of([&] { recognize_encoder(file); });
  };
  EXPECT_THAT(error_with("features.5.weight", {16, 9, 3, 3}),
              HasSubstr("features.5.weight is [16, 9, 3, 3]"));
  EXPECT_THAT(error_with("classifier.0.weight", {512, 100}), HasSubstr("classifier.0.weight"));
  EXPECT_THAT(error_with("features.0.bias", {7}), HasSubstr("features.0.bias is [7]"));
  EXPECT_THAT(error_with("features.1.running_mean", {8}), HasSubstr("without batch normalisation"));
}

TEST(PackCaptions, DropsOrPadsFinishedCaptionsAsTheDeviceLikes) {
  const std::vector<int32_t> brief{5};
  const std::vector<int32_t> longer{6, 7};
  const std::vector<TargetRow> captions{{brief, 0, 0}, {longer, 1, 1}};

  const PackedCaptions packed = pack_captions(captions, {9, 9}, 3, {});
  EXPECT_THAT(packed.step_rows, ElementsAre(2, 2, 2, 1));
  EXPECT_THAT(packed.images, ElementsAre(1, 0));
  EXPECT_THAT(packed.words, ElementsAre(9, 9, 6, 5, 7));
  EXPECT_THAT(packed.targets, ElementsAre(6, 5, 7, 9, 9));
  EXPECT_THAT(packed.output_ids, ElementsAre(4, 0, 5, 1, 6));

  const PackedCaptions padded =
      pack_captions(captions, {9, 9}, 3, {.tile = 6, .pads_sequences = true});
  EXPECT_THAT(padded.step_rows, ElementsAre(2, 2, 2, 2, 2));
  EXPECT_THAT(padded.words, ElementsAre(9, 9, 6, 5, 7, -1, -1, -1));
  EXPECT_THAT(padded.row_ids, ElementsAre(-3, -2, 4, 0, 5, 1, 6, -1, -1, -1));
  EXPECT_THAT(padded.output_rows, ElementsAre(2, 3, 4, 5, 6, -1));
  EXPECT_THAT(padded.output_ids, ElementsAre(4, 0, 5, 1, 6, -1));
  EXPECT_EQ(padded.tokens, 5);
}

}  // namespace
}  // namespace limn::test
