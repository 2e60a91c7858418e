#pragma once

#include <cublasLt.h>

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "backend/cuda/stream.h"
#include "backend/cuda/warn_once.h"
#include "limn/backend/lru_cache.h"
#include "limn/backend/ops.h"

namespace limn::cuda {

/// Runs matrix products on cuBLASLt, and plans each when its shapes and alignments are first seen.
/// If cuBLASLt refuses a fused bias, a second kernel adds it. If it refuses the product too, a
/// plain kernel of ours computes it.
class Products {
 public:
  /// A plan is a few descriptors on the host, and a model has some dozens for each batch shape.
  static constexpr size_t kCapacity = 4096;

  /// The `capacity` most recently used plans are kept.
  Products(Stream& stream, const GpuOptions& options, size_t capacity = kCapacity);

  void run(const ops::Gemm& op);
  size_t cached_plans() const { return plans_.size(); }

 private:
  using Key = std::array<int64_t, 14>;
  using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
  using Description = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;

  struct Plan {
    Key key{};
    Description description;
    Layout a;
    Layout b;
    Layout out;
    /// Empty if cuBLASLt refuses. Once the plan has run, only the first is used.
    std::vector<cublasLtMatmulAlgo_t> algorithms;
    bool has_run = false;
  };

  bool try_run(const ops::Gemm& op, bool fuse_bias);
  void run_first(Plan& plan, const ops::Gemm& op);
  void keep_fastest(Plan& plan, const ops::Gemm& op);
  cublasStatus_t multiply(const Plan& plan, size_t algorithm, const ops::Gemm& op, void* out);
  Plan& plan_for(const ops::Gemm& op, bool fuse_bias);
  Plan make_plan(const ops::Gemm& op, bool fuse_bias);

  Stream& stream_;
  bool autotune_;
  size_t capacity_;
  WarnOnce warn_of_plain_kernel_;
  Owned<cublasLtHandle_t, cublasLtDestroy> handle_;
  LruCache<Key, Plan> plans_;
  /// The algorithms that timing has chosen. They outlive their plans, because timing them again
  /// could choose others and so change the rounding.
  std::map<Key, cublasLtMatmulAlgo_t> tuned_;
};

}  // namespace limn::cuda
