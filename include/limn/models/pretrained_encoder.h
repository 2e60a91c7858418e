#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "limn/core/progress.h"
#include "limn/models/encoder.h"
#include "limn/models/preprocessing.h"
#include "limn/weights/snapshot.h"
#include "limn/weights/tensor_file.h"

namespace limn {

/// NeuralTalk2's Caffe weights if they are where it keeps them, and otherwise torchvision's VGG-16.
std::string default_cnn_model();

/// A publisher's weights, in safetensors or Caffe's format, recognised as one of limn's encoders
/// and set up as the files beside them say.
class PretrainedEncoder {
 public:
  explicit PretrainedEncoder(const Snapshot& model);

  const EncoderSpec& spec() const { return spec_; }
  /// Sets the mean and deviation to those that the weights were trained with.
  void set_normalization(Preprocessing& preprocessing) const;
  void load_into(const nn::Scope& scope) const;

 private:
  std::vector<TensorFile> files_;
  std::map<std::string, size_t> file_of_;  ///< For each tensor, its place in `files_`.
  EncoderSpec spec_;
  Preprocessing pixels_;
};

/// Finds or downloads what `cnn_model` names.
std::shared_ptr<const PretrainedEncoder> open_cnn_model(const std::string& name,
                                                        Progress& progress);

}  // namespace limn
