#include <cstdlib>

#include "limn/core/error.h"
#include "limn/data/noise_set.h"
#include "limn/hub/weights.h"
#include "limn/train/forward.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

class Pretrained : public ::testing::Test {
 protected:
  Blueprint blueprint_for(const std::string& cnn_model, int64_t crop_size) const {
    write_noise_set({1, crop_size, 10}, folder / "data.h5", folder / "data.json");
    TrainSettings settings;
    settings.cnn_model = cnn_model;
    settings.crop_size = crop_size;
    settings.decoder = "attention";
    settings.grid_size = 2;
    settings.rnn_size = settings.input_encoding_size = 8;
    Progress silent;
    return new_model(Dataset(folder / "data.h5", folder / "data.json"), settings, silent);
  }

  /// Writes a fixture's encoder as its publisher would, with zeros for the `changes`. An empty
  /// shape leaves a tensor out.
  std::string publish(const std::string& fixture, const TensorShapes& changes = {}) const {
    const SafetensorsReader source(architecture_fixture(fixture));
    TensorShapes shapes = changes;
    for (const auto& [name, shape] : source.shapes()) {
      if (name.starts_with("encoder.")) shapes.emplace(name.substr(name.find('.') + 1), shape);
    }
    std::erase_if(shapes, [](const auto& entry) { return entry.second.rank() == 0; });
    SafetensorsWriter writer(folder / "model.safetensors", shapes, {});
    for (const auto& [name, shape] : shapes) {
      writer.append(changes.contains(name) ? std::vector<float>(shape.elements())
                                           : read_all(source, "encoder." + name));
    }
    writer.commit({});
    return folder.path();
  }

  std::string error_from(const std::string& cnn_model) {
    return error_of([&] { blueprint_for(cnn_model, 32).build(device); });
  }

  TempFolder folder;
  nn::Device device{open_cpu_backend(), DType::kFloat32};
};

TEST_F(Pretrained, AVitTakesItsHeadsAndPixelsFromTheFilesBesideIt) {
  const std::string model = publish("vit_attention");
  Architecture found = blueprint_for(model, 16).architecture;
  EXPECT_EQ(found.encoder.config.at("num_attention_heads"), 1);
  EXPECT_EQ(found.preprocessing.mean[0], 127.5);

  folder.write("config.json", R"({"num_attention_heads": 4, "layer_norm_eps": 1e-5})");
  folder.write("preprocessor_config.json", R"({"image_mean": [0, 1, 0], "image_std": [1, 1, 2]})");
  found = blueprint_for(model, 16).architecture;
  EXPECT_EQ(found.encoder.config,
            (std::map<std::string, double>{{"num_attention_heads", 4}, {"layer_norm_eps", 1e-5}}));
  EXPECT_EQ(found.preprocessing.mean, (std::array<double, 3>{0, 255, 0}));
  EXPECT_EQ(found.preprocessing.deviation, (std::array<double, 3>{255, 255, 510}));
}

TEST_F(Pretrained, ABadConfigurationIsNamed) {
  const std::string model = publish("dinov2_transformer");
  for (const auto& [text, cause] : std::map<std::string, std::string>{
           {"{", "config.json cannot be used"},
           {"[1]", "config.json cannot be used"},
           {R"({"hidden_act": "quick_gelu"})", "quick_gelu"},
           {R"({"num_attention_heads": 3})", "cannot have 3 heads"}}) {
    folder.write("config.json", text);
    EXPECT_THAT(error_from(model), HasSubstr(cause));
  }
}

TEST_F(Pretrained, VariantsThatWouldGiveWrongFeaturesAreRefused) {
  EXPECT_THAT(error_from(publish("resnet_lstm", {{"layer2.1.se.fc1.weight", {2, 8}}})),
              HasSubstr("also have layer2.1.se.fc1.weight"));
  EXPECT_THAT(error_from(publish("resnet_lstm", {{"layer1.0.conv2.weight", {8, 2, 3, 3}}})),
              HasSubstr("layer1.0.conv2.weight is [8, 2, 3, 3] and not [8, 8, 3, 3]"));
  EXPECT_THAT(error_from(publish("resnet_lstm", {{"bn1.running_var", {}}})),
              HasSubstr("no bn1.running_var"));
  EXPECT_THAT(
      error_from(publish("dinov2_transformer", {{"embeddings.register_tokens", {1, 4, 16}}})),
      HasSubstr("register_tokens"));
  EXPECT_THAT(error_from(publish("dinov2_transformer", {{"encoder.layer.0.mlp.fc1.weight", {}}})),
              HasSubstr("no encoder.layer.0.mlp.fc1.weight"));
  EXPECT_EQ(blueprint_for(publish("resnet_lstm", {{"fc.weight", {5, 8}}}), 32)
                .build(device)
                .captioner->architecture()
                .encoder.name,
            "resnet12");
}

TEST_F(Pretrained, RandomResNetsHaveTorchvisionsSizes) {
  // Its counts without the classifier.
  for (const auto& [name, count] : std::map<std::string, int64_t>{{"resnet18", 11'176'512},
                                                                  {"resnet34", 21'284'672},
                                                                  {"resnet50", 23'508'032},
                                                                  {"resnet101", 42'500'160},
                                                                  {"resnet152", 58'143'808}}) {
    const Model model = blueprint_for("random:" + name, 32).build_blank(device);
    TensorShapes shapes;
    int64_t learnt = 0;
    for (const nn::Parameter& parameter : model.captioner->encoder_group().parameters()) {
      shapes[parameter.name.substr(parameter.name.find('.') + 1)] = parameter.file_shape;
      learnt += parameter.learnt ? parameter.file_shape.elements() : 0;
    }
    EXPECT_EQ(learnt, count) << name;
    EXPECT_EQ(recognize_encoder(shapes).name, name);
  }
}

class RealWeights : public Pretrained, public ::testing::WithParamInterface<std::string> {};

TEST_P(RealWeights, GiveThePublishersFeatures) {
  if (std::getenv("LIMN_TEST_DOWNLOADS") == nullptr && needs_download(GetParam()))
    GTEST_SKIP() << "LIMN_TEST_DOWNLOADS=1 downloads it";
  try {
    Progress silent;
    find_weights(GetParam(), silent);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const Model model = blueprint_for(GetParam(), 224).build(device);
  nn::Tape tape(device);
  const auto found = device.backend().download<float>(
      model.captioner->features(tape, upload_images(device, pictures(1, 224))).tensor());
  const std::vector<float> expected =
      read_all(SafetensorsReader(architecture_fixture("publishers")), GetParam());
  EXPECT_THAT(found, ::testing::Pointwise(::testing::FloatNear(1e-3), expected));
  RecordProperty("relative_error", testing::PrintToString(relative_error(found, expected)));
}

INSTANTIATE_TEST_SUITE_P(Of, RealWeights,
                         ::testing::Values("timm/resnet18.a1_in1k", "timm/resnet50.a1_in1k",
                                           "microsoft/resnet-50", "facebook/dinov2-small",
                                           "google/vit-base-patch16-224"));

}  // namespace
}  // namespace limn::test
