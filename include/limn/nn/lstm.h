#pragma once

#include <string>
#include <vector>

#include "limn/nn/tape.h"

namespace limn::nn {

/// One layer, with the parameters of `torch.nn.LSTM` or `LSTMCell`.
class Lstm {
 public:
  struct State {
    Value hidden;
    Value cell;
  };

  struct Options {
    int64_t inputs = 0;
    int64_t units = 0;
    float forget_bias = 0;  ///< Is added to the forget gates' first biases.
    std::string suffix;     ///< Of each parameter's name: "_l0".
  };

  Lstm(const Scope& scope, const std::string& name, const Options& options);

  /// Whole sequences from a zero state. Rows are packed by time: `step_rows[t]` rows for step t, of
  /// which the first ones go on to the next step. Returns the hidden states in the same order.
  Value operator()(Tape& tape, const Value& input, const std::vector<int64_t>& step_rows) const;

  State zero_state(Device& device, int64_t rows) const;
  /// For decoding, and for inputs that depend on the step before.
  State step(Tape& tape, const Value& input, const State& previous) const;

 private:
  struct Trace;

  std::vector<Parameter*> parameters() const {
    return {&weight_ih_, &weight_hh_, &bias_ih_, &bias_hh_};
  }
  Temporary input_gates(Device& device, const Tensor& input) const;
  void advance(Device& device, const Tensor& gates, const Tensor& previous_hidden,
               const Tensor& previous_cell, const Tensor& hidden, const Tensor& cell) const;
  Temporary gate_gradients(Device& device, const Trace& trace, const Tensor& grad_hidden) const;
  static Temporary earlier_hiddens(Device& device, const Trace& trace);
  /// `previous` is the hidden states before the last rows of `grad_gates`.
  void parameter_gradients(Tape& tape, const Tensor& grad_gates, const Tensor& input,
                           const Tensor& previous) const;

  int64_t units_;
  Parameter& weight_ih_;
  Parameter& weight_hh_;
  Parameter& bias_ih_;
  Parameter& bias_hh_;
};

}  // namespace limn::nn
