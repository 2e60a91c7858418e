#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "cpu/kernels.h"
#include "math/beam.h"
#include "math/log_probs.h"
#include "math/random.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/softmax.cpp"
#include <hwy/foreach_target.h>

#include "cpu/exponential-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

template <class Op>
Normalizer normalizer_for(const Op& op, const float* logits) {
  return op.normalized ? Normalizer{} : normalizer(logits, op.classes);
}

/// Fills `best` with the classes of the `k` largest logits, in order. A NaN ranks lowest.
void find_best(const float* logits, int32_t classes, int64_t k, int32_t* best) {
  const auto rank = [&](int32_t c) { return std::isnan(logits[c]) ? kLowest : logits[c]; };
  const auto ahead = [&](int32_t a, int32_t b) { return rank(a) > rank(b); };
  const auto insert = [&](int32_t c, int64_t position) {
    for (; position > 0 && ahead(c, best[position - 1]); --position)
      best[position] = best[position - 1];
    best[position] = c;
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

/// Gumbel noise takes two logarithms, so most classes are ruled out without it: since -log(u) is at
/// least 1 - u, a class can beat the best score only if 1 - u < exp(its own score - the best).
int32_t draw(const float* logits, int64_t classes, float temperature, uint64_t stream) {
  constexpr float kMargin = 1.01F;
  int32_t chosen = 0;
  float best = kLowest;
  for_each_vector(0, classes, [&](int64_t first, auto lanes) LIMN_INLINE {
    float gaps[kLanes];
#pragma omp simd
    for (int i = 0; i < kLanes; ++i) gaps[i] = 1 - math::uniform(stream, first + i);
    const Vec reach =
        exponential(lanes.get(logits + first, kLowest) / splat(temperature) - splat(best));
    if (hn::AllTrue(kFloats, load(gaps) > reach * splat(kMargin))) return;
    for (int32_t c = first; c < std::min(classes, first + kLanes); ++c) {
      const float score = logits[c] / temperature + math::gumbel(stream, c);
      if (score > best) {
        best = score;
        chosen = c;
      }
    }
  });
  return chosen;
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
    const float spread = weight * op.smoothing / static_cast<float>(op.classes);
    for_each_vector(0, op.classes, [=](int64_t c, auto lanes) {
      lanes.put(hn::MulSub(lanes.get(logits + c), splat(scale), splat(spread)), logits + c);
    });
    logits[target] -= weight * (1 - op.smoothing);
    std::fill(logits + op.classes, logits + columns, 0.0F);
  });
}

void mix_log_probs(const ops::MixLogProbs& op) {
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    const float* logits = row_of(op.logits, row);
    float* out = row_of(op.out, row);
    Normalizer norm = normalizer(logits, op.classes);
    norm.log_sum -= std::log(op.share);
    if (op.add) {
      for (int64_t c = 0; c < op.classes; ++c)
        out[c] = math::log_add(out[c], norm.log_prob(logits[c]));
    } else {
      for (int64_t c = 0; c < op.classes; ++c) out[c] = norm.log_prob(logits[c]);
    }
  });
}

void top_k(const ops::TopK& op) {
  const int64_t k = op.indices.columns();
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    const float* logits = row_of(op.logits, row);
    int32_t* best = op.indices.as<int32_t>() + row * k;
    find_best(logits, op.classes, k, best);
    const Normalizer norm = normalizer_for(op, logits);
    for (int64_t i = 0; i < k; ++i) row_of(op.log_probs, row)[i] = norm.log_prob(logits[best[i]]);
  });
}

void sample(const ops::Sample& op) {
  for_each_index(op.logits.rows(), op.logits.elements(), [&](int64_t row) {
    const float* logits = row_of(op.logits, row);
    const uint64_t stream = math::row_stream(op.random.key.as<int32_t>(), op.random.site,
                                             op.random.row_ids.as<int32_t>()[row]);
    const int32_t chosen = draw(logits, op.classes, op.temperature, stream);
    op.indices.as<int32_t>()[row] = chosen;
    op.log_probs.as<float>()[row] = normalizer_for(op, logits).log_prob(logits[chosen]);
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

HWY_EXPORT(mix_log_probs);
void run(const ops::MixLogProbs& op) { HWY_DYNAMIC_DISPATCH(mix_log_probs)(op); }

void run(const ops::BanWords& op) {
  const math::Ban ban(op);
  for (int64_t row = 0; row < op.log_probs.rows(); ++row) ban.apply(row);
}

void run(const ops::TopKTopPFilter& op) {
  for_each_index(op.log_probs.rows(), op.log_probs.elements(), [&](int64_t row) {
    float* log_probs = row_of(op.log_probs, row);
    std::vector<float> sorted(log_probs, log_probs + op.classes);
    std::ranges::replace_if(
        sorted, [](float x) { return std::isnan(x); }, -INFINITY);
    std::ranges::sort(sorted, std::greater());
    float least = sorted[op.count - 1];
    if (op.mass < 1) {
      std::vector<double> sums{0};
      for (size_t i = 0; i < sorted.size() && sorted[i] >= least; ++i) {
        sums.push_back(sums.back() + std::exp((sorted[i] - sorted[0]) / op.temperature));
      }
      size_t kept = 1;
      while (sums[kept] < op.mass * sums.back()) ++kept;
      least = sorted[kept - 1];
    }
    std::replace_if(
        log_probs, log_probs + op.classes, [&](float x) { return x < least; }, -INFINITY);
  });
}

void run(const ops::ExtendBeams& op) {
  const math::BeamStep step(op);
  for_each_index(op.choices.elements(), op.choices.elements(), [&](int64_t i) { step.place(i); });
}

}  // namespace limn::cpu
#endif
