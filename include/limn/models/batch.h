// What a model makes of some examples. Only the model knows what the arrays mean, so the trainer
// and the pipeline just carry them to the device.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "limn/nn/staging_buffer.h"

namespace limn {

/// For a model that reads a prompt: the tokens that each source's output follows.
using Prompts = std::vector<std::vector<int32_t>>;

/// Named arrays on the host. A batch does not change once its model has returned it.
class Batch {
 public:
  /// Adds an array of zeros, and returns it to be filled. `T` is float, int32_t or uint8_t.
  template <class T>
  std::span<T> add(std::string name, const Shape& shape) {
    constexpr DType kType = std::is_same_v<T, float>     ? DType::kFloat32
                            : std::is_same_v<T, int32_t> ? DType::kInt32
                                                         : DType::kUInt8;
    Array& array = arrays_.emplace_back(Array{std::move(name), {nullptr, kType, shape}});
    array.bytes.resize(array.tensor.bytes());
    return {reinterpret_cast<T*>(array.bytes.data()), static_cast<size_t>(shape.elements())};
  }
  void add(std::string name, const std::vector<int32_t>& values);
  /// Refers to a tensor that is already on the device.
  void add(std::string name, const Tensor& on_device);

  /// Numbers that the model reads on the host, such as the rows of each time step.
  std::vector<int64_t> host_values;
  Prompts prompts;  ///< Only decoding reads these, so they are no part of a CUDA graph's key.
  /// For a batch of targets: the weight in the gradient of each row of the model's loss.
  std::vector<float> loss_weights;
  /// How many rows of the loss, from the first, are tokens and not padding.
  int64_t tokens = 0;

 private:
  friend class DeviceBatch;
  struct Array {
    std::string name;
    Tensor tensor;  ///< It has data only if it is on the device.
    std::vector<std::byte> bytes;
  };
  std::vector<Array> arrays_;
};

/// The arrays of one or more batches, on the device.
class DeviceBatch {
 public:
  DeviceBatch() = default;
  /// Uploads a batch at once.
  DeviceBatch(nn::Device& device, const Batch& batch);
  DeviceBatch(const DeviceBatch&) = delete;
  DeviceBatch& operator=(const DeviceBatch&) = delete;

  /// The arrays are ready once `staging` has been sent. The loss's weights are multiplied by
  /// `scale`.
  void stage(nn::StagingBuffer& staging, const Batch& batch, float scale = 1);

  bool has(const std::string& name) const { return arrays_.contains(name); }
  const Temporary& operator[](const std::string& name) const;
  const Tensor& loss_weights() const { return loss_weights_; }
  const std::vector<int64_t>& host_values() const { return host_values_; }
  const Prompts& prompts() const { return prompts_; }

  /// The shapes and host values, which decide the ops that a model runs. A CUDA graph's key has it.
  std::vector<int64_t> signature() const;

 private:
  std::map<std::string, Temporary> arrays_;
  Temporary loss_weights_;
  std::vector<int64_t> host_values_;
  Prompts prompts_;
};

}  // namespace limn
