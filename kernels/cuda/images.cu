#include <array>
#include <cmath>

#include "cuda/kernels.h"
#include "cuda/launch.cuh"
#include "math/average_pool.h"

namespace limn::cuda {
namespace {

struct Position {
  int64_t image;
  int y;
  int x;
  int channel;
};

/// Addresses a tensor of [images, height, width, channels].
struct ImageLayout {
  int height;
  int width;
  int channels;

  explicit ImageLayout(const Tensor& tensor)
      : height(tensor.shape[1]), width(tensor.shape[2]), channels(tensor.shape[3]) {}

  __device__ Position position(int64_t offset) const {
    const int64_t pixel = offset / channels;
    const int64_t line = pixel / width;
    return {line / height, static_cast<int>(line % height), static_cast<int>(pixel % width),
            static_cast<int>(offset % channels)};
  }

  /// The offset of pixel (y, x) in the image and channel of `at`.
  __device__ int64_t offset(const Position& at, int y, int x) const {
    return ((at.image * height + y) * width + x) * channels + at.channel;
  }
};

template <class T>
struct PrepareBody {
  const uint8_t* pixels;
  const int32_t* corners;
  T* out;
  ImageLayout layout;
  int64_t size;
  std::array<float, 3> mean;
  std::array<float, 3> deviation;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position at = layout.position(i);
    const int y = corners[2 * at.image] + at.y;
    const int x = corners[2 * at.image + 1] + at.x;
    Floats<N> values{};
    // Constant subscripts keep the arrays in registers.
#pragma unroll
    for (int colour = 0; colour < 3; ++colour) {
      if (at.channel != colour / N * N) continue;
      const float pixel = pixels[((at.image * 3 + colour) * size + y) * size + x];
      values[colour % N] = (pixel - mean[colour]) / deviation[colour];
    }
    store(out + i, values);
  }
};

template <class T>
struct CutPatchesBody {
  const T* input;
  T* out;
  ImageLayout pixels;
  ImageLayout patches;
  int side;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position patch = patches.position(i);
    const int line = side * pixels.channels;
    const Position start{patch.image, 0, 0, patch.channel % line};
    store(out + i, load<N>(input + pixels.offset(start, patch.y * side + patch.channel / line,
                                                 patch.x * side)));
  }
};

/// Each lane's maximum, and which pixel of the image holds it.
template <int N>
struct Winners {
  Floats<N> values;
  int pixels[N];

  /// The part of `gradient` that goes to `pixel`.
  __device__ Floats<N> share_of(int pixel, Floats<N> gradient) const {
    for (int lane = 0; lane < N; ++lane) {
      if (pixels[lane] != pixel) gradient[lane] = 0;
    }
    return gradient;
  }
};

/// The backward pass finds the winners again, which is cheaper than storing them.
template <class T>
struct Windows {
  const T* input;
  ImageLayout in;
  ImageLayout out;
  int size;
  int stride;
  int padding;

  Windows(const Tensor& inputs, const Tensor& outputs, const ops::Pooling& pooling)
      : input(inputs.as<T>()),
        in(inputs),
        out(outputs),
        size(pooling.window),
        stride(pooling.params.stride),
        padding(pooling.params.padding) {}

  /// Whether every input lies in exactly one window.
  bool tile_the_input() const {
    return size == stride && padding == 0 && in.height % size == 0 && in.width % size == 0;
  }

  /// Finds the maxima in the window of output pixel (p, q).
  template <int N>
  __device__ Winners<N> winners(const Position& at, int p, int q) const {
    const int top = p * stride - padding;
    const int left = q * stride - padding;
    Winners<N> best;
    for (int lane = 0; lane < N; ++lane) {
      best.values[lane] = -INFINITY;
      best.pixels[lane] = max(top, 0) * in.width + max(left, 0);
    }
    for (int y = max(top, 0); y < min(top + size, in.height); ++y) {
      for (int x = max(left, 0); x < min(left + size, in.width); ++x) {
        const Floats<N> values = load<N>(input + in.offset(at, y, x));
        for (int lane = 0; lane < N; ++lane) {
          // A NaN beats any number, and the first NaN is never beaten.
          if (values[lane] <= best.values[lane] || isnan(best.values[lane])) continue;
          best.values[lane] = values[lane];
          best.pixels[lane] = y * in.width + x;
        }
      }
    }
    return best;
  }
};

template <class T>
struct PoolBody {
  Windows<T> windows;
  T* out;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position at = windows.out.position(i);
    store(out + i, windows.template winners<N>(at, at.y, at.x).values);
  }
};

/// Where the windows tile the input, as in VGG, each thread takes one window, so that every element
/// is read once.
template <class T>
struct TiledPoolBackwardBody {
  Windows<T> windows;
  const T* grad_output;
  T* grad_input;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position at = windows.out.position(i);
    const Floats<N> gradient = load<N>(grad_output + i);
    const Winners<N> best = windows.template winners<N>(at, at.y, at.x);
    for (int y = at.y * windows.size; y < (at.y + 1) * windows.size; ++y) {
      for (int x = at.x * windows.size; x < (at.x + 1) * windows.size; ++x) {
        store(grad_input + windows.in.offset(at, y, x),
              best.share_of(y * windows.in.width + x, gradient));
      }
    }
  }
};

/// For any other windows, each thread takes one input and collects from all the windows that cover
/// it.
template <class T>
struct PoolBackwardBody {
  Windows<T> windows;
  const T* grad_output;
  T* grad_input;

  __device__ int first_window(int coordinate) const {
    return max(coordinate + windows.padding - windows.size + windows.stride, 0) / windows.stride;
  }
  __device__ int last_window(int coordinate, int count) const {
    return min((coordinate + windows.padding) / windows.stride, count - 1);
  }

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position at = windows.in.position(i);
    Floats<N> sums{};
    for (int p = first_window(at.y); p <= last_window(at.y, windows.out.height); ++p) {
      for (int q = first_window(at.x); q <= last_window(at.x, windows.out.width); ++q) {
        const Floats<N> gradient = load<N>(grad_output + windows.out.offset(at, p, q));
        const Winners<N> best = windows.template winners<N>(at, p, q);
        sums += best.share_of(at.y * windows.in.width + at.x, gradient);
      }
    }
    store(grad_input + i, sums);
  }
};

template <class T>
struct AverageBody {
  const T* from;
  T* to;
  ImageLayout layout;
  math::Averaging how;

  template <int N>
  __device__ void operator()(Width<N>, int64_t i) const {
    const Position at = layout.position(i);
    const int64_t first_cell = at.image * how.from_height * how.from_width;
    Floats<N> sums{};
    how.for_each_source(at.y, at.x, [&](int64_t cell, float weight) {
      const Floats<N> values = load<N>(from + (first_cell + cell) * layout.channels + at.channel);
      for (int lane = 0; lane < N; ++lane) sums[lane] += weight * values[lane];
    });
    store(to + i, sums);
  }
};

void average(LaunchContext& context, const Tensor& from, const Tensor& to, bool backward) {
  with_real(to, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const AverageBody<T> body{from.as<T>(), out, ImageLayout(to),
                              math::averaging(from, to, backward)};
    for_each_pack(context, to.elements(), to.columns(), body, body.from, out);
  });
}

}  // namespace

void run(LaunchContext& context, const ops::AveragePool& op) {
  average(context, op.input, op.out, false);
}

void run(LaunchContext& context, const ops::AveragePoolBackward& op) {
  average(context, op.grad_output, op.grad_input, true);
}

void run(LaunchContext& context, const ops::PrepareImages& op) {
  with_real(op.out, [&](auto* out) {
    const PrepareBody<ElementOf<decltype(out)>> body{op.pixels.as<uint8_t>(),
                                                     op.corners.as<int32_t>(),
                                                     out,
                                                     ImageLayout(op.out),
                                                     op.pixels.columns(),
                                                     op.mean,
                                                     op.deviation};
    for_each_pack(context, op.out.elements(), op.out.columns(), body, out);
  });
}

void run(LaunchContext& context, const ops::CutPatches& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const CutPatchesBody<T> body{op.input.as<T>(), out, ImageLayout(op.input), ImageLayout(op.out),
                                 static_cast<int>(op.side)};
    for_each_pack(context, op.out.elements(), op.input.columns(), body, body.input, out);
  });
}

void run(LaunchContext& context, const ops::Pool2d& op) {
  with_real(op.out, [&](auto* out) {
    using T = ElementOf<decltype(out)>;
    const PoolBody<T> body{Windows<T>(op.input, op.out, op.pooling), out};
    for_each_pack(context, op.out.elements(), op.out.columns(), body, body.windows.input, out);
  });
}

void run(LaunchContext& context, const ops::Pool2dBackward& op) {
  with_real(op.grad_input, [&](auto* grad_input) {
    using T = ElementOf<decltype(grad_input)>;
    const Windows<T> windows(op.input, op.grad_output, op.pooling);
    const T* grad_output = op.grad_output.as<T>();
    const auto start = [&](const Tensor& over, const auto& body) {
      for_each_pack(context, over.elements(), over.columns(), body, windows.input, grad_output,
                    grad_input);
    };
    if (windows.tile_the_input()) {
      start(op.grad_output, TiledPoolBackwardBody<T>{windows, grad_output, grad_input});
    } else {
      start(op.grad_input, PoolBackwardBody<T>{windows, grad_output, grad_input});
    }
  });
}

}  // namespace limn::cuda
