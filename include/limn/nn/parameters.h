#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "limn/core/stored_floats.h"
#include "limn/nn/device.h"

namespace limn::nn {

struct Initializer {
  enum class Kind : uint8_t { kZero, kUniform, kNormal };
  Kind kind = Kind::kZero;
  float scale = 0;  ///< The bound or the deviation.
  /// If set, is added to each drawn element, given its index.
  std::function<float(int64_t)> shift;
};

inline Initializer constant(float value) {
  return {.shift = [value](int64_t) { return value; }};
}

/// Files hold a parameter as PyTorch does, [rows, channels, positions]. The device holds it as
/// [rows, positions, channels], to match NHWC activations, perhaps with more rows or channels. That
/// padding starts at zero, gets no gradient, and so stays zero.
struct ParameterSpec {
  std::string name;
  Shape file_shape;
  Initializer initializer;
  Shape device_shape = file_shape;
  int64_t positions = 1;
  bool learnt = true;  ///< False for a statistic, which no optimiser touches.

  bool laid_out_as_in_file() const { return positions == 1 && device_shape == file_shape; }
};

struct Parameter : ParameterSpec {
  int64_t offset = 0;  ///< Within its group.
  Tensor master;       ///< fp32
  Tensor value;        ///< In the device's precision; `master` itself if that is fp32.
  Tensor gradient;     ///< fp32; absent while the group is frozen, and unless it is learnt.
  bool has_gradient = false;
  int writers = 0;  ///< The steps on the tape that have yet to write the gradient.
  /// Where a borrowed parameter's values lie. `master` is then a copy, a read-only view, or absent.
  std::unique_ptr<StoredFloats> source;

  bool mapped() const { return source && source->mapped(); }
  /// For the op that is about to write the gradient: whether it must add to an earlier one.
  bool add_to_gradient();
  /// This parameter's part of a tensor that spans its group, such as an optimiser's state.
  Tensor within(const Tensor& flat) const;
};

/// Parameters that are frozen and updated together, in one flat buffer.
class ParameterGroup {
 public:
  ParameterGroup(Device& device, std::string name) : device_(device), name_(std::move(name)) {}
  ParameterGroup(const ParameterGroup&) = delete;
  ParameterGroup& operator=(const ParameterGroup&) = delete;
  ~ParameterGroup();

  /// The name gains the group's as a prefix. The reference stays valid.
  Parameter& add(ParameterSpec spec);
  /// Call once, after the last `add`. All weights start at zero.
  void allocate();
  /// Call after writing to the master weights, other than through an optimiser.
  void round_weights();

  /// On a CPU, leaves a frozen parameter in its file. It can be fetched, but not used before
  /// `materialize`. False if it must be stored the ordinary way.
  bool map(Parameter& parameter, std::unique_ptr<StoredFloats> source);
  /// Maps the borrowed parameters, or copies those whose layout or alignment in the file will not
  /// do. Throws if a mapped one has been overwritten since.
  void materialize();
  /// Frees their memory until the next `materialize`.
  void evict();

  void unfreeze();
  bool frozen() const { return !gradients_.tensor(); }
  /// Whether the next gradient written to each parameter adds to the last, or overwrites it.
  void keep_gradients(bool keep);

  Device& device() const { return device_; }
  const std::string& name() const { return name_; }
  const std::deque<Parameter>& parameters() const { return parameters_; }
  std::deque<Parameter>& parameters() { return parameters_; }
  /// Without padding.
  int64_t parameter_count() const;

  /// These span the parameters that are learnt, which come first in the buffer.
  Tensor weights() const { return weights_.tensor().slice(0, learnt_size_); }
  const Tensor& gradients() const { return gradients_.tensor(); }
  /// Absent in fp32.
  Tensor rounded_weights() const;
  /// Zeroed fp32.
  Buffer zeros() const { return zeros(learnt_size_); }

 private:
  Buffer zeros(int64_t size) const;
  void unmap(Parameter& parameter) const;
  void copy_from_source(Parameter& parameter) const;

  Device& device_;
  std::string name_;
  std::deque<Parameter> parameters_;
  int64_t learnt_size_ = 0;
  Buffer weights_;
  Buffer rounded_;
  Buffer gradients_;
};

}  // namespace limn::nn
