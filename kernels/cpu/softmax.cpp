#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/kernels.h"
#include "math/beam.h"
#include "math/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

constexpr float kLowest = -std::numeric_limits<float>::infinity();

/// Turns logits into log-probabilities. The two terms stay apart because adding them would round
/// away a small loss beside a large logit.
struct Normalizer {
  float largest;
  float log_sum;

  float log_prob(float logit) const { return logit - largest - log_sum; }
};

/// If `shifted` is given, it receives exp(logit - largest); it may be `logits`.
Normalizer normalizer(const float* logits, int64_t classes, float* shifted = nullptr) {
  Vec largest = splat(kLowest);
  for_each_vector(0, classes, [&](int64_t c, auto lanes) LIMN_INLINE {
    largest = hn::Max(largest, lanes.get(logits + c, kLowest));
  });
  largest = hn::MaxOfLanes(kFloats, largest);

  const double total = sum_of(0, classes, [&](int64_t c, auto lanes) LIMN_INLINE {
    const Vec terms = exponential(lanes.get(logits + c, kLowest) - largest);
    if (shifted != nullptr) lanes.put(terms, shifted + c);
    return terms;
  });
  return {hn::GetLane(largest), static_cast<float>(std::log(total))};
}

/// Fills `best` with the classes of the `k` largest logits, in order. A NaN ranks lowest.
void find_best(const float* logits, int32_t classes, int64_t k, int32_t* best) {
  const auto rank = [&](int32_t c) { return std::isnan(logits[c]) ? kLowest : logits[c]; };
  const auto ahead = [&](int32_t a, int32_t b) { return rank(a) > rank(b); };
  const auto insert = [&](int32_t c, int64_t place) {
    for (; place > 0 && ahead(c, best[place - 1]); --place) best[place] = best[place - 1];
    best[place] = c;
  };
  for (int32_t c = 0; c < k; ++c) insert(c, c);
  for_each_vector(k, classes, [&](int64_t first, auto lanes) LIMN_INLINE {
    if (hn::AllFalse(kFloats, lanes.get(logits + first, kLowest) > splat(rank(best[k - 1]))))
      return;
    for (int32_t c = first; c < std::min<int64_t>(classes, first + kLanes); ++c) {
      if (ahead(c, best[k - 1])) insert(c, k - 1);
    }
  });
}

}  // namespace

void cross_entropy(const ops::SoftmaxCrossEntropy& op) {
  const int64_t columns = op.logits.columns();
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    float* logits = row_of(op.logits, row);
    const int32_t target = op.targets.as<int32_t>()[row];
    if (target == ops::kNone) {
      op.losses.as<float>()[row] = 0;
      if (op.weights) std::fill_n(logits, columns, 0.0F);
      return;
    }
    const float target_logit = logits[target];
    const Normalizer norm = normalizer(logits, op.classes, op.weights ? logits : nullptr);
    op.losses.as<float>()[row] = -norm.log_prob(target_logit);
    if (!op.weights) return;

    const float weight = op.weights.as<float>()[row];
    const float scale = weight * std::exp(-norm.log_sum);
    for_each_vector(0, op.classes, [=](int64_t c, auto lanes) {
      lanes.put(lanes.get(logits + c) * splat(scale), logits + c);
    });
    logits[target] -= weight;
    std::fill(logits + op.classes, logits + columns, 0.0F);
  });
}

void top_k(const ops::TopK& op) {
  const int64_t k = op.indices.columns();
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    const float* logits = row_of(op.logits, row);
    int32_t* best = op.indices.as<int32_t>() + row * k;
    find_best(logits, op.classes, k, best);
    const Normalizer norm = normalizer(logits, op.classes);
    for (int64_t i = 0; i < k; ++i) row_of(op.log_probs, row)[i] = norm.log_prob(logits[best[i]]);
  });
}

void sample(const ops::Sample& op) {
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    const float* logits = row_of(op.logits, row);
    const uint64_t stream = math::row_stream(op.random.key.as<int32_t>(), op.random.site,
                                             op.random.row_ids.as<int32_t>()[row]);
    int32_t chosen = 0;
    float best = kLowest;
    for (int32_t c = 0; c < op.classes; ++c) {
      const float score = logits[c] / op.temperature + math::gumbel(stream, c);
      if (score > best) {
        best = score;
        chosen = c;
      }
    }
    op.indices.as<int32_t>()[row] = chosen;
    op.log_probs.as<float>()[row] = normalizer(logits, op.classes).log_prob(logits[chosen]);
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(cross_entropy);
void run(const ops::SoftmaxCrossEntropy& op) { HWY_DYNAMIC_DISPATCH(cross_entropy)(op); }

HWY_EXPORT(top_k);
void run(const ops::TopK& op) { HWY_DYNAMIC_DISPATCH(top_k)(op); }

HWY_EXPORT(sample);
void run(const ops::Sample& op) { HWY_DYNAMIC_DISPATCH(sample)(op); }

void run(const ops::ExtendBeams& op) {
  const math::BeamStep step(op);
  for_each_index(op.choices.elements(), op.choices.elements(), [&](int64_t i) { step.place(i); });
}

}  // namespace limn::cpu
#endif
