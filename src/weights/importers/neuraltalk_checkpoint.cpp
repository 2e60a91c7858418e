#include "neuraltalk_checkpoint.h"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/weights/caffe.h"
#include "limn/weights/neuraltalk.h"
#include "limn/weights/vgg_names.h"

namespace limn {
namespace {

using nlohmann::json;

/// Returns the encoder's name.
std::string add_encoder(TensorFile& file, std::span<const StoredLayer> layers) {
  const std::vector<std::string> prefixes = vgg_layer_prefixes(layers.size());
  if (prefixes.empty()) throw Error("its CNN is not VGG-16 or VGG-19 through fc7");
  for (size_t i = 0; i < layers.size(); ++i) file.add("encoder." + prefixes[i], layers[i]);
  // A VGG's name also counts fc8, the classifier.
  return fmt::format("vgg{}", layers.size() + 1);
}

void add_shaped(TensorFile& file, const std::string& name, const StoredArray& array,
                const Shape& shape) {
  if (array.shape != shape) {
    throw Error(fmt::format("its {} is {}, where its other sizes call for {}", name,
                            to_string(array.shape), to_string(shape)));
  }
  file.add(name, array);
}

/// Returns the decoder's sizes.
json add_decoder(TensorFile& file, const NeuralTalkModel& model, int64_t features) {
  const int64_t classes = std::ssize(model.words) + 1;
  const int64_t encoding = model.cnn.back().bias.shape[0];
  const int64_t units = model.hidden_to_gates.weight.shape[1];
  const auto add_linear = [&](const std::string& prefix, const std::string& suffix,
                              const StoredLayer& layer, const Shape& shape) {
    add_shaped(file, prefix + "weight" + suffix, layer.weight, shape);
    add_shaped(file, prefix + "bias" + suffix, layer.bias, {shape[0]});
  };
  add_linear("projection.", "", model.cnn.back(), {encoding, features});
  add_shaped(file, "decoder.embedding.weight", model.embedding, {classes, encoding});
  add_linear("decoder.lstm.", "_ih_l0", model.input_to_gates, {4 * units, encoding});
  add_linear("decoder.lstm.", "_hh_l0", model.hidden_to_gates, {4 * units, units});
  add_linear("decoder.output.", "", model.output, {classes, units});
  for (const auto& [name, shape] : file.shapes()) {
    // PyTorch has the candidate before the output gate.
    if (name.starts_with("decoder.lstm.")) file.reorder(name, shape.elements() / 4, {0, 1, 3, 2});
  }
  return {{"decoder", "lstm"},
          {"input_encoding_size", encoding},
          {"rnn_size", units},
          {"num_layers", 1}};
}

json settings_of(const NeuralTalkModel& model) {
  json settings = json::object();
  for (const auto& [name, option] : model.options) {
    // Lua has one type of number, where limn tells counts from rates.
    const double* number = std::get_if<double>(&option);
    if (number == nullptr) {
      settings[name] = std::get<std::string>(option);
    } else if (std::abs(*number) < 0x1p53 && *number == std::floor(*number)) {
      settings[name] = static_cast<int64_t>(*number);
    } else if (std::isfinite(*number)) {
      settings[name] = *number;
    }
  }
  return settings;
}

json import_model(TensorFile& file, const NeuralTalkModel& model) {
  if (model.max_length < 1 || model.max_length > kMaxCaptionLength) {
    throw Error(fmt::format("its seq_length is not from 1 to {}", kMaxCaptionLength));
  }
  if (model.cnn.empty()) throw Error("its CNN has no weights");
  const std::string encoder = add_encoder(file, std::span(model.cnn).first(model.cnn.size() - 1));

  // The last layer is the projection. Before it come fc7, fc6 and the last convolution.
  const auto from_end = model.cnn.rbegin();
  // The file records neither size. NeuralTalk2 always cropped 224 from 256.
  const int64_t crop_size = vgg_crop_size(from_end[3].bias.shape[0], from_end[2].weight.shape[1]);
  const int64_t image_size = crop_size * 256 / 224;
  if (image_size > kMaxImageSize) throw Error("its fc6 is too wide for any image");

  json architecture = add_decoder(file, model, from_end[1].bias.shape[0]);
  architecture["encoder"] = encoder;
  return {{"vocab", model.words},
          {"max_length", model.max_length},
          {"preprocessing",
           {{"image_size", image_size},
            {"crop_size", crop_size},
            {"mean", kCaffeMean},
            {"std", kCaffeDeviation}}},
          {"architecture", architecture},
          {"settings", settings_of(model)},
          {"iter", model.iteration}};
}

}  // namespace

json import_neuraltalk(TensorFile& file) {
  const NeuralTalkModel model = read_neuraltalk_model(file.file());
  json metadata;
  try {
    metadata = import_model(file, model);
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot be used: {}", file.path().string(), error.what()));
  }
  // The format has no checksum, so this is the only check of its values.
  for (const auto& tensor : file.shapes()) file.require_finite(tensor.first);
  return metadata;
}

}  // namespace limn
