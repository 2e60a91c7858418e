#include "limn/weights/merged_weights.h"

#include "limn/core/parallel.h"
#include "limn/weights/peft.h"

namespace limn {
namespace {

std::vector<float> read_whole(const TensorFile& file, const std::string& name) {
  std::vector<float> values(file.shapes().at(name).elements());
  file.read(name, 0, values);
  return values;
}

}  // namespace

MergedWeights::MergedWeights(const BaseModel& base, const TensorFile& trained,
                             std::map<std::string, std::string> own_names, double lora_scale)
    : base_(base),
      trained_(trained),
      own_names_(std::move(own_names)),
      lora_scale_(static_cast<float>(lora_scale)) {
  for (const std::string& name : base.tensor_names())
    shapes_[name] = base.file_of(name)->shapes().at(name);
  for (const auto& [name, own] : own_names_) {
    if (!is_lora_matrix(name)) shapes_[name] = trained.shapes().at(own);
  }
}

std::vector<float> MergedWeights::read_trained(const std::string& name) const {
  return read_whole(trained_, own_names_.at(name));
}

std::vector<float> MergedWeights::read(const std::string& name) const {
  std::vector<float> weights =
      own_names_.contains(name) ? read_trained(name) : read_whole(*base_.file_of(name), name);
  const std::string layer = name.substr(0, name.rfind('.'));
  if (!name.ends_with(".weight") || !own_names_.contains(layer + kLoraA)) return weights;

  // W + scale B A, where A is [rank, inputs] and B is [outputs, rank].
  const std::vector<float> a = read_trained(layer + kLoraA);
  const std::vector<float> b = read_trained(layer + kLoraB);
  const int64_t inputs = shapes_.at(name)[1];
  const int64_t rank = std::ssize(a) / inputs;
  parallel_for(shapes_.at(name)[0], 0, [&](int64_t output) {
    for (int64_t k = 0; k < rank; ++k) {
      const float share = lora_scale_ * b[output * rank + k];
      for (int64_t i = 0; i < inputs; ++i)
        weights[output * inputs + i] += share * a[k * inputs + i];
    }
  });
  return weights;
}

}  // namespace limn
