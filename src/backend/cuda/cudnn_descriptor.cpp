#include "backend/cuda/cudnn_descriptor.h"
#include "limn/core/error.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string>

#include "backend/cuda/status.h"

namespace limn::cuda {
namespace {

std::string_view likely_cause(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_NOT_INITIALIZED:
    case CUDNN_STATUS_INTERNAL_ERROR:
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
      return kMemoryCause;
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
      return "the host is out of memory";
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
      return "parts of cuDNN are missing or come from different versions; check LD_LIBRARY_PATH";
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER:
      return "the NVIDIA driver is too old for this cuDNN; update the driver";
    case CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH:
      return "this cuDNN does not support the card; install one that does";
    default:
      return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED ? kFaultCause
                                                                            : kBugCause;
  }
}

/// Names the status and, if cuDNN tells it, the check that failed, on one line.
std::string describe(cudnnStatus_t status) {
  std::array<char, 512> buffer{};
  cudnnGetLastErrorString(buffer.data(), buffer.size());
  std::string detail = buffer.data();
  std::ranges::replace(detail, '\n', ' ');
  const char* name = cudnnGetErrorString(status);
  return detail.empty() ? name : fmt::format("{} ({})", name, detail);
}

std::vector<cudnnBackendDescriptor_t> handles(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> result(descriptors.size());
  std::ranges::transform(descriptors, result.begin(), &Descriptor::get);
  return result;
}

}  // namespace

void check(cudnnStatus_t status, std::string_view action) {
  if (status != CUDNN_STATUS_SUCCESS) fail(action, describe(status), likely_cause(status));
}

cudnnDataType_t cudnn_type(DType real) {
  if (real == DType::kFloat32) return CUDNN_DATA_FLOAT;
  return real == DType::kFloat16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

bool lacks_resources(cudnnStatus_t status) {
  return status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
         status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t handle = nullptr;
  check(cudnnBackendCreateDescriptor(type, &handle), "cudnnBackendCreateDescriptor");
  handle_.reset(handle, cudnnBackendDestroyDescriptor);
}

Descriptor& Descriptor::set_array(Attribute name, cudnnBackendAttributeType_t type, int64_t count,
                                  const void* values) {
  check(cudnnBackendSetAttribute(get(), name, type, count, values), "cudnnBackendSetAttribute");
  return *this;
}

Descriptor& Descriptor::set_integers(Attribute name, const std::vector<int64_t>& values) {
  return set_array(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
}

Descriptor& Descriptor::set_parts(Attribute name, const std::vector<Descriptor>& parts) {
  referents_.insert(referents_.end(), parts.begin(), parts.end());
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), handles(parts).data());
}

Descriptor& Descriptor::finalize() {
  check(cudnnBackendFinalize(get()), "cudnnBackendFinalize");
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(get());
  if (lacks_resources(status)) check(status, "cudnnBackendFinalize");
  return status == CUDNN_STATUS_SUCCESS;
}

int64_t Descriptor::read(Attribute name, cudnnBackendAttributeType_t type, int64_t capacity,
                         void* values) const {
  int64_t count = 0;
  check(cudnnBackendGetAttribute(get(), name, type, capacity, &count, values),
        "cudnnBackendGetAttribute");
  return count;
}

int64_t Descriptor::integer(Attribute name) const {
  int64_t value = 0;
  read(name, CUDNN_TYPE_INT64, 1, &value);
  return value;
}

std::vector<Descriptor> Descriptor::parts(Attribute name, cudnnBackendDescriptorType_t type) const {
  std::vector<Descriptor> found;
  const int64_t most = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  if (most == 0) return found;
  while (std::ssize(found) < most) found.emplace_back(type).referents_.push_back(*this);
  const int64_t count = read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles(found).data());
  found.erase(found.begin() + std::min(count, most), found.end());
  return found;
}

std::vector<Descriptor> configurations(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristic.set_parts(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!heuristic.try_finalize()) return {};
  return heuristic.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
}

std::optional<Descriptor> try_plan(cudnnHandle_t handle, const Descriptor& configuration) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set_parts(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration});
  return plan.try_finalize() ? std::optional(plan) : std::nullopt;
}

void PlanArguments::add(int64_t id, const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % kCudnnAlignment != 0)
    throw Error("cuDNN's tensors must be aligned to 16 bytes");
  ids_.push_back(id);
  addresses_.push_back(address);
}

cudnnStatus_t PlanArguments::execute(cudnnHandle_t handle, const Descriptor& plan,
                                     void* workspace) const {
  Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  pack.set_integers(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses_),
                 addresses_.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace)
      .finalize();
  return cudnnBackendExecute(handle, plan.get(), pack.get());
}

std::vector<cudnnBackendNumericalNote_t> numerical_notes(cudnnBackendDescriptor_t configuration) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  int64_t count = 0;
  check(cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                 CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &handle),
        "cudnnBackendGetAttribute");
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  count = engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                      std::ssize(notes), notes.data());
  notes.resize(std::min(count, std::ssize(notes)));
  return notes;
}

}  // namespace limn::cuda
