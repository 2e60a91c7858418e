#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <tuple>

#include "limn/core/tensor.h"
#include "pages.h"

namespace limn::cpu {

/// Keeps weights in the layouts that kernels want them in. A copy is kept only of declared weights,
/// and only once they have been used twice without a change: so fine-tuned filters and a single
/// image cost no memory. Whether a copy was kept never changes a result.
class PackedWeights {
 public:
  using Pack = std::function<void(float* to)>;

  void declare(const Tensor& weights);
  /// Ends the declaration of the weights that begin at `memory`, if there is one.
  void forget(const void* memory) noexcept;
  void note_change(const void* memory, size_t bytes);
  void drop_copies() { copies_.clear(); }

  /// Returns the packed weights, from the cache or by calling `pack`. `layout` tells apart the ways
  /// in which one tensor is packed. `spare` has room for `floats`.
  const float* get(const Tensor& weights, int layout, int64_t floats, float* spare,
                   const Pack& pack);

 private:
  struct Copy {
    size_t source_bytes = 0;
    bool unchanged_since_use = false;
    Scratch packed;
  };
  /// The weights' address, their first dimension, the layout and its size.
  using Key = std::tuple<uintptr_t, int64_t, int, int64_t>;

  bool is_declared(const Tensor& weights) const;

  std::map<uintptr_t, uintptr_t> declared_;  ///< The end of each declared range, by its start.
  std::map<Key, Copy> copies_;
};

}  // namespace limn::cpu
