#pragma once

#include <cstdint>
#include <vector>

#include "limn/nn/attention.h"

namespace limn::nn {

/// The self-attention keys and values of the tokens that have been decoded so far. Its memory is
/// allocated once, and a new token is written in place.
class KeyValueCache {
 public:
  struct Sizes {
    int64_t layers = 0;
    int64_t width = 0;
    int64_t hypotheses = 0;  ///< The batch size times the beam size.
    int64_t length = 0;      ///< The most tokens that one of them will have.
  };
  KeyValueCache(Device& device, const Sizes& sizes);

  /// Adds one token's [hypotheses, width] keys and values to a layer. Returns all of that layer's.
  KeyValues append(int64_t layer, const KeyValues& newest);
  /// For beam search: hypothesis i continues hypothesis `parents[i]`.
  void reorder(const Tensor& parents);

 private:
  struct Layer {
    Tensor keys;  ///< [hypotheses, length x width]
    Tensor values;
    int64_t filled = 0;
  };

  Device* device_;
  Sizes sizes_;
  Temporary memory_;
  std::vector<Layer> layers_;
  Tensor spare_;  ///< Receives a reordered tensor, and takes that tensor's old memory in exchange.
};

}  // namespace limn::nn
