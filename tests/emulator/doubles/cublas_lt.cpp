// The descriptors are the real library's, but it checks almost nothing without a card. So this
// double enforces the documented rules itself, and computes from what the descriptors say.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "emulator/doubles/arithmetic.h"
#include "emulator/doubles/calls.h"
#include "emulator/doubles/memory.h"
#include "emulator/doubles/streams.h"

namespace limn::emulator {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;

template <class T, class Descriptor, class Attribute>
T get(cublasStatus_t (*getter)(Descriptor, Attribute, void*, size_t, size_t*),
      Descriptor descriptor, Attribute attribute) {
  T value{};
  size_t written = 0;
  const cublasStatus_t status = getter(descriptor, attribute, &value, sizeof(T), &written);
  require(status == CUBLAS_STATUS_SUCCESS, status, "a cuBLASLt attribute cannot be read");
  return value;
}

uint32_t alignment_of(const void* pointer) {
  return 1U << std::countr_zero(reinterpret_cast<uintptr_t>(pointer) | 256U);
}

/// Column-major.
struct Layout {
  DType type;
  int64_t rows;
  int64_t columns;
  int64_t leading;

  Tensor at(const void* data) const {
    return {const_cast<void*>(data), type, {leading * (columns - 1) + rows}};
  }
  MatrixView view(const std::vector<float>& values, bool transposed) const {
    const MatrixView stored{values.data(), rows, columns, 1, leading};
    return transposed ? stored.transposed() : stored;
  }
};

Layout read_layout(cublasLtMatrixLayout_t layout) {
  constexpr auto kGet = cublasLtMatrixLayoutGetAttribute;
  const auto type = get<uint32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_TYPE);
  require(type == CUDA_R_32F || type == CUDA_R_16BF || type == CUDA_R_16F, kUnsupported,
          "only fp32, bf16 and fp16 are emulated");
  require(type != CUDA_R_16BF || compute_capability() >= 80, kUnsupported, "bf16 needs Ampere");
  require(get<int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL &&
              get<int32_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) == 1,
          kUnsupported, "only single column-major matrices are emulated");
  const Layout result{type == CUDA_R_32F   ? DType::kFloat32
                      : type == CUDA_R_16F ? DType::kFloat16
                                           : DType::kBFloat16,
                      get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_ROWS),
                      get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_COLS),
                      get<int64_t>(kGet, layout, CUBLASLT_MATRIX_LAYOUT_LD)};
  require(result.leading >= result.rows, kInvalid, "a leading dimension is below the row count");
  return result;
}

/// D = alpha op(A) op(B) + beta C + bias.
struct Problem {
  Layout a, b, c, d;
  bool transpose_a = false;
  bool transpose_b = false;
  bool has_bias = false;
  const void* bias = nullptr;

  int64_t depth() const { return transpose_a ? a.rows : a.columns; }
  Tensor bias_tensor() const { return {const_cast<void*>(bias), d.type, {d.rows}}; }
};

void check_shapes_and_types(const Problem& p) {
  require((p.transpose_a ? p.a.columns : p.a.rows) == p.d.rows &&
              (p.transpose_b ? p.b.rows : p.b.columns) == p.d.columns &&
              (p.transpose_b ? p.b.columns : p.b.rows) == p.depth() && p.c.rows == p.d.rows &&
              p.c.columns == p.d.columns,
          kInvalid, "the sizes of the matrices do not agree");
  require(p.a.type == p.b.type && p.c.type == p.d.type &&
              (p.d.type == p.a.type || p.d.type == DType::kFloat32),
          kUnsupported, "cuBLASLt has no product of these types");
}

Problem read_problem(cublasLtMatmulDesc_t description,
                     const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  constexpr auto kGet = cublasLtMatmulDescGetAttribute;
  const auto integer = [&](auto attribute) { return get<int32_t>(kGet, description, attribute); };
  const int32_t epilogue = integer(CUBLASLT_MATMUL_DESC_EPILOGUE);
  require(integer(CUBLASLT_MATMUL_DESC_COMPUTE_TYPE) == CUBLAS_COMPUTE_32F &&
              integer(CUBLASLT_MATMUL_DESC_SCALE_TYPE) == CUDA_R_32F &&
              integer(CUBLASLT_MATMUL_DESC_POINTER_MODE) == CUBLASLT_POINTER_MODE_HOST &&
              (epilogue == CUBLASLT_EPILOGUE_DEFAULT || epilogue == CUBLASLT_EPILOGUE_BIAS),
          kUnsupported, "only fp32 arithmetic with host scalars and at most a bias is emulated");
  const Problem problem{read_layout(layouts[0]),
                        read_layout(layouts[1]),
                        read_layout(layouts[2]),
                        read_layout(layouts[3]),
                        integer(CUBLASLT_MATMUL_DESC_TRANSA) != CUBLAS_OP_N,
                        integer(CUBLASLT_MATMUL_DESC_TRANSB) != CUBLAS_OP_N,
                        epilogue == CUBLASLT_EPILOGUE_BIAS,
                        get<const void*>(kGet, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER)};
  check_shapes_and_types(problem);
  return problem;
}

/// The most demanding algorithm that the query allowed: it relies on all that it was promised.
struct Algorithm {
  std::array<int64_t, 3> sizes;
  std::array<uint32_t, 5> alignments;  ///< Of A, B, C, D and the bias.
  uint32_t workspace_bytes;
  int32_t rank;  ///< Its place among the heuristic's results.
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

std::array<int64_t, 3> sizes_of(const Problem& p) { return {p.d.rows, p.d.columns, p.depth()}; }

Algorithm choose_algorithm(const Problem& problem, cublasLtMatmulPreference_t preference) {
  constexpr auto kGet = cublasLtMatmulPreferenceGetAttribute;
  const auto promised = [&](auto attribute) { return get<uint32_t>(kGet, preference, attribute); };
  const auto workspace = get<uint64_t>(kGet, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  return {sizes_of(problem),
          {promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
           promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
           promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES),
           promised(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES), alignment_of(problem.bias)},
          static_cast<uint32_t>(std::min<uint64_t>(workspace, 4096))};
}

struct Operands {
  Tensor a, b, c, d;
  float alpha;
  float beta;
};

bool overlap(const Tensor& x, const Tensor& y) {
  return x.as<std::byte>() < y.as<std::byte>() + y.bytes() &&
         y.as<std::byte>() < x.as<std::byte>() + x.bytes();
}

void check_operands(const Problem& problem, const Operands& operands, const Algorithm& algorithm) {
  require(algorithm.sizes == sizes_of(problem), kUnsupported,
          "the algorithm was chosen for other sizes");
  const std::array tensors{operands.a, operands.b, operands.c, operands.d, problem.bias_tensor()};
  for (size_t i = 0; i < (problem.has_bias ? 5 : 4); ++i) {
    require(is_device(tensors[i].data, tensors[i].bytes()), kInvalid,
            "a product's operand is not within device memory");
    require(alignment_of(tensors[i].data) >= algorithm.alignments[i], kUnsupported,
            "an operand is less aligned than the heuristic was told");
  }
  require(!overlap(operands.d, operands.a) && !overlap(operands.d, operands.b), kInvalid,
          "a product overwrites one of its factors");
}

void multiply(const Problem& p, const Operands& operands) {
  const std::vector<float> a = read_floats(operands.a);
  const std::vector<float> b = read_floats(operands.b);
  const std::vector<float> c = read_floats(operands.c);
  const auto bias = p.has_bias ? read_floats(p.bias_tensor()) : std::vector<float>(p.d.rows);
  // Column-major D is the row-major product of the transposes in the other order.
  std::vector<float> product(p.d.rows * p.d.columns);
  add_product(p.b.view(b, !p.transpose_b), p.a.view(a, !p.transpose_a), product.data());
  for (int64_t j = 0; j < p.d.columns; ++j) {
    const std::span column(product.data() + j * p.d.rows, p.d.rows);
    for (int64_t i = 0; i < p.d.rows; ++i) {
      const float old = operands.beta != 0 ? operands.beta * c[j * p.c.leading + i] : 0;
      column[i] = operands.alpha * column[i] + old + bias[i];
    }
    write_floats(column, operands.d.slice(j * p.d.leading, p.d.rows));
  }
}

}  // namespace
}  // namespace limn::emulator

using namespace limn::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

size_t cublasLtGetVersion() {
  const auto part = [](libraryPropertyType which) {
    int value = 0;
    cublasLtGetProperty(which, &value);
    return int64_t{value};
  };
  return library_version(
      "cublasLt", 10000 * part(MAJOR_VERSION) + 100 * part(MINOR_VERSION) + part(PATCH_LEVEL));
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return call(__func__, CUBLAS_STATUS_NOT_INITIALIZED, [&] {
    require_no_capture("making a cuBLASLt handle");
    *handle = reinterpret_cast<cublasLtHandle_t>(&device());
  });
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t /*handle*/) { return CUBLAS_STATUS_SUCCESS; }

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  return call(__func__, kUnsupported, [&] {
    require(handle != nullptr && wanted > 0, kInvalid, "the query needs a handle and a count");
    const Problem problem = read_problem(description, {a, b, c, d});
    // PyTorch reports this status for a dimension of 1. It is no misuse, so there is no complaint.
    if (std::ranges::min(sizes_of(problem)) == 1) throw Refusal<cublasStatus_t>{kInvalid};
    *found = problem.has_bias && refuses_fusion() ? 0 : std::min(wanted, 3);
    for (Algorithm algorithm = choose_algorithm(problem, preference); algorithm.rank < *found;
         ++algorithm.rank) {
      cublasLtMatmulHeuristicResult_t& result = results[algorithm.rank];
      result = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
      std::memcpy(&result.algo, &algorithm, sizeof algorithm);
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  return call(__func__, CUBLAS_STATUS_EXECUTION_FAILED, [&] {
    require(handle != nullptr && chosen != nullptr, kInvalid, "no handle, or no algorithm");
    const Problem p = read_problem(description, {a_layout, b_layout, c_layout, d_layout});
    const Operands operands{p.a.at(a),
                            p.b.at(b),
                            p.c.at(c),
                            p.d.at(d),
                            *static_cast<const float*>(alpha),
                            *static_cast<const float*>(beta)};
    Algorithm algorithm{};
    std::memcpy(&algorithm, chosen, sizeof algorithm);
    check_operands(p, operands, algorithm);
    require(workspace_bytes >= algorithm.workspace_bytes && alignment_of(workspace) == 256 &&
                (workspace_bytes == 0 || is_device(workspace, workspace_bytes)),
            kInvalid, "the workspace is too small, misaligned or not on the device");
    if (is_broken(algorithm.rank, p.has_bias)) throw Refusal<cublasStatus_t>{kUnsupported};
    enqueue_kernel(stream, [=] {
      // PyTorch and Marian both report that the heuristic lets this through.
      require(!p.has_bias || alignment_of(p.bias) >= 16, cudaErrorMisalignedAddress,
              "a fused bias is not aligned to 16 bytes");
      if (algorithm.rank != setting("LIMN_EMULATED_FASTEST", 0)) device().lost_seconds += 1;
      poison(workspace, algorithm.workspace_bytes);
      multiply(p, operands);
      if (setting("LIMN_EMULATED_TROUBLE") == "arithmetic") {
        write_floats(std::vector{1.5F}, operands.d.slice(0, 1));
      }
    });
  });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
