// A small wrapper over cuDNN's graph API. NVIDIA's cudnn-frontend takes a minute to compile.
#pragma once

#include <cudnn.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "limn/core/tensor.h"

namespace limn::cuda {

void check(cudnnStatus_t status, std::string_view action);

/// Declaring a smaller alignment would rule out every tensor-core engine.
constexpr int64_t kCudnnAlignment = 16;

cudnnDataType_t cudnn_type(DType real);

/// Whether memory or a part of cuDNN is missing. Falling back to a slower engine would hide that,
/// and make the choice differ from run to run.
bool lacks_resources(cudnnStatus_t status);

/// Copies share one descriptor, and keep those that it refers to alive.
class Descriptor {
 public:
  using Attribute = cudnnBackendAttributeName_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  Descriptor& set_array(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);
  template <class T>
  Descriptor& set(Attribute name, cudnnBackendAttributeType_t type, T value) {
    return set_array(name, type, 1, &value);
  }
  Descriptor& set_integers(Attribute name, const std::vector<int64_t>& values);
  Descriptor& set_parts(Attribute name, const std::vector<Descriptor>& parts);

  Descriptor& finalize();
  /// Returns false if cuDNN does not support the descriptor, so that the caller can try another.
  bool try_finalize();

  /// Reads as many values as fit, and returns how many there were.
  int64_t read(Attribute name, cudnnBackendAttributeType_t type, int64_t capacity,
               void* values) const;
  int64_t integer(Attribute name) const;
  std::vector<Descriptor> parts(Attribute name, cudnnBackendDescriptorType_t type) const;

 private:
  std::vector<Descriptor> referents_;
  std::shared_ptr<void> handle_;
};

/// Returns the engine configurations that cuDNN's heuristic proposes, best first.
std::vector<Descriptor> configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode);
/// Returns nothing if the engine cannot run the graph.
std::optional<Descriptor> try_plan(cudnnHandle_t handle, const Descriptor& configuration);

/// The addresses of a plan's tensors, which cuDNN calls a variant pack.
class PlanArguments {
 public:
  void add(int64_t id, const void* address);
  [[nodiscard]] cudnnStatus_t execute(cudnnHandle_t handle, const Descriptor& plan,
                                      void* workspace) const;

 private:
  std::vector<int64_t> ids_;
  std::vector<const void*> addresses_;
};

/// What cuDNN says about the arithmetic of an engine configuration.
std::vector<cudnnBackendNumericalNote_t> numerical_notes(cudnnBackendDescriptor_t configuration);

}  // namespace limn::cuda
