#include "limn/nn/parameters.h"

#include <stdexcept>

#include "limn/nn/transfer.h"

namespace limn::nn {
namespace {

/// In elements. Keeps every parameter on a 256-byte boundary in bf16 too, as cuBLAS likes best.
constexpr int64_t kParameterAlignment = 128;

}  // namespace

bool Parameter::add_to_gradient() {
  // Its gradient may already be on its way to the other ranks.
  if (writers == 0) throw std::logic_error(name + " is written by a step that did not declare it");
  return std::exchange(has_gradient, true);
}

Tensor Parameter::within(const Tensor& flat) const {
  return flat.slice(offset, device_shape.elements()).reshape(device_shape);
}

ParameterGroup::~ParameterGroup() {
  for (Parameter& parameter : parameters_) unmap(parameter);
}

Parameter& ParameterGroup::add(ParameterSpec spec) {
  spec.name = name_ + "." + spec.name;
  return parameters_.emplace_back(Parameter{std::move(spec)});
}

void ParameterGroup::allocate() {
  int64_t size = 0;
  for (const bool learnt : {true, false}) {
    for (Parameter& parameter : parameters_) {
      if (parameter.learnt != learnt) continue;
      parameter.offset = size;
      size += round_up(parameter.device_shape.elements(), kParameterAlignment);
    }
    if (learnt) learnt_size_ = size;
  }
  weights_ = zeros(size);
  device_.backend().declare_weights(weights_.tensor());
  if (device_.precision() != DType::kFloat32) {
    rounded_ = Buffer(device_.backend(), device_.precision(), {size});
    round_weights();
  }
  for (Parameter& parameter : parameters_) {
    parameter.master = parameter.within(weights_.tensor());
    parameter.value = rounded_.tensor() ? parameter.within(rounded_.tensor()) : parameter.master;
  }
}

Tensor ParameterGroup::rounded_weights() const {
  return rounded_.tensor() ? rounded_.tensor().slice(0, learnt_size_) : Tensor();
}

void ParameterGroup::round_weights() {
  if (rounded_.tensor()) device_.run(ops::Copy{.in = weights_.tensor(), .out = rounded_.tensor()});
}

bool ParameterGroup::map(Parameter& parameter, std::unique_ptr<StoredFloats> source) {
  if (source == nullptr || device_.info().is_gpu || !frozen()) return false;
  unmap(parameter);
  parameter.master = parameter.value = {};
  parameter.source = std::move(source);
  return true;
}

void ParameterGroup::materialize() {
  for (Parameter& parameter : parameters_) {
    if (parameter.mapped()) parameter.source->require_unchanged();
    if (parameter.master) continue;
    const float* mapped = parameter.laid_out_as_in_file() ? parameter.source->map() : nullptr;
    if (mapped == nullptr) {
      copy_from_source(parameter);
      continue;
    }
    // Its place in the flat buffer stays untouched, and so takes no memory.
    parameter.master =
        parameter.value = {const_cast<float*>(mapped), DType::kFloat32, parameter.device_shape};
    device_.backend().declare_weights(parameter.master);
    parameter.source->require_unchanged();
  }
}

void ParameterGroup::evict() {
  for (Parameter& parameter : parameters_) {
    if (!parameter.source) continue;
    unmap(parameter);
    device_.backend().zero(parameter.within(weights_.tensor()));
    parameter.master = parameter.value = {};
  }
}

void ParameterGroup::unmap(Parameter& parameter) const {
  if (!parameter.mapped()) return;
  device_.backend().forget_weights(parameter.master);
  parameter.source->unmap();
  parameter.master = parameter.value = {};
}

void ParameterGroup::copy_from_source(Parameter& parameter) const {
  parameter.master = parameter.value = parameter.within(weights_.tensor());
  store(device_.backend(), parameter, parameter.master,
        [&](int64_t first, std::span<float> values) { parameter.source->read(first, values); });
  parameter.source->require_unchanged();
}

void ParameterGroup::unfreeze() {
  if (!frozen()) return;
  for (Parameter& parameter : parameters_) {
    unmap(parameter);
    if (!parameter.master) copy_from_source(parameter);
    parameter.source.reset();
  }
  gradients_ = zeros();
  for (Parameter& parameter : parameters_) {
    if (parameter.learnt) parameter.gradient = parameter.within(gradients());
  }
}

void ParameterGroup::keep_gradients(bool keep) {
  for (Parameter& parameter : parameters_) parameter.has_gradient = keep;
}

int64_t ParameterGroup::parameter_count() const {
  int64_t count = 0;
  for (const Parameter& parameter : parameters_) count += parameter.file_shape.elements();
  return count;
}

Buffer ParameterGroup::zeros(int64_t size) const {
  Buffer buffer(device_.backend(), DType::kFloat32, {size});
  device_.backend().zero(buffer.tensor());
  return buffer;
}

}  // namespace limn::nn
