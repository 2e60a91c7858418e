#include "limn/nn/parameters.h"

#include <fnmatch.h>

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace limn::nn {
namespace {

/// In elements. It keeps a parameter on a 256-byte boundary in bf16 too, as cuBLAS likes best.
constexpr int64_t kParameterAlignment = 128;

/// Gives out the places in a flat buffer.
class FlatLayout {
 public:
  int64_t place(const Parameter& parameter) {
    constexpr int64_t kLeastAlignment = 8;
    const int64_t start =
        round_up(end_, parameter.follows != nullptr ? kLeastAlignment : kParameterAlignment);
    end_ = start + parameter.device_shape.elements();
    return start;
  }
  int64_t size() const { return round_up(end_, kParameterAlignment); }

 private:
  int64_t end_ = 0;
};

}  // namespace

ParameterGroup::ParameterGroup(Device& device, const GroupRule& rule,
                               std::vector<Parameter*> parameters, bool may_be_saved)
    : device_(device), name_(rule.name), trains_(rule.trains), parameters_(std::move(parameters)) {
  const bool rounds = device.precision() != DType::kFloat32;
  const auto has_master = [&](const Parameter& p) {
    const bool is_widened = p.may_be_widened && p.fits_bf16 && !device.info().is_gpu;
    return trains_ || p.read_in_fp32 || !(rounds || is_widened);
  };
  std::vector<Parameter*> in_order = parameters_;
  std::ranges::stable_partition(in_order, &Parameter::trainable);
  FlatLayout all;
  FlatLayout masters;
  for (Parameter* p : in_order) {
    p->offset = all.place(*p);
    if (p->trainable) trainable_size_ = all.size();
    if (has_master(*p)) masters.place(*p);
    if (p->is_matrix) {
      p->product_precision = trains_ ? ops::ProductPrecision::kExact
                                     : device.frozen_precision().value_or(p->product_precision);
    }
  }
  if (masters.size() > 0) weights_ = zeros(DType::kFloat32, masters.size());
  if (rounds || !std::ranges::all_of(in_order, [&](const Parameter* p) { return has_master(*p); }))
    rounded_ = zeros(rounds ? device.precision() : DType::kBFloat16, all.size());
  for (const Tensor& buffer : {weights_.tensor(), rounded_.tensor()}) {
    if (buffer) device.backend().declare_weights(buffer);
  }

  masters = {};
  for (Parameter* p : in_order) {
    if (has_master(*p)) {
      p->master = weights_.tensor()
                      .slice(masters.place(*p), p->device_shape.elements())
                      .reshape(p->device_shape);
    }
    p->keeps_exact_ = may_be_saved;
    p->room_ = p->value = rounds || !p->master ? p->within(rounded_.tensor()) : p->master;
  }
}

void ParameterGroup::unfreeze() {
  if (!trains_) throw std::logic_error("the group " + name_ + " was allocated never to train");
  if (!frozen()) return;
  for (Parameter* parameter : parameters_) {
    parameter->detach_from_file();
    parameter->is_from_base = false;
  }
  gradients_ = zeros();
  for (Parameter* parameter : parameters_) {
    if (parameter->trainable) parameter->gradient = parameter->within(gradients());
  }
}

void ParameterGroup::keep_gradients(bool keep) {
  for (Parameter* parameter : parameters_) parameter->has_gradient = keep;
}

void ParameterGroup::zero_unused_gradients() {
  for (Parameter* parameter : parameters_) {
    if (!parameter->gradient || parameter->writers > 0) continue;
    if (!std::exchange(parameter->has_gradient, true))
      device_.run(ops::Fill{.out = parameter->gradient});
  }
}

int64_t ParameterGroup::parameter_count() const {
  int64_t count = 0;
  for (const Parameter* parameter : parameters_) count += parameter->file_shape.elements();
  return count;
}

Tensor ParameterGroup::rounded_weights() const {
  return rounded_.tensor() ? rounded_.tensor().slice(0, trainable_size_) : Tensor();
}

void ParameterGroup::set_weights(const Tensor& values) {
  for (const Tensor& to : {weights(), rounded_weights()}) {
    if (to) device_.run(ops::Copy{.in = values, .out = to});
  }
}

Buffer ParameterGroup::zeros(DType type, int64_t size) const {
  Buffer buffer(device_.backend(), type, {size});
  device_.backend().zero(buffer.tensor());
  return buffer;
}

void Parameters::allocate(std::span<const GroupRule> rules) {
  std::vector<GroupRule> all_rules(rules.begin(), rules.end());
  all_rules.push_back({.name = "frozen", .pattern = "*", .trains = false});
  std::vector<std::vector<Parameter*>> members(all_rules.size());
  for (Parameter& parameter : all_) {
    const auto rule = std::ranges::find_if(all_rules, [&](const GroupRule& each) {
      return fnmatch(each.pattern.c_str(), parameter.name.c_str(), 0) == 0;
    });
    std::vector<Parameter*>& group = members[rule - all_rules.begin()];
    const auto leader = std::ranges::find(group, parameter.follows);
    group.insert(leader != group.end() ? leader + 1 : leader, &parameter);
  }
  for (size_t i = 0; i < all_rules.size(); ++i) {
    if (!members[i].empty())
      groups_.emplace_back(device_, all_rules[i], std::move(members[i]), !rules.empty());
  }
}

std::string Parameters::precision_name(std::string_view prefix) const {
  for (const Parameter& parameter : all_) {
    if (parameter.name.starts_with(prefix) &&
        parameter.product_precision != ops::ProductPrecision::kExact)
      return parameter.product_precision == ops::ProductPrecision::kInt8 ? "int8" : "bf16";
  }
  return to_string(device_.precision());
}

Parameter& Scope::add(ParameterSpec spec) const {
  spec.name = prefix_ + spec.name;
  return parameters_->add(std::move(spec));
}

float Scope::adapter_scale() const { return parameters_->adapters().scale; }

int64_t Scope::adapter_rank(const std::string& layer) const {
  const Adapters& adapters = parameters_->adapters();
  return adapters.layers.contains(prefix_ + layer) ? adapters.rank : 0;
}

Parameter& Scope::add_fp32(ParameterSpec spec) const {
  spec.read_in_fp32 = true;
  return add(std::move(spec));
}

std::vector<Parameter*> Scope::parameters() const {
  std::vector<Parameter*> found;
  for (Parameter& parameter : parameters_->all()) {
    if (parameter.name.starts_with(prefix_)) found.push_back(&parameter);
  }
  return found;
}

bool Scope::has_gradients() const {
  return std::ranges::any_of(parameters(),
                             [](const Parameter* p) { return static_cast<bool>(p->gradient); });
}

void Scope::prefer_int8() const {
  for (Parameter* parameter : parameters()) {
    // A smaller matrix would gain little time for its rounding.
    constexpr int64_t kLeastElements = 1 << 16;
    if (parameter->is_matrix && parameter->file_shape.elements() >= kLeastElements)
      parameter->product_precision = ops::ProductPrecision::kInt8;
  }
}

void Scope::initialize(uint64_t seed) const {
  for (Parameter* parameter : parameters()) parameter->load(initial_values(*parameter, seed));
}

void Scope::materialize() const {
  for (Parameter* parameter : parameters()) parameter->materialize();
}

void Scope::evict() const {
  for (Parameter* parameter : parameters()) parameter->evict();
}

}  // namespace limn::nn
