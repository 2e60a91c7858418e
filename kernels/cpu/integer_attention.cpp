// An encoder's attention with both products in 16-bit integers. Each factor gets as many bits as
// the 32-bit sums allow: 12 for queries and keys in heads of 64, 11 for values, and 15 for weights.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "cpu/attention_head.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/integer_attention.cpp"
#include <hwy/foreach_target.h>

#include "cpu/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTileRows = int64_t{4} * kBlockRows;
constexpr float kTopValue = 2047;
constexpr float kTopWeight = 32767;
/// The most that a query's weights add up to. Rounding can add a half for each key, which leaves
/// room for 90,000 keys.
constexpr float kTopWeightSum = 1e6F;

/// 2 to a power of at most 0, to within 5e-6 of itself.
HWY_INLINE Vec power_of_two(Vec exponent) {
  // Adding this leaves the nearest integer in the lowest bits.
  const Vec shifter = splat(0x1.8p23F);
  exponent = hn::Max(exponent, splat(-100));
  const Vec whole = exponent + shifter;
  const Vec rest = exponent - (whole - shifter);
  Vec power = splat(9.570102e-3F);
  for (const float term : {5.591786e-2F, 2.402474e-1F, 6.931218e-1F, 9.999993e-1F})
    power = hn::MulAdd(power, rest, splat(term));
  return hn::BitCast(kFloats,
                     hn::BitCast(kInts, power) + hn::ShiftLeft<23>(hn::BitCast(kInts, whole)));
}

struct Workspace {
  std::vector<int16_t> keys;    ///< Panels with a column for each key.
  std::vector<int16_t> values;  ///< Panels with a column for each of the head's.
  std::vector<float> value_units;
  std::vector<int16_t> line;
  std::vector<int16_t> queries;  ///< The rest are for one tile.
  std::vector<int32_t> scores;   ///< [panels][kTileRows][kPanel]
  std::vector<float> powers;
  std::vector<int16_t> weights;
};

class Task : AttentionHead {
 public:
  Task(const AttentionHead& own, Workspace& space) : AttentionHead(own), space_(space) {
    space_.keys.resize(padded_length_ * padded_size_);
    space_.values.resize(padded_length_ * padded_size_);
    space_.value_units.resize(padded_size_);
    space_.line.resize(2 * padded_size_);
    space_.queries.resize(kTileRows * padded_size_);
    space_.scores.resize(kTileRows * padded_length_);
    space_.powers.resize(padded_length_);
    space_.weights.resize(kTileRows * weight_stride_);
  }

  void run(const Tensor& out) {
    const float key_unit = pack_keys();
    pack_values();
    for (int64_t top = 0; top < count; top += kTileRows) {
      const int64_t queries = std::min(kTileRows, count - top);
      float units[kTileRows];
      for (int64_t i = 0; i < queries; ++i)
        units[i] = scale * key_unit *
                   quantize(query_in(in.queries, top + i), size, top_term_,
                            &space_.queries[i * padded_size_]);
      score(queries);
      for (int64_t i = 0; i < queries; ++i) units[i] = softmax(i, units[i]);
      mix(top, queries, units, out);
    }
  }

 private:
  /// Returns the keys' unit. The columns past the last key repeat it, so they never score highest.
  float pack_keys() {
    float largest = 0;
    for (int64_t p = 0; p < kv_length; ++p) {
      const float own = largest_magnitude(position_in(in.keys, p), size);
      if (own > largest || std::isnan(own)) largest = own;
    }
    const float factor = quantizing_factor(largest, top_term_);
    int16_t* line = space_.line.data();
    for (int64_t p = 0; p < padded_length_; ++p) {
      if (p < kv_length) round_terms(position_in(in.keys, p), size, factor, line);
      int16_t* column = &space_.keys[p / kPanel * kPanel * padded_size_ + 2 * (p % kPanel)];
      for (int64_t i = 0; i < size; i += 2)
        std::memcpy(column + i * kPanel, line + i, 2 * sizeof(int16_t));
    }
    return largest / top_term_;
  }

  /// Each column of the values has its own unit.
  void pack_values() {
    const auto value = [&](int64_t p) { return position_in(in.values, p); };
    for_each_vector(0, size, [&](int64_t c, auto lanes) LIMN_INLINE {
      Vec largest = splat(1e-30F);
      Vec poison = splat(0);
      for (int64_t p = 0; p < kv_length; ++p) {
        const Vec x = lanes.get(value(p) + c);
        largest = hn::Max(largest, hn::Abs(x));
        poison = hn::MulAdd(x, splat(0), poison);
      }
      store((largest + poison) / splat(kTopValue), &space_.value_units[c]);
      const Vec factor = splat(kTopValue) / largest;
      int16_t* column = &space_.values[c / kPanel * kPanel * padded_length_ + 2 * (c % kPanel)];
      for (int64_t p = 0; p < kv_length; p += 2) {
        const Ints first = hn::NearestInt(lanes.get(value(p) + c) * factor);
        const Ints second = p + 1 < kv_length ? hn::NearestInt(lanes.get(value(p + 1) + c) * factor)
                                              : hn::Zero(kInts);
        int32_t pairs[kLanes];
        hn::StoreU(hn::Or(hn::And(first, hn::Set(kInts, 0xFFFF)), hn::ShiftLeft<16>(second)), kInts,
                   pairs);
        std::memcpy(column + p * kPanel, pairs, sizeof pairs);
      }
    });
  }

  void score(int64_t queries) {
    for (int64_t left = 0; left < kv_length; left += kPanel) {
      for (int64_t i = 0; i < queries; i += kBlockRows) {
        multiply_({&space_.queries[i * padded_size_], padded_size_},
                  &space_.keys[left * padded_size_], ceil_div(size, 2),
                  &space_.scores[left * kTileRows + i * kPanel]);
      }
    }
  }

  /// Turns the scores of the tile's query `i` into weights. It is given the scores' unit, and
  /// returns the weights'.
  float softmax(int64_t i, float unit) {
    const int32_t* scores = &space_.scores[i * kPanel];
    const auto for_each_score = [&, length = padded_length_](const auto& visit) LIMN_INLINE {
      for (int64_t left = 0; left < length; left += kPanel) {
        LIMN_UNROLL
        for (int c = 0; c < kPanel; c += kLanes)
          visit(left + c, load_sums(scores + left * kTileRows + c));
      }
    };
    Vec largest[kPanelVectors];
    for (Vec& each : largest) each = load_sums(scores);
    for_each_score([&](int64_t p, Vec x) LIMN_INLINE {
      Vec& own = largest[p % kPanel / kLanes];
      own = hn::Max(own, x);
    });
    for (const Vec& each : largest) largest[0] = hn::Max(largest[0], each);
    const Vec shift = hn::MaxOfLanes(kFloats, largest[0]);
    const Vec factor = splat(unit * std::numbers::log2e_v<float>);

    float* powers = space_.powers.data();
    Vec sums = splat(0);
    for_each_score([&](int64_t p, Vec x) LIMN_INLINE {
      const Vec power = power_of_two((x - shift) * factor);
      store(power, powers + p);
      sums += power;
    });
    const float repeats = static_cast<float>(padded_length_ - kv_length) * powers[kv_length - 1];
    const float sum = hn::GetLane(hn::SumOfLanes(kFloats, sums)) - repeats;
    const float top = std::min(kTopWeight, kTopWeightSum / sum);
    round_terms(powers, kv_length, top, &space_.weights[i * weight_stride_]);
    return std::isfinite(unit) ? 1 / (top * sum) : NAN;
  }

  void mix(int64_t top, int64_t queries, const float* units, const Tensor& out) {
    for (int64_t left = 0; left < size; left += kPanel) {
      for (int64_t first = 0; first < queries; first += kBlockRows) {
        HWY_ALIGN int32_t sums[kBlockRows * kPanel];
        multiply_({&space_.weights[first * weight_stride_], weight_stride_},
                  &space_.values[left * padded_length_], ceil_div(kv_length, 2), sums);
        for (int64_t i = first; i < std::min<int64_t>(queries, first + kBlockRows); ++i) {
          float* to = query_in(out, top + i) + left;
          for_each_vector(0, std::min<int64_t>(kPanel, size - left),
                          [&](int64_t c, auto lanes) LIMN_INLINE {
                            const Vec unit = load(&space_.value_units[left + c]) * splat(units[i]);
                            lanes.put(load_sums(sums + (i - first) * kPanel + c) * unit, to + c);
                          });
        }
      }
    }
  }

  Workspace& space_;
  int64_t padded_length_ = round_up(kv_length, kPanel);
  int64_t padded_size_ = round_up(size, kPanel);
  /// Rows whose distance is a power of two would compete for the same sets of the cache.
  int64_t weight_stride_ = padded_length_ + int64_t{2} * kRun;
  float top_term_ = std::min(32767.0F, std::floor(46340 / std::sqrt(static_cast<float>(size))));
  void (*multiply_)(TermRows, const int16_t*, int64_t,
                    int32_t*) = term_multiplier<kBlockRows, int16_t>();
};

}  // namespace

void attend_in_integers(const ops::Attention& op) {
  for_each_head<Workspace>(op.in, {}, [&](const AttentionHead& head, Workspace& space) {
    Task(head, space).run(op.out);
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(attend_in_integers);
void attend_in_integers(const ops::Attention& op) { HWY_DYNAMIC_DISPATCH(attend_in_integers)(op); }

}  // namespace limn::cpu
#endif
