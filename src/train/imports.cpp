#include "imports.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/models/vgg.h"
#include "limn/weights/caffe.h"
#include "limn/weights/neuraltalk.h"

namespace limn {
namespace {

/// Older files give a bias as (1, 1, 1, out), and an fc layer's weight as (1, 1, out, in).
StoredLayer without_padding(StoredArray weight, StoredArray bias) {
  const int64_t outputs = bias.shape.elements();
  bias.shape = {outputs};
  if (weight.shape[0] == 1 && weight.shape.rank() == 4 && weight.shape[1] == 1) {
    weight.shape = {weight.shape[2], weight.shape[3]};
  }
  return {weight, bias};
}

EncoderSpec add_encoder(TensorFile& file, std::span<const StoredLayer> layers) {
  const std::vector<std::string> prefixes = vgg_layer_prefixes(layers.size());
  if (prefixes.empty()) throw Error("its CNN is not VGG-16 or VGG-19 through fc7");
  TensorShapes shapes;
  for (size_t i = 0; i < layers.size(); ++i) {
    file.add("encoder." + prefixes[i], layers[i]);
    shapes[prefixes[i] + "weight"] = layers[i].weight.shape;
    shapes[prefixes[i] + "bias"] = layers[i].bias.shape;
  }
  return recognize_encoder(shapes);
}

void add_shaped(TensorFile& file, const std::string& name, const StoredArray& array,
                const Shape& shape) {
  if (array.shape != shape) {
    throw Error(fmt::format("its {} is {}, where its other sizes call for {}", name,
                            to_string(array.shape), to_string(shape)));
  }
  file.add(name, array);
}

DecoderSpec add_decoder(TensorFile& file, const NeuralTalkModel& model, int64_t features) {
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
  return {.input_encoding_size = encoding, .rnn_size = units, .classes = classes};
}

/// Those of its options that limn has too.
SettingValues settings_of(const NeuralTalkModel& model) {
  SettingValues values = values_of(TrainSettings());
  for (const auto& [name, option] : model.options) {
    const SettingValue value = std::visit([](const auto& v) { return SettingValue(v); }, option);
    if (is_valid_setting(name, value)) values[name] = value;
  }
  return values_of(settings_from(values));
}

CheckpointHeader import_model(TensorFile& file, const NeuralTalkModel& model) {
  if (model.max_length < 1 || model.max_length > kMaxCaptionLength) {
    throw Error(fmt::format("its seq_length is not from 1 to {}", kMaxCaptionLength));
  }
  if (model.cnn.empty()) throw Error("its CNN has no weights");
  Architecture architecture{
      .preprocessing = kCaffePreprocessing,
      .encoder = add_encoder(file, std::span(model.cnn).first(model.cnn.size() - 1))};
  // The file records neither size. NeuralTalk2 always cropped 224 from 256.
  Preprocessing& pixels = architecture.preprocessing;
  pixels.crop_size = vgg_crop_size(architecture.encoder);
  pixels.image_size = pixels.crop_size * 256 / 224;
  if (pixels.image_size > kMaxImageSize) throw Error("its fc6 is too wide for any image");
  architecture.decoder = add_decoder(file, model, model.cnn.rbegin()[1].bias.shape[0]);
  return {.architecture = architecture,
          .vocabulary = Vocabulary(model.words),
          .max_length = static_cast<int>(model.max_length),
          .settings = settings_of(model),
          .iteration = model.iteration};
}

}  // namespace

void import_caffe_vgg(TensorFile& file) {
  const std::vector<CaffeLayer> layers = read_caffe_layers(file.file());
  // The file may have fc8, the classifier, or not.
  std::vector<std::string> prefixes = vgg_layer_prefixes(layers.size());
  if (prefixes.empty()) prefixes = vgg_layer_prefixes(layers.size() - 1);
  if (prefixes.empty()) {
    throw Error(fmt::format("{} is a Caffe model with {} layers of weights, not VGG-16 or VGG-19",
                            file.path().string(), layers.size()));
  }
  for (size_t i = 0; i < prefixes.size(); ++i) {
    const std::vector<StoredArray>& blobs = layers[i].blobs;
    if (blobs.size() != 2) {
      throw Error(fmt::format("{} is not a VGG: its layer {} is not a weight and a bias",
                              file.path().string(), layers[i].name));
    }
    file.add(prefixes[i], without_padding(blobs[0], blobs[1]));
  }
  // Caffe's images are BGR.
  const std::string first = prefixes.front() + "weight";
  const Shape& filter = file.shapes().at(first);
  if (filter == Shape{filter[0], 3, 3, 3}) file.reorder(first, 9, {2, 1, 0});
}

CheckpointHeader import_neuraltalk(TensorFile& file) {
  const NeuralTalkModel model = read_neuraltalk_model(file.file());
  CheckpointHeader header;
  try {
    header = import_model(file, model);
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot be used: {}", file.path().string(), error.what()));
  }
  // There is no checksum to go by.
  for (const auto& tensor : file.shapes()) file.require_finite(tensor.first);
  return header;
}

}  // namespace limn
