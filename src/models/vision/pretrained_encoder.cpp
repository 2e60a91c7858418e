#include "limn/models/pretrained_encoder.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/weights/caffe.h"
#include "limn/weights/safetensors.h"
#include "publisher_config.h"

namespace limn {
namespace {

constexpr const char* kNeuralTalkWeights = "model/VGG_ILSVRC_16_layers.caffemodel";
constexpr const char* kHubWeights = "timm/vgg16.tv_in1k";

TensorFile open_tensors(const Path& path, WeightsFormat format) {
  if (format == WeightsFormat::kCaffe) return import_caffe_vgg(path);
  if (format == WeightsFormat::kTorch7) {
    throw Error(fmt::format("{} is a Torch7 file; NeuralTalk2's checkpoints go to ``start_from``",
                            path.string()));
  }
  const SafetensorsReader file(path);
  if (file.metadata().contains("limn")) {
    throw Error(fmt::format("{} is a whole limn model; give it to ``start_from``", path.string()));
  }
  return file.tensors();
}

}  // namespace

std::string default_cnn_model() {
  return std::filesystem::exists(kNeuralTalkWeights) ? kNeuralTalkWeights : kHubWeights;
}

PretrainedEncoder::PretrainedEncoder(const Snapshot& model) {
  TensorShapes shapes;
  bool caffe = false;
  for (const Path& path : model.weights()) {
    const WeightsFormat format = weights_format(path);
    caffe = format == WeightsFormat::kCaffe;
    for (const auto& [name, shape] : files_.emplace_back(open_tensors(path, format)).shapes()) {
      shapes[name] = shape;
      if (file_of_.emplace(name, files_.size() - 1).second) continue;
      throw Error(fmt::format("{} is in both {} and {}, so they are not shards of one model", name,
                              files_[file_of_.at(name)].path().string(), path.string()));
    }
  }
  try {
    spec_ = recognize_encoder(shapes);
  } catch (const Error& error) {
    throw Error(fmt::format(
        "``cnn_model`` takes an encoder's weights, such as {}, but {} cannot be used: {}",
        kHubWeights, model.name(), error.what()));
  }
  if (caffe) {
    pixels_ = {.mean = kCaffeMean, .deviation = kCaffeDeviation};
  } else {
    apply_publisher_config(model, spec_, pixels_);
  }
}

void PretrainedEncoder::set_normalization(Preprocessing& preprocessing) const {
  preprocessing.mean = pixels_.mean;
  preprocessing.deviation = pixels_.deviation;
}

void PretrainedEncoder::load_into(const nn::Scope& scope) const {
  for (nn::Parameter* parameter : scope.parameters()) {
    std::string name = parameter->name.substr(scope.prefix().size());
    if (spec_.source_names.contains(name)) name = spec_.source_names.at(name);
    const TensorFile& file = files_[file_of_.at(name)];
    // A fused ReLU could turn a NaN into 0, and the model would then silently ignore its images.
    file.require_finite(name);
    parameter->load(std::bind_front(&TensorFile::read, &file, name), file.leave(name));
  }
}

std::shared_ptr<const PretrainedEncoder> open_cnn_model(const std::string& name,
                                                        Progress& progress) {
  return std::make_shared<PretrainedEncoder>(Snapshot(name, progress));
}

}  // namespace limn
