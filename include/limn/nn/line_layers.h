// The layers of a line reader. Its convolutions run on a strip, as `ops::Strip` describes it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "limn/nn/layers.h"
#include "limn/nn/lstm.h"

namespace limn::nn {

/// A convolution that keeps the size, and then `ops::NormalizeAndPool`.
class LineBlock {
 public:
  struct Options {
    int64_t inputs = 0;
    int64_t outputs = 0;
    int64_t window = 3;
    bool normalizes = true;
    float slope = 0;  ///< Of the leaky ReLU; 1 leaves it out.
    bool learns_slopes = false;
    int64_t pool_columns = 1;
    int64_t pool_rows = 1;
    int64_t padded_inputs = inputs;
  };

  LineBlock(const Scope& scope, const std::string& name, const Options& options);
  Value operator()(Tape& tape, const Value& input, const ops::Strip& strip) const;

 private:
  Options options_;
  Conv2d convolution_;
  Parameter* gain_;
  Parameter& bias_;
  Parameter* slopes_;
};

/// One direction of a layer of `torch.nn.GRU`. It is built of elementwise ops, so it is slower than
/// the LSTM.
class Gru {
 public:
  Gru(const Scope& scope, const std::string& name, const Lstm::Options& options);
  /// As for `Lstm`.
  Value operator()(Tape& tape, const Value& input, const std::vector<int64_t>& step_rows) const;

 private:
  int64_t units_;
  Linear from_input_;
  Linear from_hidden_;
};

/// `gather_rows` for indices that take no row twice. `inverse` undoes them, and so carries the
/// gradient back.
Value reorder_rows(Tape& tape, const Value& input, const Tensor& indices, const Tensor& inverse);

/// The log-softmax of each row's first `classes` columns, in fp32.
Temporary log_softmax(Device& device, const Tensor& logits, int64_t classes);

struct CtcTargets {
  ops::Strip strip;
  Tensor labels;
  Tensor weights;  ///< fp32 [lines]: each line's share of the gradient
  int64_t classes = 0;
};
/// Returns each line's loss in fp32, and in training seeds the backward pass.
Temporary ctc_loss(Tape& tape, const Value& logits, const CtcTargets& targets);

}  // namespace limn::nn
