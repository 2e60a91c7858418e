#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "limn/nn/tape.h"

namespace limn {

/// All that a search knows of a model: a batch of hypotheses that can each take one more token.
/// It starts with one hypothesis for each source. Every source always has as many as the others,
/// and they lie together.
class DecoderState {
 public:
  struct Step {
    nn::Value logits;     ///< [hypotheses, at least the number of classes]
    Temporary attention;  ///< fp32 [hypotheses, heads, source positions], if the model has any
  };

  virtual ~DecoderState() = default;
  /// Each hypothesis reads one token, and predicts the next.
  virtual Step step(const Tensor& tokens) = 0;
  /// Hypothesis i becomes a copy of hypothesis `parents[i]`.
  virtual void reorder(const Tensor& parents) = 0;
};

/// The most that a search will ask of a state, so that the state can allocate its cache once.
struct DecodeLimits {
  int64_t hypotheses = 0;
  int64_t steps = 0;
};

using StartDecoding = std::function<std::unique_ptr<DecoderState>(const DecodeLimits&)>;

/// Row i of the result is row `parents[i]` of `rows`, in the same type.
nn::Value reorder_rows(nn::Device& device, const nn::Value& rows, const Tensor& parents);

}  // namespace limn
