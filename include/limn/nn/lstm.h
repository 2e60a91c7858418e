#pragma once

#include <span>
#include <string>
#include <vector>

#include "limn/nn/tape.h"

namespace limn::nn {

/// Rows that are packed by time, as in PyTorch's PackedSequence. The first rows of each step go on
/// to the next.
class PackedSteps {
 public:
  explicit PackedSteps(std::span<const int64_t> step_rows);

  int64_t count() const { return std::ssize(rows_); }
  int64_t rows() const { return starts_.back(); }
  int64_t rows_at(int64_t t) const { return rows_[t]; }
  /// Step t's rows of a packed tensor.
  Tensor at(const Tensor& packed, int64_t t) const { return packed.slice(starts_[t], rows_[t]); }
  /// The rows of step t - 1 that go on to step t; absent at step 0.
  Tensor before(const Tensor& packed, int64_t t) const {
    return t == 0 ? Tensor() : packed.slice(starts_[t - 1], rows_[t]);
  }
  /// The row that comes before each row after step 0. With only that step, it is one row of zeros.
  Temporary all_before(Device& device, const Tensor& packed) const;

 private:
  std::vector<int64_t> rows_;
  std::vector<int64_t> starts_{0};
};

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

  class Unrolled;
  class Bidirectional;

  Lstm(const Scope& scope, const std::string& name, const Options& options);

  /// Whole sequences from a zero state, packed by time. Returns the hidden states in that order.
  Value operator()(Tape& tape, const Value& input, const std::vector<int64_t>& step_rows) const;

  State zero_state(Device& device, int64_t rows) const;
  /// For decoding, so it has no gradient.
  State step(Device& device, const Value& input, const State& previous) const;

  // The input may come in parts, each of which is the columns from `first_column` on. A part that
  // is known beforehand can so be multiplied once, for all steps.

  /// Returns the part's product, with the input's bias, as fp32 [rows, 4 x units].
  Temporary start_gates(Device& device, const Tensor& part, int64_t first_column = 0) const;
  /// Writes the same into `gates`.
  void start_gates(Device& device, const Tensor& part, int64_t first_column,
                   const Tensor& gates) const;
  void add_to_gates(Device& device, const Tensor& part, int64_t first_column,
                    const Tensor& gates) const;
  /// Writes or adds to the part's gradient.
  void pass_back(Device& device, const Tensor& grad_gates, int64_t first_column,
                 const Tensor& grad_part, bool add) const;
  void pass_back(Tape& tape, const Tensor& grad_gates, int64_t first_column,
                 const Value& part) const;

  int64_t units() const { return units_; }
  std::vector<Parameter*> parameters() const {
    return {&weight_ih_, &weight_hh_, &bias_ih_, &bias_hh_};
  }

 private:
  void advance(Device& device, const Tensor& gates, const Tensor& previous_hidden,
               const Tensor& previous_cell, const Tensor& hidden, const Tensor& cell) const;

  int64_t units_;
  Parameter& weight_ih_;
  Parameter& weight_hh_;
  Parameter& bias_ih_;
  Parameter& bias_hh_;
};

/// One pass of a layer over packed steps, for a loop in which a step's input may depend on the step
/// before. It keeps what the backward pass needs, so that each weight's gradient is one product.
class Lstm::Unrolled {
 public:
  /// Each of these has a row for each packed row. The caller puts a step's input into its `gates`
  /// before the step, which writes its `hiddens`. Those may be strided.
  Unrolled(const Lstm& layer, Device& device, PackedSteps steps, Temporary gates,
           Temporary hiddens);

  const Tensor& gates() const { return gates_; }
  const Tensor& hiddens() const { return hiddens_; }
  void step(int64_t t) const;

  /// The way back through time.
  class Backward {
   public:
    /// Each step adds its share to the step before it in `grad_hiddens`, which may be strided.
    Backward(const Unrolled& pass, const Tensor& grad_hiddens);

    /// Returns the gradient of step t's gates.
    Tensor step(int64_t t) const;
    const Tensor& grad_gates() const { return grad_gates_; }

    /// A part of the input, and the gates' gradient, whose last rows are those that it fed.
    struct Part {
      Tensor rows;
      int64_t first_column = 0;
      Tensor grad_gates;
    };
    /// Call this after the last step, with parts that make up the whole input.
    void add_parameter_gradients(Tape& tape, std::initializer_list<Part> parts) const;

   private:
    const Unrolled& pass_;
    Tensor grad_hiddens_;
    Temporary grad_gates_;
    Temporary grad_cell_;
  };

 private:
  const Lstm* layer_;
  Device* device_;
  PackedSteps steps_;
  Temporary gates_;
  Temporary hiddens_;
  Temporary cells_;
};

/// A layer of a bidirectional `torch.nn.LSTM`, on a strip whose lines have gaps between them.
class Lstm::Bidirectional {
 public:
  Bidirectional(const Scope& scope, const std::string& name, Options options);
  /// The input must be finite in the gaps too.
  Value operator()(Tape& tape, const Value& input, const ops::Strip& strip) const;

 private:
  std::vector<Lstm> directions_;
};

}  // namespace limn::nn
