#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "limn/nn/tape.h"

namespace limn {

/// Both are int32 [hypotheses].
struct NextTokens {
  Tensor tokens;
  Tensor sources;  ///< The source that each hypothesis is about.
};

/// All that a search knows of a model: a batch of hypotheses that can each take one more token.
/// It starts with one hypothesis for each source. On a GPU, a state that only runs ops, and never
/// uploads or downloads, has its steps replayed as a CUDA graph.
class DecoderState {
 public:
  struct Step {
    nn::Value logits;     ///< [hypotheses, at least the number of classes]
    Temporary attention;  ///< fp32 [hypotheses, heads, source positions], if the model has any
  };

  virtual ~DecoderState() = default;
  /// Each hypothesis reads one token, and predicts the next.
  virtual Step step(const NextTokens& next) = 0;
  /// Hypothesis i becomes a copy of hypothesis `parents[i]`. Those that are not named end.
  virtual void reorder(const Tensor& parents) = 0;
};

/// The most that a search will ask of a state, so that the state can allocate its cache once.
struct DecodeLimits {
  int64_t hypotheses = 0;
  int64_t steps = 0;
};

using StartDecoding = std::function<std::unique_ptr<DecoderState>(const DecodeLimits&)>;

/// The indices from 0 to `count`, as the sources of a state that has just started.
Temporary upload_range(nn::Device& device, int64_t count);

/// Row i of the result is row `parents[i]` of `rows`, in the same type.
nn::Value reorder_rows(nn::Device& device, const nn::Value& rows, const Tensor& parents);
/// The same for int32 [rows]. A parent of kNone gives 0.
Temporary reorder_indices(nn::Device& device, const Tensor& indices, const Tensor& parents);

}  // namespace limn
