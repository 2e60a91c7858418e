#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "limn/core/tensor.h"

namespace limn::emulator {

/// Addresses by tensor id.
using VariantPack = std::map<int64_t, void*>;

/// The graph of a real cuDNN plan, as cuDNN itself describes it.
class PlannedGraph {
 public:
  virtual ~PlannedGraph() = default;

  /// Refuses unless each tensor is in device memory, aligned as the graph declared. Returns the
  /// kernel, which must not outlive this graph.
  virtual std::function<void()> bind(const VariantPack& addresses) const = 0;

 protected:
  static void require_emulated(bool holds, const std::string& what);
  static void require_on_device(const Tensor& tensor, int64_t alignment);
  /// From cuDNN's name for it.
  static DType real_type(const std::string& name);
};

}  // namespace limn::emulator
