#include <cmath>
#include <numeric>

#include "limn/backend/cpu.h"
#include "limn/models/caption_packing.h"
#include "limn/models/captioner.h"
#include "limn/nn/transfer.h"
#include "support/support.h"

namespace limn::test {
namespace {

TEST(Captioner, HasNeuralTalk2sParameterCounts) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  const Captioner captioner(
      device, {.encoder = random_encoder("vgg16", 1, 224), .decoder = {.classes = 9568}});
  EXPECT_EQ(captioner.lm_parameter_count(), 11'908'448);
  EXPECT_EQ(captioner.cnn_parameter_count(), 136'358'208);
}

TEST(Captioner, StartsFromHeAndTorchDistributions) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  Captioner captioner(
      device, {.encoder = random_encoder("vgg16", 0.125, 224), .decoder = {.classes = 100}});
  std::map<std::string, double> deviations;
  for (nn::ParameterGroup* group : captioner.groups()) {
    nn::initialize(*group, 1);
    for (const nn::Parameter& parameter : group->parameters()) {
      const std::vector<float> x = device.backend().download<float>(parameter.master);
      deviations[parameter.name] =
          std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / std::ssize(x));
    }
  }
  EXPECT_NEAR(deviations.at("encoder.features.28.weight") / std::sqrt(2.0 / (64 * 9)), 1, 0.02);
  EXPECT_NEAR(deviations.at("encoder.classifier.0.weight") / std::sqrt(2.0 / (64 * 49)), 1, 0.02);
  EXPECT_EQ(deviations.at("encoder.features.28.bias"), 0);
  EXPECT_NEAR(deviations.at("decoder.embedding.weight"), 1, 0.02);
  EXPECT_NEAR(deviations.at("decoder.lstm.weight_hh_l0") * std::sqrt(3.0 * 512), 1, 0.02);
}

TEST(Captioner, ForgetBiasShiftsOnlyTheForgetGates) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  Captioner captioner(device, {{32, 32},
                               random_encoder("vgg16", 0.01, 32),
                               {.rnn_size = 8, .classes = 3, .forget_bias = 2}});
  nn::initialize(captioner.decoder_group(), 1);
  const auto& parameters = captioner.decoder_group().parameters();
  const auto bias = std::ranges::find(parameters, "decoder.lstm.bias_ih_l0", &nn::Parameter::name);
  const std::vector<float> values = device.backend().download<float>(bias->master);
  for (int i = 0; i < 32; ++i) EXPECT_NEAR(values.at(i), i >= 8 && i < 16 ? 2 : 0, 0.05) << i;
}

TEST(Preprocessing, EvaluationCropStartsWhereNeuralTalk2sDoes) {
  EXPECT_EQ(Preprocessing({256, 224}).evaluation_corner(), 15);
  EXPECT_EQ(Preprocessing({227, 224}).evaluation_corner(), 1);
  EXPECT_EQ(Preprocessing({224, 224}).evaluation_corner(), 0);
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
  Captioner captioner(device, {{32, 32}, spec, {.classes = 3}});
  nn::Tape tape(device);
  const ImageTensors image{.pixels = device.upload(std::vector<uint8_t>(size_t{3} * 32 * 32),
                                                   DType::kUInt8, {1, 3, 32, 32}),
                           .corners = device.upload(std::vector{0, 0}, DType::kInt32, {1, 2})};
  EXPECT_EQ(captioner.features(tape, image).shape(), Shape({1, 24}));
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
  const std::vector<BatchCaption> captions{{brief, 0, 0}, {longer, 1, 1}};

  const PackedCaptions packed = pack_captions(captions, 9, 3, {});
  EXPECT_THAT(packed.step_rows, ElementsAre(2, 2, 2, 1));
  EXPECT_THAT(packed.images, ElementsAre(1, 0));
  EXPECT_THAT(packed.words, ElementsAre(9, 9, 6, 5, 7));
  EXPECT_THAT(packed.targets, ElementsAre(6, 5, 7, 9, 9));
  EXPECT_THAT(packed.output_ids, ElementsAre(4, 0, 5, 1, 6));

  const PackedCaptions padded = pack_captions(captions, 9, 3, {.tile = 6, .pads_sequences = true});
  EXPECT_THAT(padded.step_rows, ElementsAre(2, 2, 2, 2, 2));
  EXPECT_THAT(padded.words, ElementsAre(9, 9, 6, 5, 7, -1, -1, -1));
  EXPECT_THAT(padded.row_ids, ElementsAre(-3, -2, 4, 0, 5, 1, 6, -1, -1, -1));
  EXPECT_THAT(padded.output_rows, ElementsAre(2, 3, 4, 5, 6, -1));
  EXPECT_THAT(padded.output_ids, ElementsAre(4, 0, 5, 1, 6, -1));
  EXPECT_EQ(padded.tokens, 5);
}

}  // namespace
}  // namespace limn::test
