// config.json and preprocessor_config.json are honoured, or the encoder is refused.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "limn/train/run_checkpoint.h"
#include "train/pretrained_fixture.h"
#include "weights/hub_fixture.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;
using Channels = std::array<double, 3>;
using nlohmann::json;

const std::string kTimmVgg =
    R"({"architecture": "vgg16", "pretrained_cfg": {"mean": 1, "std": 1}})";

class PublisherConfig : public HubTest, protected PublishedEncoders {
 protected:
  static Preprocessing pixels_of(const std::string& cnn_model) {
    return config_for(cnn_model).preprocessing;
  }

  void amend(const std::string& file, const std::string& patch) const {
    json root = json::parse(read_file(published / file));
    root.merge_patch(json::parse(patch));
    write(file, root.dump());
  }

  /// Each patch, made alone, is refused with a message that names the file and the key.
  void expect_refused(const std::string& fixture, const std::string& file,
                      const std::map<std::string, std::string>& key_of_patch) {
    for (const auto& [patch, key] : key_of_patch) {
      const std::string cnn_model = publish(fixture);
      amend(file, patch);
      EXPECT_THAT(error_from(cnn_model),
                  HasSubstr(fmt::format("{} cannot be used: its {} is ", file, key)))
          << patch;
    }
  }

  void upload(const Path& from) {
    commits[kCommit].clear();
    for (const auto& entry : fs::directory_iterator(from))
      commits[kCommit][entry.path().filename()] = read_file(entry.path());
  }

  /// A cache that has the weights, and no word on any other file.
  void cache_only_the_weights(const Path& cached) const {
    folder.write(cached / "snapshots" / kCommit / kWeightsFile,
                 read_file(published / kWeightsFile));
    folder.write(cached / "refs/main", kCommit);
  }

  const Reply busy{.status = 503, .headers = {{"Retry-After", "0"}}};
};

TEST_F(PublisherConfig, GivesTransformersFeaturesFromAFolderTheHubAndACheckpoint) {
  for (const auto& [name, size] : std::map<std::string, int>{
           {"resnet_sharded", 130}, {"vit_scalar_mean", 16}, {"dinov2_unnormalized", 16}}) {
    const Path saved = architecture_fixture(name).replace_extension();
    const auto local = builder_for(saved, size).build(device);
    const std::vector<float> found = features_of(*local);
    const SafetensorsReader expected(saved / "expected.safetensors");
    EXPECT_LT(relative_error(found, read_all(expected, "features")), 1e-5) << name;

    save_model(work / "checkpoint.safetensors", *local);
    EXPECT_EQ(
        features_of(*saved_model(std::make_shared<Checkpoint>(work / "checkpoint.safetensors"))
                         .build(device)),
        found);

    upload(saved);
    on_hub = failing("config.json", busy, 1);
    EXPECT_EQ(features_of(*builder_for("maker/" + name, size).build(device)), found);
  }
}

TEST_F(PublisherConfig, ACheckpointWithASettingThatLimnLacksIsRefused) {
  const auto config =
      std::make_shared<CaptionerConfig>(config_for(publish("bottleneck_attention")));
  EXPECT_TRUE(config->encoder.config.empty());
  config->encoder.config["dilation"] = 2;
  save_model(work / "later.safetensors", *ModelBuilder{config}.build_blank(device));
  EXPECT_THAT(error_of([&] { read_config(Checkpoint(work / "later.safetensors")); }),
              HasSubstr("dilation, which this limn lacks"));
}

TEST_F(PublisherConfig, TimmsMeanIsReadInBothOfItsLayouts) {
  const std::string resnet = publish("resnet_lstm");
  amend("config.json", R"({"pretrained_cfg": {"mean": [0, 1, 0.5], "std": [1, 1, 2]},
                           "model_args": {"num_classes": 5, "in_chans": 3, "global_pool": "avg"}})");
  EXPECT_EQ(pixels_of(resnet).mean, (Channels{0, 255, 127.5}));
  EXPECT_EQ(pixels_of(resnet).deviation, (Channels{255, 255, 510}));
  write("config.json", R"({"architecture": "resnet12", "mean": [0.5], "std": [2]})");
  EXPECT_EQ(pixels_of(resnet).mean, (Channels{127.5, 127.5, 127.5}));
}

TEST_F(PublisherConfig, AVggNeedsNoFileButHonoursOne) {
  const std::string vgg = publish_vgg();
  EXPECT_EQ(pixels_of(vgg).mean, Preprocessing().mean);
  write("config.json", kTimmVgg);
  EXPECT_EQ(pixels_of(vgg).mean, (Channels{255, 255, 255}));
  amend("config.json", R"({"model_args": {"act_layer": "gelu"}})");
  EXPECT_THAT(error_from(vgg), HasSubstr("model_args.act_layer"));
  fs::rename(published / kWeightsFile, published / "vgg.safetensors");
  EXPECT_EQ(pixels_of(published / "vgg.safetensors").mean, Preprocessing().mean);
}

TEST_F(PublisherConfig, WhatLimnWouldNotComputeIsRefusedByItsKey) {
  expect_refused("resnet_lstm", "config.json",
                 {{R"({"architecture": "resnetaa12"})", "architecture"},
                  {R"({"architecture": null})", "architecture"},
                  {R"({"global_pool": "max"})", "global_pool"},
                  {R"({"model_args": {"output_stride": 16}})", "model_args.output_stride"},
                  {R"({"model_args": {"aa_layer": "avg"}})", "model_args.aa_layer"},
                  {R"({"model_args": 1})", "model_args"},
                  {R"({"pretrained_cfg": {"mean": null}})", "pretrained_cfg.mean"}});
  expect_refused("bottleneck_attention", "config.json",
                 {{R"({"hidden_act": "silu"})", "hidden_act"},
                  {R"({"depths": [1, 1, 1, 1]})", "depths"},
                  {R"({"layer_type": "basic"})", "layer_type"},
                  {R"({"model_type": "vit", "hidden_act": "gelu"})", "model_type"},
                  {R"({"downsample_in_bottleneck": "yes"})", "downsample_in_bottleneck"}});
  expect_refused("vit_attention", "config.json",
                 {{R"({"hidden_act": "quick_gelu"})", "hidden_act"},
                  {R"({"model_type": "vit_mae"})", "model_type"},
                  {R"({"num_hidden_layers": 1})", "num_hidden_layers"},
                  {R"({"qkv_bias": false})", "qkv_bias"},
                  {R"({"image_size": [4, 36]})", "image_size"},
                  {R"({"auto_map": {"AutoModel": "own.Model"}})", "auto_map"}});
  expect_refused(
      "dinov2_transformer", "preprocessor_config.json",
      {{R"({"image_processor_type": "MobileViTImageProcessor"})", "image_processor_type"},
       {R"({"feature_extractor_type": 1})", "feature_extractor_type"},
       {R"({"rescale_factor": 0})", "rescale_factor"},
       {R"({"image_mean": null})", "image_mean"},
       {R"({"image_mean": [0, 0, 0, 0]})", "image_mean"},
       {R"({"image_mean": 1e300})", "image_mean"},
       {R"({"image_std": [1, 0, 1]})", "image_std"},
       {R"({"do_pad": true})", "do_pad"}});
}

TEST_F(PublisherConfig, ABadFileIsNamed) {
  const std::string dino = publish("dinov2_transformer");
  amend("config.json", R"({"layer_norm_eps": -1})");
  EXPECT_THAT(error_from(dino), HasSubstr("layer_norm_eps is -1"));
  amend("config.json", R"({"num_attention_heads": 3})");
  EXPECT_THAT(error_from(dino), HasSubstr("num_attention_heads is 3"));
  for (const char* text : {"{", "[1]"}) {
    write("config.json", text);
    EXPECT_THAT(error_from(dino), HasSubstr("config.json cannot be used"));
  }
}

TEST_F(PublisherConfig, WeightsThatDoNotSettleTheModelAreRefusedWithWhatToBring) {
  for (const char* fixture : {"bottleneck_attention", "vit_attention", "dinov2_transformer"}) {
    for (const std::string file : {"config.json", "preprocessor_config.json"}) {
      const std::string cnn_model = publish(fixture);
      fs::remove(published / file);
      EXPECT_THAT(error_from(cnn_model),
                  AllOf(HasSubstr("has no " + file),
                        HasSubstr("config.json and preprocessor_config.json in one folder")));
    }
  }
}

TEST_F(PublisherConfig, TheFileThatIsOfferedForTorchvisionsResNetWorks) {
  const std::string resnet = publish("resnet_lstm");
  fs::remove(published / "config.json");
  const std::string message = error_from(resnet);
  write("config.json", message.substr(message.rfind('\n')));
  EXPECT_THAT(pixels_of(resnet).deviation,
              ::testing::Pointwise(::testing::DoubleEq(), Preprocessing().deviation));
}

TEST_F(PublisherConfig, AFileThatCannotBeFetchedIsNotTakenToBeAbsent) {
  publish_vgg();
  write("config.json", kTimmVgg);
  upload(published);
  on_hub = failing("config.json", busy);
  for (const std::string& name : {kName, std::string("timm/vgg16.tv_in1k")}) {
    for (int run = 0; run < 2; ++run)
      EXPECT_THAT(error_from(name), HasSubstr("config.json: the server answered HTTP 503"));
  }

  cache_only_the_weights(model);
  set("HF_HUB_OFFLINE", "1");
  EXPECT_THAT(error_from(kName), AllOf(HasSubstr("config.json"), HasSubstr("HF_HUB_OFFLINE")));
  set("HF_HUB_OFFLINE", "0");
  on_hub = failing("config.json", busy, 1);
  EXPECT_EQ(pixels_of(kName).mean, (Channels{255, 255, 255}));
}

TEST_F(PublisherConfig, TheDefaultVggsCachedWeightsNeedNoNetwork) {
  publish_vgg();
  cache_only_the_weights(folder / "hub/models--timm--vgg16.tv_in1k");
  EXPECT_EQ(pixels_of("timm/vgg16.tv_in1k").mean, Preprocessing().mean);
  EXPECT_TRUE(hub.requests().empty());
}

}  // namespace
}  // namespace limn::test
