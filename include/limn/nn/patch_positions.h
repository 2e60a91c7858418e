#pragma once

#include <cstdint>
#include <string>

#include "limn/nn/tape.h"

namespace limn::nn {

/// Turns an image's patches into a Vision Transformer's tokens: a learnt one goes first, and each
/// gets its position's vector. Positions learnt for another number of patches are resized
/// bicubically, at every pass, so that they can be fine-tuned and saved as they were published.
class PatchPositions {
 public:
  struct Options {
    int64_t width = 0;
    int64_t learnt_side = 0;
    int64_t side = 0;
  };

  PatchPositions(const Scope& scope, const std::string& token_name, const std::string& table_name,
                 const Options& options);
  /// [n, side, side, width] to [n (1 + side side), width].
  Value operator()(Tape& tape, const Value& patches) const;

 private:
  Parameter& token_;
  Parameter& table_;
  Buffer resizing_;  ///< fp32 [tokens, the table's rows]
};

}  // namespace limn::nn
