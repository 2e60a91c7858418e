// Tiny encoders, laid out as their publishers lay out real ones.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "limn/models/captioner_config.h"
#include "train/reference_model.h"

namespace limn::test {

class PublishedEncoders {
 protected:
  static ModelBuilder builder_for(const std::string& cnn_model, int crop_size = 32) {
    Progress silent;
    return new_model({{"cnn_model", cnn_model},
                      {"crop_size", int64_t{crop_size}},
                      {"decoder", "attention"},
                      {"grid_size", int64_t{2}},
                      {"rnn_size", int64_t{8}},
                      {"input_encoding_size", int64_t{8}},
                      {"frequency_bias", int64_t{0}}},
                     {Vocabulary({"a", "b"}), 4, crop_size}, 123, silent);
  }

  static CaptionerConfig config_for(const std::string& cnn_model) {
    return dynamic_cast<const CaptionerConfig&>(*builder_for(cnn_model).config);
  }

  std::string error_from(const std::string& cnn_model) {
    return error_of([&] { builder_for(cnn_model).build(device); });
  }

  /// Of the picture that scripts/make_architectures.py uses.
  static std::vector<float> features_of(Model& model) {
    return model.extract_features(
        model.collate_sources(pictures(1, model.config().image_size), {}));
  }

  /// Writes a fixture's encoder and its JSON files into `published`, with zeros for the `changes`.
  /// An empty shape leaves a tensor out.
  std::string publish(const std::string& fixture, const TensorShapes& changes = {}) const {
    const SafetensorsReader source(architecture_fixture(fixture));
    TensorShapes shapes = changes;
    for (const auto& [name, shape] : source.shapes()) {
      if (name.starts_with("encoder.")) shapes.emplace(name.substr(name.find('.') + 1), shape);
    }
    std::erase_if(shapes, [](const auto& entry) { return entry.second.rank() == 0; });
    write_weights(shapes, [&](const std::string& name) {
      return changes.contains(name) ? std::vector<float>(shapes.at(name).elements())
                                    : read_all(source, "encoder." + name);
    });
    const std::map<std::string, std::string> configs{
        {"resnet_lstm", R"({"architecture": "resnet12", "pretrained_cfg": {"mean": 0, "std": 1}})"},
        {"bottleneck_attention", R"({"model_type": "resnet"})"},
        {"vit_attention", R"({"model_type": "vit", "num_attention_heads": 2})"},
        {"dinov2_transformer", R"({"model_type": "dinov2", "num_attention_heads": 2})"}};
    write("config.json", configs.at(fixture));
    write("preprocessor_config.json", R"({"image_mean": 0, "image_std": 1})");
    return published;
  }

  /// Writes only the weights, which are zeros.
  std::string publish_vgg() const {
    const TensorShapes shapes = random_encoder("vgg16", 0.01, 32).tensors;
    write_weights(shapes, [&](const std::string& name) {
      return std::vector<float>(shapes.at(name).elements());
    });
    return published;
  }

  Path write(const std::string& file, const std::string& text) const {
    return work.write(published / file, text);
  }

  TempFolder work;
  Path published = work / "published";
  nn::Device device{open_cpu_backend(), DType::kFloat32};

 private:
  template <class Values>
  void write_weights(const TensorShapes& shapes, const Values& values_of) const {
    std::filesystem::remove_all(published);
    make_folder(published);
    SafetensorsWriter writer(published / "model.safetensors", shapes, {});
    for (const auto& entry : shapes) writer.append(values_of(entry.first));
    writer.commit({});
  }
};

}  // namespace limn::test
