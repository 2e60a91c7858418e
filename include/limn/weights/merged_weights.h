#pragma once

#include <map>
#include <string>
#include <vector>

#include "limn/weights/base_model.h"

namespace limn {

/// A fine-tuned model as one set of tensors under its publisher's names: the base's, replaced by
/// any that were trained, and with each LoRA adapter added to its layer.
class MergedWeights {
 public:
  /// `own_names` maps the published name of each tensor that was trained to its name in `trained`.
  /// An adapter's output is multiplied by `lora_scale`. Both sources must outlive this object.
  MergedWeights(const BaseModel& base, const TensorFile& trained,
                std::map<std::string, std::string> own_names, double lora_scale);

  const TensorShapes& shapes() const { return shapes_; }
  std::vector<float> read(const std::string& name) const;

 private:
  std::vector<float> read_trained(const std::string& name) const;

  const BaseModel& base_;
  const TensorFile& trained_;
  std::map<std::string, std::string> own_names_;
  float lora_scale_;
  TensorShapes shapes_;
};

}  // namespace limn
