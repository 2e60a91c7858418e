// The real cuDNN checks every graph and builds real plans, for a description of a card in place of
// a handle. Only the handle and the execution are doubles.
#include <cudnn.h>
#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend/cuda/cudnn_descriptor.h"
#include "emulator/doubles/attention_graph.h"
#include "emulator/doubles/calls.h"
#include "emulator/doubles/convolution_graph.h"
#include "emulator/doubles/memory.h"
#include "emulator/doubles/streams.h"
#include "limn/core/file.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// The linker's --wrap sends calls to __wrap_X, and gives the library's own function as __real_X.
extern "C" decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute,
    __wrap_cudnnBackendSetAttribute;
extern "C" decltype(cudnnBackendDestroyDescriptor) __real_cudnnBackendDestroyDescriptor,
    __wrap_cudnnBackendDestroyDescriptor;
extern "C" decltype(cudnnGetVersion) __real_cudnnGetVersion, __wrap_cudnnGetVersion;

namespace limn::emulator {
namespace {

/// What the cards share. All of it is from their published figures, and was not read from one.
constexpr std::string_view kEveryCard = R"("driverVer": 13000,
  "cudaDeviceId": 0, "pciDeviceId": 0, "isTccDriver": 0, "supportCoopLaunch": 1,
  "smClockRateKHz": 1980000, "warpSize": 32, "maxCtasPerSM": 32,
  "maxThreadsPerSM": 2048, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
  "maxGridSize": [2147483647, 65535, 65535], "maxRegistersPerSM": 65536, "regsPerBlock": 65536,
  "maxSharedMemoryPerBlock": 49152, "reservedSharedMemoryPerBlock": 1024,
  "totalGlobalMem": 85017493504, "memClockRateKHz": 2619000)";

struct Card {
  int capability;
  std::string_view name;
  int multiprocessors;
  int shared_kib;
  int cache_mib;
};

/// A capability that is not listed gets the first card's other figures.
constexpr std::array kCards{Card{90, "H100 80GB HBM3", 132, 227, 50},
                            Card{70, "V100", 80, 96, 6},
                            Card{75, "T4", 40, 64, 4},
                            Card{80, "A100", 108, 163, 40},
                            Card{86, "RTX 3090", 82, 99, 6},
                            Card{89, "RTX 4090", 128, 99, 72},
                            Card{100, "B200", 148, 227, 126},
                            Card{120, "RTX 5090", 170, 99, 96}};

/// With less free, making a handle fails, as it does on a full card.
constexpr size_t kHandleBytes = size_t{8} << 20;

struct Handle {
  cudaStream_t stream = nullptr;
};

/// What was set on a descriptor and cannot be read back from it.
struct Notes {
  std::vector<int64_t> ids;
  std::vector<void*> pointers;
  void* workspace = nullptr;
  bool uses_tensor_cores = false;
  bool is_broken = false;
  std::shared_ptr<const PlannedGraph> graph;
};

/// The graph whose engines are being weighed.
struct Search {
  bool fused = false;
  int64_t plans_made = 0;
};

auto& notes() { return lasting<std::map<cudnnBackendDescriptor_t, Notes>>(); }

std::string device_profile() {
  const std::string_view file = setting("LIMN_EMULATED_PROFILE");
  if (!file.empty()) return read_file(file);
  const auto* listed = std::ranges::find(kCards, compute_capability(), &Card::capability);
  const Card& card = listed != kCards.end() ? *listed : kCards.front();
  return fmt::format(R"({{"deviceVer": {}, "deviceName": "NVIDIA {}", "multiProcessorCount": {}, )"
                     R"("maxSharedMemoryPerBlockOptin": {}, "l2CacheSize": {}, {}}})",
                     compute_capability() * 10, card.name, card.multiprocessors,
                     card.shared_kib << 10, card.cache_mib << 20, kEveryCard);
}

cudnnStatus_t set_device_profile(cudnnBackendDescriptor_t descriptor,
                                 cudnnBackendAttributeName_t name) {
  auto& profiles = lasting<std::map<std::string, cuda::Descriptor>>();
  const std::string json = device_profile();
  if (!profiles.contains(json)) {
    profiles.emplace(json, cuda::Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                               .set_array(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                          CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str())
                               .finalize());
  }
  cudnnBackendDescriptor_t profile = profiles.at(json).get();
  return __real_cudnnBackendSetAttribute(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1,
                                         &profile);
}

/// Without a handle, cuDNN loads and unloads NVRTC for each engine that it weighs, which is slow
/// and leaks. If there is no NVRTC, there is nothing to do.
void keep_nvrtc_loaded() {
  dlopen(fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000).c_str(), RTLD_LAZY);
}

/// Loads the driver's double, which lies beside this module. It comes only with the first
/// attention, so that the other tests see a machine without a driver.
void load_driver() {
  Dl_info module{};
  dladdr(&kHandleBytes, &module);
  dlopen(Path(module.dli_fname).replace_filename("liblimn-driver-emulated.so").c_str(), RTLD_LAZY);
}

void take_note(cudnnBackendDescriptor_t descriptor, cudnnBackendAttributeName_t name, int64_t count,
               const void* values) {
  const auto* integers = static_cast<const int64_t*>(values);
  const auto* pointers = static_cast<void* const*>(values);
  if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS) {
    notes()[descriptor].ids.assign(integers, integers + count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS) {
    notes()[descriptor].pointers.assign(pointers, pointers + count);
  } else if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE) {
    notes()[descriptor].workspace = *pointers;
  } else if (name == CUDNN_ATTR_OPERATION_MATMUL_DESC) {
    load_driver();
  } else if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS) {
    lasting<Search>() = {.fused = count > 1};
  } else if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG) {
    Search& search = lasting<Search>();
    notes()[descriptor].is_broken = is_broken(search.plans_made++, search.fused);
    notes()[descriptor].uses_tensor_cores =
        std::ranges::count(cuda::numerical_notes(*pointers), CUDNN_NUMERICAL_NOTE_TENSOR_CORE) > 0;
  }
}

int64_t read(cudnnBackendDescriptor_t plan, cudnnBackendAttributeName_t name,
             cudnnBackendAttributeType_t type, int64_t capacity, void* values) {
  int64_t count = 0;
  const cudnnStatus_t status = cudnnBackendGetAttribute(plan, name, type, capacity, &count, values);
  require(status == CUDNN_STATUS_SUCCESS, status, "the plan cannot be read");
  return count;
}

std::shared_ptr<const PlannedGraph> graph_of(cudnnBackendDescriptor_t plan) {
  Notes& known = notes()[plan];
  if (!known.graph) {
    constexpr auto kJson = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
    std::vector<char> json(read(plan, kJson, CUDNN_TYPE_CHAR, 0, nullptr) + 1);
    read(plan, kJson, CUDNN_TYPE_CHAR, std::ssize(json), json.data());
    const nlohmann::json graph = nlohmann::json::parse(json.data()).at("operationGraph");
    if (std::ranges::any_of(graph.at("nodes"),
                            [](const auto& node) { return node.contains("matC"); })) {
      known.graph = std::make_shared<AttentionGraph>(graph);
    } else {
      known.graph = std::make_shared<ConvolutionGraph>(graph, known.uses_tensor_cores);
    }
  }
  return known.graph;
}

void execute(const Handle& handle, cudnnBackendDescriptor_t plan, const Notes& arguments) {
  require(arguments.ids.size() == arguments.pointers.size(), CUDNN_STATUS_BAD_PARAM,
          "a variant pack needs as many pointers as ids");
  VariantPack addresses;
  for (size_t i = 0; i < arguments.ids.size(); ++i) {
    addresses[arguments.ids[i]] = arguments.pointers[i];
  }
  const auto graph = graph_of(plan);
  const std::function<void()> run = graph->bind(addresses);

  int64_t bytes = 0;
  read(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
  void* workspace = arguments.workspace;
  require(bytes == 0 ||
              (is_device(workspace, bytes) && reinterpret_cast<uintptr_t>(workspace) % 16 == 0),
          CUDNN_STATUS_BAD_PARAM, "the workspace is too small, misaligned or not on the device");
  if (notes()[plan].is_broken) throw Refusal<cudnnStatus_t>{CUDNN_STATUS_EXECUTION_FAILED};
  // A plan may own its kernel's code, as one that was compiled at run time does.
  enqueue_kernel(handle.stream, [=, owned_by_plan = std::weak_ptr(graph)] {
    const auto kernel = owned_by_plan.lock();
    require(kernel != nullptr, cudaErrorIllegalInstruction,
            "a cuDNN plan was destroyed before its kernel ran");
    run();
    poison(workspace, bytes);
  });
}

}  // namespace
}  // namespace limn::emulator

using namespace limn::emulator;

cudnnStatus_t __wrap_cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                              cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void* values) {
  const std::scoped_lock lock(device().mutex);
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  if (name == CUDNN_ATTR_DEVICEPROP_HANDLE) {
    const std::string json = device_profile();
    return __real_cudnnBackendSetAttribute(descriptor, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                           CUDNN_TYPE_CHAR, std::ssize(json) + 1, json.c_str());
  }
  if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return set_device_profile(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
  }
  if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH || name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH) {
    const cudnnStatus_t status = set_device_profile(
        descriptor, name == CUDNN_ATTR_ENGINE_OPERATION_GRAPH ? CUDNN_ATTR_ENGINE_DEVICEPROP
                                                              : CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
    if (status != CUDNN_STATUS_SUCCESS) return status;
  }
  // A graph with no operations cannot be finalized, which is what having no engine comes to.
  if (name == CUDNN_ATTR_OPERATIONGRAPH_OPS && count > 1 && refuses_fusion()) {
    return CUDNN_STATUS_SUCCESS;
  }
  take_note(descriptor, name, count, values);
  return __real_cudnnBackendSetAttribute(descriptor, name, type, count, values);
}

cudnnStatus_t __wrap_cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  const std::scoped_lock lock(device().mutex);
  notes().erase(descriptor);
  return __real_cudnnBackendDestroyDescriptor(descriptor);
}

size_t __wrap_cudnnGetVersion() { return library_version("cudnn", __real_cudnnGetVersion()); }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  keep_nvrtc_loaded();
  return call(__func__, CUDNN_STATUS_INTERNAL_ERROR, [&] {
    if (free_device_bytes() < kHandleBytes) throw Refusal<cudaError_t>{cudaErrorMemoryAllocation};
    if (setting("LIMN_EMULATED_TROUBLE") == "cache" && setting("CUDA_CACHE_DISABLE", 0) == 0) {
      throw Refusal<cudaError_t>{cudaErrorUnknown};
    }
    require_no_capture("making a cuDNN handle");
    *handle = reinterpret_cast<cudnnHandle_t>(new Handle);
  });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete reinterpret_cast<Handle*>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  reinterpret_cast<Handle*>(handle)->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t arguments) {
  const std::scoped_lock lock(device().mutex);
  bool injected = true;
  const cudnnStatus_t status = call(__func__, CUDNN_STATUS_EXECUTION_FAILED, [&] {
    injected = false;
    execute(*reinterpret_cast<Handle*>(handle), plan, notes()[arguments]);
  });
  // Unlike a broken engine's failure, this one stands for a kernel's fault, which is sticky.
  if (injected && status == CUDNN_STATUS_EXECUTION_FAILED && device().fault == cudaSuccess) {
    device().fault = cudaErrorLaunchFailure;
  }
  return status;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
