#include <algorithm>
#include <vector>

#include "cpu/kernels.h"
#include "math/gelu.h"
#include "math/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/basics.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// Calls `body(index, lanes)` for each vector of a flat array, on all threads.
template <class Body>
void for_all_vectors(int64_t elements, const Body& body) {
  for_each_block(elements,
                 [&](int64_t first, int64_t end) { for_each_vector(first, end, Body(body)); });
}

/// The standard normal distribution at `x`.
struct Normal {
  Vec density;
  Vec cumulative;

  /// The tail is Abramowitz and Stegun's 26.2.17, which is good to 7.5e-8.
  HWY_INLINE explicit Normal(Vec x)
      : density(splat(0.3989422804F) * exponential(splat(-0.5F) * x * x)) {
    const Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.2316419F), splat(1));
    Vec sum = splat(1.330274429F);
    for (const float term : {-1.821255978F, 1.781477937F, -0.356563782F, 0.319381530F}) {
      sum = hn::MulAdd(sum, t, splat(term));
    }
    const Vec tail = density * sum * t;
    cumulative = hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
  }
};

struct Gelu {
  static HWY_INLINE Vec value(Vec x) { return x * Normal(x).cumulative; }
  static HWY_INLINE Vec derivative(Vec x) {
    const Normal normal(x);
    return hn::MulAdd(x, normal.density, normal.cumulative);
  }
};

struct Sigmoid {
  static HWY_INLINE Vec value(Vec x) { return sigmoid(x); }
  static HWY_INLINE Vec derivative(Vec x) {
    const Vec y = sigmoid(x);
    return y * (splat(1) - y);
  }
};

struct Tanh {
  static HWY_INLINE Vec value(Vec x) { return fast_tanh(x); }
  static HWY_INLINE Vec derivative(Vec x) {
    const Vec y = fast_tanh(x);
    return splat(1) - y * y;
  }
};

struct Softplus {
  static HWY_INLINE Vec value(Vec x) {
    const Vec rest = hn::Log1p(kFloats, exponential(hn::Neg(hn::Abs(x))));
    return hn::IfThenZeroElse(x < splat(0), x) + rest;
  }
  static HWY_INLINE Vec derivative(Vec x) { return sigmoid(x); }
};

// In these two, 1 - y is computed as a sigmoid, since the difference would cancel for a large x.

struct Silu {
  static HWY_INLINE Vec value(Vec x) { return x / (splat(1) + exponential(hn::Neg(x))); }
  static HWY_INLINE Vec derivative(Vec x) {
    const Vec y = sigmoid(x);
    return hn::MulAdd(x * y, sigmoid(hn::Neg(x)), y);
  }
};

struct TanhGelu {
  static HWY_INLINE Vec argument(Vec x) {
    return x * hn::MulAdd(x * x, splat(math::kGeluCubic), splat(math::kGeluLinear));
  }
  static HWY_INLINE Vec value(Vec x) { return x / (splat(1) + exponential(hn::Neg(argument(x)))); }
  static HWY_INLINE Vec derivative(Vec x) {
    const Vec y = sigmoid(argument(x));
    const Vec slope = hn::MulAdd(x * x, splat(3 * math::kGeluCubic), splat(math::kGeluLinear));
    return hn::MulAdd(x * y * sigmoid(hn::Neg(argument(x))), slope, y);
  }
};

/// Calls `action` with one of the structs above, so that each gets a loop without branches.
template <class Action>
void with_function(ops::ActivationFunction function, const Action& action) {
  switch (function) {
    case ops::ActivationFunction::kGelu:
      return action(Gelu());
    case ops::ActivationFunction::kSigmoid:
      return action(Sigmoid());
    case ops::ActivationFunction::kTanh:
      return action(Tanh());
    case ops::ActivationFunction::kTanhGelu:
      return action(TanhGelu());
    case ops::ActivationFunction::kSoftplus:
      return action(Softplus());
  }
}

}  // namespace

void fill(const ops::Fill& op) {
  for_all_vectors(op.out.elements(),
                  [out = op.out.as<float>(), value = op.value](int64_t i, auto lanes) {
                    lanes.put(splat(value), out + i);
                  });
}

void copy(const ops::Copy& op) {
  const auto* in = op.in.as<float>();
  auto* out = op.out.as<float>();
  for_all_vectors(op.in.elements(), [in, out, add = op.add](int64_t i, auto lanes) {
    lanes.put(add ? lanes.get(out + i) + lanes.get(in + i) : lanes.get(in + i), out + i);
  });
}

void column_sum(const ops::ColumnSum& op) {
  // Summing in blocks also keeps the rounding error small over a feature map's million rows.
  const int64_t rows = op.in.rows();
  const int64_t columns = op.in.columns();
  const int64_t block_rows = std::max<int64_t>(64, ceil_div(rows, 1024));
  const int64_t blocks = ceil_div(rows, block_rows);
  std::vector<float> partial(blocks * columns);
  for_each_index(blocks, op.in.elements(), [&](int64_t block) {
    float* sums = &partial[block * columns];
    for (int64_t row = block * block_rows; row < std::min(rows, (block + 1) * block_rows); ++row) {
      const float* values = row_of(op.in, row);
      const float* factors = op.factors ? op.factors.as<float>() + row * columns : nullptr;
      for_each_vector(0, columns, [=](int64_t c, auto lanes) {
        const Vec factor = factors != nullptr ? lanes.get(factors + c) : splat(1);
        lanes.put(hn::MulAdd(lanes.get(values + c), factor, lanes.get(sums + c)), sums + c);
      });
    }
  });
  auto* out = op.out.as<float>();
  for (int64_t c = 0; c < columns; ++c) {
    double total = op.add ? out[c] : 0;
    for (int64_t block = 0; block < blocks; ++block) total += partial[block * columns + c];
    out[c] = static_cast<float>(total);
  }
}

void relu(const ops::Relu& op) {
  for_all_vectors(op.values.elements(), [values = op.values.as<float>()](int64_t i, auto lanes) {
    const Vec value = lanes.get(values + i);
    lanes.put(hn::IfThenZeroElse(value < splat(0), value), values + i);
  });
}

void relu_backward(const ops::ReluBackward& op) {
  const auto* output = op.output.as<float>();
  auto* gradient = op.gradient.as<float>();
  for_all_vectors(op.output.elements(), [=](int64_t i, auto lanes) {
    lanes.put(hn::IfThenElseZero(lanes.get(output + i) > splat(0), lanes.get(gradient + i)),
              gradient + i);
  });
}

void activation(const ops::Activation& op) {
  const auto* in = op.in.as<float>();
  auto* out = op.out.as<float>();
  with_function(op.function, [&]<class Function>(Function) {
    for_all_vectors(op.in.elements(), [=](int64_t i, auto lanes) LIMN_INLINE {
      lanes.put(Function::value(lanes.get(in + i)), out + i);
    });
  });
}

void activation_backward(const ops::ActivationBackward& op) {
  const auto* input = op.input.as<float>();
  auto* gradient = op.gradient.as<float>();
  with_function(op.function, [&]<class Function>(Function) {
    for_all_vectors(op.input.elements(), [=](int64_t i, auto lanes) LIMN_INLINE {
      lanes.put(lanes.get(gradient + i) * Function::derivative(lanes.get(input + i)), gradient + i);
    });
  });
}

void swiglu(const ops::SwiGlu& op) {
  const int64_t half = op.out.columns();
  for_each_index(op.in.rows(), op.in.elements(), [&](int64_t row) {
    const float* in = row_of(op.in, row);
    float* out = row_of(op.out, row);
    for_each_vector(0, half, [=](int64_t c, auto lanes) LIMN_INLINE {
      lanes.put(Silu::value(lanes.get(in + c)) * lanes.get(in + half + c), out + c);
    });
  });
}

void swiglu_backward(const ops::SwiGluBackward& op) {
  const int64_t half = op.grad_output.columns();
  for_each_index(op.input.rows(), op.input.elements(), [&](int64_t row) {
    const float* in = row_of(op.input, row);
    const float* gradients = row_of(op.grad_output, row);
    float* out = row_of(op.grad_input, row);
    for_each_vector(0, half, [=](int64_t c, auto lanes) LIMN_INLINE {
      const Vec gate = lanes.get(in + c);
      const Vec gradient = lanes.get(gradients + c);
      lanes.put(gradient * lanes.get(in + half + c) * Silu::derivative(gate), out + c);
      lanes.put(gradient * Silu::value(gate), out + half + c);
    });
  });
}

void multiply(const ops::Multiply& op) {
  const auto* a = op.a.as<float>();
  const auto* b = op.b.as<float>();
  auto* out = op.out.as<float>();
  for_all_vectors(op.out.elements(), [=](int64_t i, auto lanes) {
    lanes.put(lanes.get(a + i) * lanes.get(b + i), out + i);
  });
}

void rotate(const ops::Rotate& op) {
  const int64_t half = op.angles.columns() / 2;
  for_each_index(op.values.rows(), op.values.elements(), [&](int64_t row) {
    const float* angles = row_of(op.angles, row);
    const float direction = op.inverse ? -1 : 1;
    for (int64_t first = 0; first < op.values.columns(); first += 2 * half) {
      float* head = row_of(op.values, row) + first;
      for_each_vector(0, half, [=](int64_t i, auto lanes) LIMN_INLINE {
        const Vec cosine = lanes.get(angles + i);
        const Vec sine = lanes.get(angles + half + i) * splat(direction);
        const Vec x = lanes.get(head + i);
        const Vec y = lanes.get(head + half + i);
        lanes.put(hn::NegMulAdd(y, sine, x * cosine), head + i);
        lanes.put(hn::MulAdd(x, sine, y * cosine), head + half + i);
      });
    }
  });
}

/// The compiler vectorises the generator that the GPU uses too, so the two draw the same masks.
void dropout(const ops::Dropout& op) {
  for_each_index(op.in.rows(), op.in.elements(), [&](int64_t row) {
    const uint64_t stream = math::row_stream(op.random.key.as<int32_t>(), op.random.site,
                                             op.random.row_ids.as<int32_t>()[row]);
    const int64_t columns = op.in.columns();
    const float probability = op.probability;
    const float* in = row_of(op.in, row);
    float* out = row_of(op.out, row);
#pragma omp simd
    for (int64_t c = 0; c < columns; ++c) {
      out[c] = in[c] * math::dropout_factor(stream, c, probability);
    }
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(fill);
void run(const ops::Fill& op) { HWY_DYNAMIC_DISPATCH(fill)(op); }

HWY_EXPORT(copy);
void run(const ops::Copy& op) { HWY_DYNAMIC_DISPATCH(copy)(op); }

HWY_EXPORT(column_sum);
void run(const ops::ColumnSum& op) { HWY_DYNAMIC_DISPATCH(column_sum)(op); }

HWY_EXPORT(relu);
void run(const ops::Relu& op) { HWY_DYNAMIC_DISPATCH(relu)(op); }

HWY_EXPORT(relu_backward);
void run(const ops::ReluBackward& op) {
  if (op.grad_pooled)
    run(ops::Pool2dBackward{op.output, op.grad_pooled, op.gradient, ops::kMaxPool2x2});
  HWY_DYNAMIC_DISPATCH(relu_backward)(op);
  if (op.grad_bias) run(ops::ColumnSum{.in = op.gradient, .out = op.grad_bias, .add = op.add});
}

HWY_EXPORT(dropout);
void run(const ops::Dropout& op) { HWY_DYNAMIC_DISPATCH(dropout)(op); }

HWY_EXPORT(activation);
void run(const ops::Activation& op) { HWY_DYNAMIC_DISPATCH(activation)(op); }

HWY_EXPORT(activation_backward);
void run(const ops::ActivationBackward& op) { HWY_DYNAMIC_DISPATCH(activation_backward)(op); }

HWY_EXPORT(swiglu);
void run(const ops::SwiGlu& op) { HWY_DYNAMIC_DISPATCH(swiglu)(op); }

HWY_EXPORT(swiglu_backward);
void run(const ops::SwiGluBackward& op) { HWY_DYNAMIC_DISPATCH(swiglu_backward)(op); }

HWY_EXPORT(rotate);
void run(const ops::Rotate& op) { HWY_DYNAMIC_DISPATCH(rotate)(op); }

HWY_EXPORT(multiply);
void run(const ops::Multiply& op) { HWY_DYNAMIC_DISPATCH(multiply)(op); }

}  // namespace limn::cpu
#endif
