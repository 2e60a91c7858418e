#include <cmath>

#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "math/gelu.h"
#include "math/random.h"

namespace limn::cuda {
namespace {

template <class T>
struct FillBody {
  T* out;
  float value;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    Floats<N> values;
    for (int lane = 0; lane < N; ++lane) values[lane] = value;
    store(out + i, values);
  }
};

template <class In, class Out>
struct CopyBody {
  const In* in;
  Out* out;
  bool add;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    store_or_add(out + i, load<N>(in + i), add);
  }
};

template <class T>
struct EpilogueBody {
  T* values;
  const T* bias;
  int64_t columns;
  int64_t stride;
  bool relu;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    T* own = values + i / columns * stride + i % columns;
    Floats<N> x = load<N>(own);
    if (bias != nullptr) x += load<N>(bias + i % columns);
    for (int lane = 0; lane < N; ++lane) {
      if (relu && x[lane] < 0) x[lane] = 0;  // Unlike fmaxf, this keeps a NaN.
    }
    store(own, x);
  }
};

__device__ float normal_cumulative(float x) { return 0.5F * erfcf(-0.70710678F * x); }

struct Gelu {
  __device__ static float value(float x) { return x * normal_cumulative(x); }
  __device__ static float derivative(float x) {
    const float density = 0.39894228F * expf(-0.5F * x * x);
    return normal_cumulative(x) + x * density;
  }
};

struct Sigmoid {
  __device__ static float value(float x) { return 1.0F / (1.0F + expf(-x)); }
  __device__ static float derivative(float x) {
    const float y = value(x);
    return y * (1.0F - y);
  }
};

struct Tanh {
  __device__ static float value(float x) { return tanhf(x); }
  __device__ static float derivative(float x) {
    const float y = value(x);
    return 1.0F - y * y;
  }
};

struct Softplus {
  __device__ static float value(float x) { return fmaxf(x, 0) + log1pf(expf(-fabsf(x))); }
  __device__ static float derivative(float x) { return Sigmoid::value(x); }
};

// In these two, 1 - y is computed as a sigmoid, since the difference would cancel for a large x.

struct Silu {
  __device__ static float value(float x) { return x * Sigmoid::value(x); }
  __device__ static float derivative(float x) {
    const float y = Sigmoid::value(x);
    return y + x * y * Sigmoid::value(-x);
  }
};

struct TanhGelu {
  __device__ static float gate(float x) {
    return Sigmoid::value(x * (math::kGeluLinear + math::kGeluCubic * x * x));
  }
  __device__ static float value(float x) { return x * gate(x); }
  __device__ static float derivative(float x) {
    const float y = gate(x);
    return y + x * y * gate(-x) * (math::kGeluLinear + 3 * math::kGeluCubic * x * x);
  }
};

/// Calls `action` with one of the structs above, so that each gets a kernel of its own.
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

template <class Function, class T>
struct ActivationBody {
  const T* in;
  T* out;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    Floats<N> x = load<N>(in + i);
    for (int lane = 0; lane < N; ++lane) x[lane] = Function::value(x[lane]);
    store(out + i, x);
  }
};

template <class Function, class T>
struct ActivationBackwardBody {
  const T* input;
  T* gradient;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Floats<N> x = load<N>(input + i);
    Floats<N> g = load<N>(gradient + i);
    for (int lane = 0; lane < N; ++lane) g[lane] *= Function::derivative(x[lane]);
    store(gradient + i, g);
  }
};

template <class T>
struct SwiGluBody {
  const T* in;
  T* out;
  int64_t half;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t at = i + i / half * half;
    const Floats<N> gate = load<N>(in + at);
    Floats<N> x = load<N>(in + at + half);
    for (int lane = 0; lane < N; ++lane) x[lane] *= Silu::value(gate[lane]);
    store(out + i, x);
  }
};

template <class T>
struct SwiGluBackwardBody {
  const T* input;
  const T* grad_output;
  T* grad_input;
  int64_t half;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const int64_t at = i + i / half * half;
    const Floats<N> gate = load<N>(input + at);
    Floats<N> x = load<N>(input + at + half);
    Floats<N> g = load<N>(grad_output + i);
    for (int lane = 0; lane < N; ++lane) {
      x[lane] *= g[lane] * Silu::derivative(gate[lane]);
      g[lane] *= Silu::value(gate[lane]);
    }
    store(grad_input + at, x);
    store(grad_input + at + half, g);
  }
};

template <class T>
struct MultiplyBody {
  const T* a;
  const T* b;
  T* out;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    Floats<N> x = load<N>(a + i);
    const Floats<N> y = load<N>(b + i);
    for (int lane = 0; lane < N; ++lane) x[lane] *= y[lane];
    store(out + i, x);
  }
};

template <class T>
struct DropoutBody {
  const T* in;
  T* out;
  int64_t columns;
  float probability;
  const int32_t* key;
  const int32_t* row_ids;
  uint32_t site;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const uint64_t draws = math::row_stream(key, site, row_ids[i / columns]);
    Floats<N> x = load<N>(in + i);
    for (int lane = 0; lane < N; ++lane) {
      x[lane] *= math::dropout_factor(draws, i % columns + lane, probability);
    }
    store(out + i, x);
  }
};

}  // namespace

void run(LaunchContext& context, const ops::Fill& op) {
  with_real(op.out, [&](auto* out) {
    const FillBody<ElementOf<decltype(out)>> body{out, op.value};
    for_each_pack(context, op.out.elements(), kFlat, body, out);
  });
}

void run(LaunchContext& context, const ops::Copy& op) {
  with_reals(op.in, op.out, [&](auto* in, auto* out) {
    const CopyBody<ElementOf<decltype(in)>, ElementOf<decltype(out)>> body{in, out, op.add};
    for_each_pack(context, op.out.elements(), kFlat, body, in, out);
  });
}

void run_epilogue(LaunchContext& context, const Tensor& values, const Tensor& bias, bool relu) {
  with_real(values, [&](auto* data) {
    using T = ElementOf<decltype(data)>;
    const EpilogueBody<T> body{data, bias.as<T>(), values.columns(), values.row_stride(), relu};
    for_each_pack(context, values.elements(), row_divisor(values), body, data, body.bias);
  });
}

void run(LaunchContext& context, const ops::Relu& op) {
  run_epilogue(context, op.values, {}, true);
}

void run(LaunchContext& context, const ops::Activation& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    with_function(op.function, [&](auto function) {
      const ActivationBody<decltype(function), T> body{op.in.as<T>(), out};
      for_each_pack(context, op.out.elements(), kFlat, body, body.in, out);
    });
  });
}

void run(LaunchContext& context, const ops::ActivationBackward& op) {
  with_real(op.gradient, [&](auto* gradient) {
    using T = ElementOf<decltype(gradient)>;
    with_function(op.function, [&](auto function) {
      const ActivationBackwardBody<decltype(function), T> body{op.input.as<T>(), gradient};
      for_each_pack(context, op.gradient.elements(), kFlat, body, body.input, gradient);
    });
  });
}

void run(LaunchContext& context, const ops::SwiGlu& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const SwiGluBody<T> body{op.in.as<T>(), out, op.out.columns()};
    for_each_pack(context, op.out.elements(), body.half, body, body.in, out);
  });
}

void run(LaunchContext& context, const ops::SwiGluBackward& op) {
  with_real(op.grad_input, [&](auto* grad_input) {
    using T = ElementOf<decltype(grad_input)>;
    const SwiGluBackwardBody<T> body{op.input.as<T>(), op.grad_output.as<T>(), grad_input,
                                     op.grad_output.columns()};
    for_each_pack(context, op.grad_output.elements(), body.half, body, body.input, body.grad_output,
                  grad_input);
  });
}

void run(LaunchContext& context, const ops::Multiply& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const MultiplyBody<T> body{op.a.as<T>(), op.b.as<T>(), out};
    for_each_pack(context, op.out.elements(), kFlat, body, body.a, body.b, out);
  });
}

void run(LaunchContext& context, const ops::Dropout& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const DropoutBody<T> body{op.in.as<T>(),
                              out,
                              op.out.columns(),
                              op.probability,
                              op.random.key.as<int32_t>(),
                              op.random.row_ids.as<int32_t>(),
                              op.random.site};
    for_each_pack(context, op.out.elements(), body.columns, body, body.in, out);
  });
}

}  // namespace limn::cuda
