#include <cstdlib>

#include "limn/core/error.h"
#include "limn/weights/snapshot.h"
#include "train/pretrained_fixture.h"

namespace limn::test {
namespace {

class Pretrained : public ::testing::Test, protected PublishedEncoders {};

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
  EXPECT_EQ(builder_for(publish("resnet_lstm", {{"fc.weight", {5, 8}}}))
                .build(device)
                ->config()
                .outline()
                .encoder,
            "resnet12");
}

TEST_F(Pretrained, ShardsThatOverlapAreRefused) {
  const Path model = publish("resnet_lstm");
  std::filesystem::copy(model / "model.safetensors", model / "a.safetensors");
  std::filesystem::rename(model / "model.safetensors", model / "b.safetensors");
  write("model.safetensors.index.json",
        R"({"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}})");
  EXPECT_THAT(error_from(model), HasSubstr("not shards of one model"));
}

TEST_F(Pretrained, RandomResNetsHaveTorchvisionsSizes) {
  // Its counts without the classifier.
  for (const auto& [name, count] : std::map<std::string, int64_t>{{"resnet18", 11'176'512},
                                                                  {"resnet34", 21'284'672},
                                                                  {"resnet50", 23'508'032},
                                                                  {"resnet101", 42'500'160},
                                                                  {"resnet152", 58'143'808}}) {
    const auto model = builder_for("random:" + name).config->declare(device);
    TensorShapes shapes;
    int64_t learnt = 0;
    for (const nn::Parameter& parameter : model->parameters().all()) {
      if (!parameter.name.starts_with("encoder.")) continue;
      shapes[parameter.name.substr(parameter.name.find('.') + 1)] = parameter.file_shape;
      learnt += parameter.trainable ? parameter.file_shape.elements() : 0;
    }
    EXPECT_EQ(learnt, count) << name;
    EXPECT_EQ(recognize_encoder(shapes).name, name);
  }
}

class RealWeights : public Pretrained, public ::testing::WithParamInterface<std::string> {};

TEST_P(RealWeights, GiveThePublishersFeatures) {
  const bool may_download = std::getenv("LIMN_TEST_DOWNLOADS") != nullptr;
  constexpr const char* kNotCached = "LIMN_TEST_DOWNLOADS=1 downloads it";
  if (!may_download && needs_download(GetParam())) GTEST_SKIP() << kNotCached;
  std::vector<std::string> files{kConfigFile};
  if (!GetParam().starts_with("timm/")) files.emplace_back("preprocessor_config.json");
  try {
    Progress silent;
    const Snapshot snapshot(GetParam(), silent);
    for (const std::string& file : files) {
      if (!may_download && !snapshot.knows(file)) GTEST_SKIP() << kNotCached;
      snapshot.find(file);
    }
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  const std::vector<float> found = features_of(*builder_for(GetParam(), 224).build(device));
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
