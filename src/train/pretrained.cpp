#include "pretrained.h"

#include <fmt/core.h>

#include "imports.h"
#include "limn/core/error.h"
#include "limn/formats/safetensors.h"
#include "limn/nn/transfer.h"

namespace limn {
namespace {

TensorFile open_tensors(const Path& path, WeightsFormat format) {
  if (format == WeightsFormat::kCaffe) {
    TensorFile file(path);
    import_caffe_vgg(file);
    return file;
  }
  if (format == WeightsFormat::kTorch7) {
    throw Error(fmt::format("{} is a Torch7 file; NeuralTalk2's checkpoints go to --start_from",
                            path.string()));
  }
  const SafetensorsReader file(path);
  if (file.metadata().contains("limn")) {
    throw Error(fmt::format("{} is a whole limn model; give it to --start_from", path.string()));
  }
  return file.tensors();
}

}  // namespace

PretrainedEncoder::PretrainedEncoder(const Path& path)
    : format_(weights_format(path)), file_(open_tensors(path, format_)) {
  try {
    spec_ = recognize_encoder(file_.shapes());
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot be used: {}", path.string(), error.what()));
  }
}

void PretrainedEncoder::set_normalization(Preprocessing& preprocessing) const {
  if (format_ != WeightsFormat::kCaffe) return;
  preprocessing.mean = kCaffePreprocessing.mean;
  preprocessing.deviation = kCaffePreprocessing.deviation;
}

void PretrainedEncoder::load_into(nn::ParameterGroup& group) const {
  for (nn::Parameter& parameter : group.parameters()) {
    const std::string& name = spec_.source_names.at(parameter.name.substr(group.name().size() + 1));
    // A fused ReLU could hide a NaN, and leave the images unseen without a word.
    file_.require_finite(name);
    if (group.borrow(parameter, file_.leave(name))) continue;
    nn::store(group.device().backend(), parameter, parameter.master,
              [&](int64_t first, std::span<float> values) { file_.read(name, first, values); });
  }
  group.round_weights();
}

}  // namespace limn
