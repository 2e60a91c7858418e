// Each block takes one row of logits. A row fits the L1 cache, so only its first pass reads memory.
#include <cmath>

#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "math/beam.h"
#include "math/log_probs.h"
#include "math/random.h"

namespace limn::cuda {
namespace {

/// The largest logit is kept apart from the logarithm, so that large logits lose no digits.
struct Softmax {
  float largest;
  float log_sum;

  __device__ float log_prob(float logit) const { return (logit - largest) - log_sum; }
};

/// This block's row.
template <int N, class T>
struct Row {
  T* logits;
  int64_t classes;

  __device__ Row(T* all, int64_t columns, int64_t class_count)
      : logits(all + blockIdx.x * columns), classes(class_count) {}

  __device__ float operator[](int64_t column) const { return static_cast<float>(logits[column]); }

  /// Calls `visit(column, logit)` for this thread's share of the classes.
  template <class Visit>
  __device__ void for_my_classes(const Visit& visit) const {
    stride_over<N>(classes, threadIdx.x, blockDim.x, [&](auto width, int64_t first) {
      constexpr int kWidth = decltype(width)::value;
      const Floats<kWidth> values = load<kWidth>(logits + first);
      for (int lane = 0; lane < kWidth; ++lane) visit(first + lane, values[lane]);
    });
  }

  __device__ Softmax softmax() const {
    float largest = -INFINITY;
    for_my_classes([&](int64_t, float logit) { largest = fmaxf(largest, logit); });
    largest = block_reduce(largest, Larger());
    float sum = 0;
    for_my_classes([&](int64_t, float logit) { sum += expf(logit - largest); });
    return {largest, logf(block_reduce(sum, Plus()))};
  }
};

template <int N, class T>
__global__ void cross_entropy(T* logits, int64_t columns, int64_t classes, const int32_t* targets,
                              const float* weights, float smoothing, float* losses) {
  const Row<N, T> row(logits, columns, classes);
  const int32_t target = targets[blockIdx.x];
  const bool live = target != ops::kNone;
  // Read before the barriers in softmax(), after which another thread may overwrite it.
  const float target_logit = live ? row[target] : 0.0F;
  const Softmax softmax = live ? row.softmax() : Softmax{};
  if (threadIdx.x == 0) losses[blockIdx.x] = live ? -softmax.log_prob(target_logit) : 0.0F;
  if (weights == nullptr) return;

  const float weight = weights[blockIdx.x];
  const float spread = smoothing / static_cast<float>(classes);
  const int64_t live_columns = live ? classes : 0;
  for (int64_t first = int64_t{threadIdx.x} * N; first < columns;
       first += int64_t{blockDim.x} * N) {
    Floats<N> values = load<N>(row.logits + first);
    for (int lane = 0; lane < N; ++lane) {
      const int64_t column = first + lane;
      const float wanted = spread + (column == target ? 1 - smoothing : 0.0F);
      const float error = expf(softmax.log_prob(values[lane])) - wanted;
      values[lane] = column < live_columns ? weight * error : 0.0F;
    }
    store(row.logits + first, values);
  }
}

template <int N, class T>
__global__ void mix_log_probs(const T* logits, int64_t columns, int64_t classes, float log_share,
                              bool add, float* mixture) {
  const Row<N, const T> row(logits, columns, classes);
  const Softmax softmax = row.softmax();
  float* out = mixture + blockIdx.x * columns;
  row.for_my_classes([&](int64_t column, float logit) {
    const float log_prob = softmax.log_prob(logit) + log_share;
    out[column] = add ? math::log_add(out[column], log_prob) : log_prob;
  });
}

struct BanBody {
  math::Ban ban;

  __device__ void operator()(Width<1>, int64_t row) const { ban.apply(row); }
};

/// Maps a score to an integer that sorts in the same order. A NaN becomes 0, below every number.
__device__ uint32_t order_of(float score) {
  constexpr uint32_t kSign = 0x80000000U;
  const uint32_t bits = __float_as_uint(score == 0 ? 0.0F : score);  // -0 ties with +0.
  return isnan(score) ? 0 : (bits & kSign) != 0 ? ~bits : bits | kSign;
}

/// Finds each threshold one bit at a time, which takes no sort.
__global__ void top_k_top_p_filter(float* log_probs, int64_t columns, int64_t classes, float count,
                                   float mass, float temperature) {
  const Row<1, float> row(log_probs, columns, classes);
  const auto total_from = [&](uint32_t least, const auto& amount) {
    float sum = 0;
    row.for_my_classes([&](int64_t, float x) { sum += order_of(x) >= least ? amount(x) : 0.0F; });
    return block_reduce(sum, Plus());
  };
  const auto highest_that_holds = [&](float needed, const auto& amount) {
    uint32_t least = 0;
    for (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
      if (total_from(least | bit, amount) >= needed) least |= bit;
    }
    return least;
  };

  uint32_t least = count < static_cast<float>(classes)
                       ? highest_that_holds(count, [](float) { return 1.0F; })
                       : 0;
  if (mass < 1) {
    const float largest = row.softmax().largest;
    const auto share = [&](float x) { return expf((x - largest) / temperature); };
    least = max(least, highest_that_holds(mass * total_from(least, share), share));
  }
  row.for_my_classes([&](int64_t column, float x) {
    if (order_of(x) < least) row.logits[column] = -INFINITY;
  });
}

/// A score and its column as one integer, larger for the better of two: the higher score, then the
/// lower column. A NaN ranks below every number but above zero, which stands for no candidate.
using Rank = unsigned long long;

__device__ Rank rank_of(float score, int64_t column) {
  return math::join(order_of(score), ~static_cast<uint32_t>(column));
}

__device__ int32_t column_of(Rank rank) { return static_cast<int32_t>(~rank); }

template <int N, class T>
__global__ void top_k(const T* logits, int64_t columns, int64_t classes, bool normalized, int64_t k,
                      int32_t* indices, float* log_probs) {
  const Row<N, const T> row(logits, columns, classes);
  const Softmax softmax = normalized ? Softmax{} : row.softmax();
  const auto my_best_below = [&](Rank limit) {
    Rank best = 0;
    row.for_my_classes([&](int64_t column, float logit) {
      const Rank rank = rank_of(logit, column);
      if (rank < limit && rank > best) best = rank;
    });
    return best;
  };

  // Each round takes the best of the threads' candidates, and only its owner looks for another.
  Rank candidate = my_best_below(~Rank{0});
  for (int64_t position = blockIdx.x * k; position < (blockIdx.x + 1) * k; ++position) {
    if (block_reduce(candidate, Larger()) != candidate) continue;
    indices[position] = column_of(candidate);
    log_probs[position] = softmax.log_prob(row[column_of(candidate)]);
    candidate = my_best_below(candidate);
  }
}

struct Noise {
  const int32_t* key;
  const int32_t* row_ids;
  uint32_t site;
  float temperature;
};

template <int N, class T>
__global__ void sample(const T* logits, int64_t columns, int64_t classes, bool normalized,
                       Noise noise, int32_t* indices, float* log_probs) {
  const Row<N, const T> row(logits, columns, classes);
  const Softmax softmax = normalized ? Softmax{} : row.softmax();
  const uint64_t draws = math::row_stream(noise.key, noise.site, noise.row_ids[blockIdx.x]);
  Rank best = 0;
  row.for_my_classes([&](int64_t column, float logit) {
    best = Larger()(best, rank_of(logit / noise.temperature + math::gumbel(draws, column), column));
  });
  const int32_t chosen = column_of(block_reduce(best, Larger()));
  if (threadIdx.x == 0) {
    indices[blockIdx.x] = chosen;
    log_probs[blockIdx.x] = softmax.log_prob(row[chosen]);
  }
}

struct ExtendBody {
  math::BeamStep step;

  __device__ void operator()(Width<1>, int64_t choice) const { step.place(choice); }
};

/// Short rows get fewer warps, which makes the block's reductions cheaper.
int64_t threads_for(const Tensor& logits) {
  constexpr int64_t kLeastLogitsPerThread = 16;
  return std::min<int64_t>(round_up(ceil_div(logits.columns(), kLeastLogitsPerThread), kWarpSize),
                           kBlockSize);
}

/// Calls `start(width, data, threads)`.
template <class Start>
void with_rows(const Tensor& logits, const Start& start) {
  const int64_t threads = threads_for(logits);
  with_real(logits, [&](auto* data) {
    with_width(
        logits.columns(), [&](auto width) { start(width, data, threads); }, data);
  });
}

}  // namespace

void run(LaunchContext& context, const ops::SoftmaxCrossEntropy& op) {
  with_rows(op.logits, [&](auto width, auto* logits, int64_t threads) {
    launch(context, cross_entropy<decltype(width)::value, ElementOf<decltype(logits)>>,
           op.logits.rows(), threads, logits, op.logits.columns(), op.classes,
           op.targets.as<int32_t>(), op.weights.as<float>(), op.smoothing, op.losses.as<float>());
  });
}

void run(LaunchContext& context, const ops::MixLogProbs& op) {
  with_rows(op.logits, [&](auto width, auto* logits, int64_t threads) {
    launch(context, mix_log_probs<decltype(width)::value, ElementOf<decltype(logits)>>,
           op.logits.rows(), threads, logits, op.logits.columns(), op.classes, std::log(op.share),
           op.add, op.out.as<float>());
  });
}

void run(LaunchContext& context, const ops::BanWords& op) {
  for_each(context, Width<1>(), op.log_probs.rows(), BanBody{math::Ban(op)});
}

void run(LaunchContext& context, const ops::TopKTopPFilter& op) {
  launch(context, top_k_top_p_filter, op.log_probs.rows(), threads_for(op.log_probs),
         op.log_probs.as<float>(), op.log_probs.columns(), op.classes, static_cast<float>(op.count),
         op.mass, op.temperature);
}

void run(LaunchContext& context, const ops::TopK& op) {
  with_rows(op.logits, [&](auto width, auto* logits, int64_t threads) {
    launch(context, top_k<decltype(width)::value, ElementOf<decltype(logits)>>, op.logits.rows(),
           threads, logits, op.logits.columns(), op.classes, op.normalized, op.indices.columns(),
           op.indices.as<int32_t>(), op.log_probs.as<float>());
  });
}

void run(LaunchContext& context, const ops::Sample& op) {
  const Noise noise{op.random.key.as<int32_t>(), op.random.row_ids.as<int32_t>(), op.random.site,
                    op.temperature};
  with_rows(op.logits, [&](auto width, auto* logits, int64_t threads) {
    launch(context, sample<decltype(width)::value, ElementOf<decltype(logits)>>, op.logits.rows(),
           threads, logits, op.logits.columns(), op.classes, op.normalized, noise,
           op.indices.as<int32_t>(), op.log_probs.as<float>());
  });
}

void run(LaunchContext& context, const ops::ExtendBeams& op) {
  for_each(context, Width<1>(), op.choices.elements(), ExtendBody{math::BeamStep(op)});
}

}  // namespace limn::cuda
