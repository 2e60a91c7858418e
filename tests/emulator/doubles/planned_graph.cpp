#include "emulator/doubles/planned_graph.h"

#include <cudnn.h>

#include "emulator/doubles/calls.h"
#include "emulator/doubles/memory.h"

namespace limn::emulator {

void PlannedGraph::require_emulated(bool holds, const std::string& what) {
  require(holds, CUDNN_STATUS_NOT_SUPPORTED, "only " + what + " are emulated");
}

void PlannedGraph::require_on_device(const Tensor& tensor, int64_t alignment) {
  require(reinterpret_cast<uintptr_t>(tensor.data) % alignment == 0,
          CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER, "a tensor is less aligned than declared");
  require(is_device(tensor.data, tensor.bytes()), CUDNN_STATUS_BAD_PARAM,
          "a graph's tensor is not within device memory");
}

DType PlannedGraph::real_type(const std::string& name) {
  if (name == "CUDNN_DATA_FLOAT") return DType::kFloat32;
  require_emulated(name == "CUDNN_DATA_BFLOAT16" || name == "CUDNN_DATA_HALF",
                   "fp32, bf16 and fp16");
  return name == "CUDNN_DATA_HALF" ? DType::kFloat16 : DType::kBFloat16;
}

}  // namespace limn::emulator
