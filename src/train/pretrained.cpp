#include "pretrained.h"

#include <fmt/format.h>

#include "imports.h"
#include "limn/core/error.h"
#include "limn/nn/transfer.h"
#include "limn/weights/safetensors.h"
#include "publisher_config.h"

namespace limn {
namespace {

TensorFile open_tensors(const Path& path, WeightsFormat format) {
  if (format == WeightsFormat::kCaffe) {
    TensorFile file(path);
    import_caffe_vgg(file);
    return file;
  }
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
    pixels_ = kCaffePreprocessing;
  } else {
    apply_publisher_config(model, spec_, pixels_);
  }
}

void PretrainedEncoder::set_normalization(Preprocessing& preprocessing) const {
  preprocessing.mean = pixels_.mean;
  preprocessing.deviation = pixels_.deviation;
}

void PretrainedEncoder::load_into(nn::ParameterGroup& group) const {
  for (nn::Parameter& parameter : group.parameters()) {
    std::string name = parameter.name.substr(group.name().size() + 1);
    if (spec_.source_names.contains(name)) name = spec_.source_names.at(name);
    const TensorFile& file = files_[file_of_.at(name)];
    // A fused ReLU could hide a NaN, and leave the images unseen without a word.
    file.require_finite(name);
    if (group.map(parameter, file.leave(name))) continue;
    nn::store(group.device().backend(), parameter, parameter.master,
              [&](int64_t first, std::span<float> values) { file.read(name, first, values); });
  }
  group.round_weights();
}

std::shared_ptr<const PretrainedEncoder> open_cnn_model(const std::string& name,
                                                        Progress& progress) {
  return std::make_shared<PretrainedEncoder>(Snapshot(name, progress));
}

}  // namespace limn
