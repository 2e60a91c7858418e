#include "limn/models/batch.h"

#include <algorithm>
#include <stdexcept>

namespace limn {

void Batch::add(std::string name, const std::vector<int32_t>& values) {
  std::ranges::copy(values, add<int32_t>(std::move(name), {std::ssize(values)}).begin());
}

void Batch::add(std::string name, const Tensor& on_device) {
  arrays_.push_back({std::move(name), on_device});
}

DeviceBatch::DeviceBatch(nn::Device& device, const Batch& batch) {
  nn::StagingBuffer staging(device);
  stage(staging, batch);
  staging.send();
}

void DeviceBatch::stage(nn::StagingBuffer& staging, const Batch& batch, float scale) {
  for (const auto& [name, tensor, bytes] : batch.arrays_) {
    const auto [entry, is_new] = arrays_.emplace(name, Temporary{tensor});
    if (!is_new) throw std::logic_error("a batch has two arrays called " + name);
    if (!tensor) staging.add(entry->second, bytes, tensor.type, tensor.shape);
  }
  host_values_.insert(host_values_.end(), batch.host_values.begin(), batch.host_values.end());
  prompts_.insert(prompts_.end(), batch.prompts.begin(), batch.prompts.end());
  if (batch.loss_weights.empty()) return;
  std::vector<float> weights = batch.loss_weights;
  for (float& weight : weights) weight *= scale;
  staging.add(loss_weights_, weights, DType::kFloat32, {std::ssize(weights)});
}

const Temporary& DeviceBatch::operator[](const std::string& name) const {
  const auto found = arrays_.find(name);
  if (found == arrays_.end()) throw std::logic_error("the batch has no array called " + name);
  return found->second;
}

std::vector<int64_t> DeviceBatch::signature() const {
  std::vector<int64_t> numbers = host_values_;
  for (const auto& [name, tensor] : arrays_) {
    numbers.push_back(reinterpret_cast<intptr_t>(tensor.data));
    numbers.insert(numbers.end(), tensor.shape.begin(), tensor.shape.end());
  }
  return numbers;
}

}  // namespace limn
