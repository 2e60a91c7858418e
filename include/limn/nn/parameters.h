// A model's parameters are declared under their publisher's names, then split into groups by rules,
// and then allocated as one flat buffer for each group.
#pragma once

#include <cstdint>
#include <deque>
#include <list>
#include <span>
#include <string>
#include <vector>

#include <set>
#include "limn/nn/parameter.h"

namespace limn::nn {

struct GroupRule {
  std::string name;
  std::string pattern;  ///< Of parameters' names, with the shell's wildcards: "encoder.*".
  bool trains = true;   ///< Whether the group will ever be unfrozen.
};

/// Parameters that are frozen and updated together. A group starts frozen, with its weights at
/// zero.
class ParameterGroup {
 public:
  ParameterGroup(Device& device, const GroupRule& rule, std::vector<Parameter*> parameters,
                 bool may_be_saved);
  ParameterGroup(const ParameterGroup&) = delete;
  ParameterGroup& operator=(const ParameterGroup&) = delete;

  /// Allocates the gradients.
  void unfreeze();
  bool frozen() const { return !gradients_.tensor(); }
  /// Sets whether the next gradient written to each parameter adds to the last, or overwrites it.
  void keep_gradients(bool keep);
  /// Zeroes each gradient that this step has not written and will not write. It would otherwise
  /// still hold the last step's values.
  void zero_unused_gradients();

  Device& device() const { return device_; }
  const std::string& name() const { return name_; }
  const std::vector<Parameter*>& parameters() const { return parameters_; }
  /// The number of weights, without padding.
  int64_t parameter_count() const;

  // These span the trainable parameters, which come first in the flat buffers.
  Tensor weights() const { return weights_.tensor().slice(0, trainable_size_); }
  const Tensor& gradients() const { return gradients_.tensor(); }
  /// The 16-bit copy of the weights; absent in fp32.
  Tensor rounded_weights() const;
  /// Replaces `weights`, and that copy.
  void set_weights(const Tensor& values);
  /// A new fp32 buffer of zeros, such as an optimiser's state.
  Buffer zeros() const { return zeros(DType::kFloat32, trainable_size_); }

 private:
  Buffer zeros(DType type, int64_t size) const;

  Device& device_;
  std::string name_;
  bool trains_;
  std::vector<Parameter*> parameters_;
  int64_t trainable_size_ = 0;
  Buffer weights_;
  Buffer rounded_;
  Buffer gradients_;
};

/// Low-rank adaptation (Hu et al., 2021) of some of a model's linear layers.
struct Adapters {
  std::set<std::string> layers;  ///< Their prefixes.
  int64_t rank = 0;
  float scale = 1;
};

/// All of one model's parameters.
class Parameters {
 public:
  explicit Parameters(Device& device, Adapters adapters = {})
      : device_(device), adapters_(std::move(adapters)) {}

  const Adapters& adapters() const { return adapters_; }

  /// The reference stays valid.
  Parameter& add(ParameterSpec spec) { return all_.emplace_back(device_, std::move(spec)); }
  /// Call once, after the last `add`. Each parameter joins the first rule that matches it. One that
  /// matches none never trains, so inference passes no rules.
  void allocate(std::span<const GroupRule> rules);

  /// The precision that the parameters with this prefix are used in, as `precision` names it.
  std::string precision_name(std::string_view prefix = "") const;

  Device& device() const { return device_; }
  std::deque<Parameter>& all() { return all_; }
  const std::deque<Parameter>& all() const { return all_; }
  /// In the order of their rules, without those that matched nothing.
  std::list<ParameterGroup>& groups() { return groups_; }
  const std::list<ParameterGroup>& groups() const { return groups_; }

 private:
  Device& device_;
  Adapters adapters_;
  std::list<ParameterGroup> groups_;
  std::deque<Parameter> all_;
};

/// The parameters whose names share a prefix. Layers declare theirs through one.
class Scope {
 public:
  Scope(Parameters& parameters, std::string prefix)
      : parameters_(&parameters), prefix_(std::move(prefix)) {}

  /// The parameter's name gains the prefix.
  Parameter& add(ParameterSpec spec) const;
  /// The same for a parameter that its op reads in fp32.
  Parameter& add_fp32(ParameterSpec spec) const;

  Device& device() const { return parameters_->device(); }
  const std::string& prefix() const { return prefix_; }
  /// 0 for a linear layer that has no adapter.
  int64_t adapter_rank(const std::string& layer) const;
  float adapter_scale() const;
  std::vector<Parameter*> parameters() const;
  /// Whether any of its parameters is being trained now.
  bool has_gradients() const;

  /// Makes int8 a CPU's default for the large matrices that have been declared so far. That is for
  /// a model whose scores have been shown to bear it.
  void prefer_int8() const;

  /// These do to each parameter what Parameter's methods do.
  void initialize(uint64_t seed) const;
  void materialize() const;
  void evict() const;

 private:
  Parameters* parameters_;
  std::string prefix_;
};

}  // namespace limn::nn
