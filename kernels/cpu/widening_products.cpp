#include "cpu/widening_products.h"
#include "cpu/kernels.h"

#include <algorithm>
#include <array>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/widening_products.cpp"
#include <hwy/foreach_target.h>

#include "cpu/multiply-inl.h"

// Offsets inside a block of registers are small.
// NOLINTBEGIN(bugprone-implicit-widening-of-multiplication-result)
HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// Up to this many rows, dot products are faster than transposing the weights into panels.
constexpr int64_t kMostDotRows = 12;
constexpr int kDotRows = 4;
constexpr int kDotColumns = 2;
constexpr int64_t kDotTaskColumns = 16 * kDotColumns;

/// A task's panels must fit the second-level cache.
constexpr int64_t kMostDepth = 768;
constexpr int64_t kMostPanels = std::max(1, 96 / kPanel);

// A 32-bit word holds two neighbouring weights. A shift widens the first, and a mask the second.
template <class Words>
HWY_INLINE auto first_of_pairs(Words words) {
  return hn::BitCast(hn::RebindToFloat<hn::DFromV<Words>>(), hn::ShiftLeft<16>(words));
}
template <class Words>
HWY_INLINE auto second_of_pairs(Words words) {
  const hn::DFromV<Words> tag;
  return hn::BitCast(hn::RebindToFloat<decltype(tag)>(), hn::And(words, hn::Set(tag, 0xFFFF0000U)));
}
template <class Tag>
HWY_INLINE auto load_pairs(Tag words, const uint16_t* from) {
#if HWY_TARGET == HWY_SCALAR
  return hn::Set(words, from[0] | uint32_t{from[1]} << 16);
#else
  return hn::BitCast(words, hn::LoadU(hn::Repartition<uint16_t, Tag>(), from));
#endif
}

/// Computes kRows by kDotColumns outputs. `rows` are in the order that `split_pairs` gives.
template <int kRows>
HWY_NOINLINE void dot_block(const float* rows, const uint16_t* weights, int64_t depth, float* out) {
  constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kWords;
  Vec sums[kRows][kDotColumns];
  LIMN_UNROLL
  for (int i = 0; i < kRows * kDotColumns; ++i) sums[i / kDotColumns][i % kDotColumns] = splat(0);
  const auto add = [&](int64_t at, int64_t offset, const auto& widen) LIMN_INLINE {
    Vec right[kDotColumns];
    LIMN_UNROLL
    for (int c = 0; c < kDotColumns; ++c)
      right[c] = widen(load_pairs(kWords, weights + c * depth + at));
    LIMN_UNROLL
    for (int row = 0; row < kRows; ++row) {
      const Vec left = load(rows + row * depth + at + offset);
      LIMN_UNROLL
      for (int c = 0; c < kDotColumns; ++c) sums[row][c] = hn::MulAdd(left, right[c], sums[row][c]);
    }
  };
  const uint16_t* ahead = weights + 3 * kDotColumns * depth;
  for (int64_t at = 0; at < depth; at += 2 * kLanes, ahead += 2 * kLanes * kDotColumns) {
    __builtin_prefetch(ahead);

    add(at, 0, [](auto words) LIMN_INLINE { return first_of_pairs(words); });
    add(at, kLanes, [](auto words) LIMN_INLINE { return second_of_pairs(words); });
  }
  LIMN_UNROLL
  for (int i = 0; i < kRows * kDotColumns; ++i)
    out[i] = hn::GetLane(hn::SumOfLanes(kFloats, sums[i / kDotColumns][i % kDotColumns]));
}

/// In each run of two vectors, puts the even elements before the odd ones.
void split_pairs(const float* in, int64_t count, float* out) {
  for (int64_t at = 0; at < count; at += 2 * kLanes) {
    for (int i = 0; i < kLanes; ++i) {
      out[at + i] = in[at + 2 * i];
      out[at + kLanes + i] = in[at + 2 * i + 1];
    }
  }
}

void multiply_by_dots(const ops::Gemm& op, float* scratch) {
  const int64_t rows = op.out.shape[0];
  const int64_t columns = op.out.shape[1];
  const int64_t depth = op.a.shape[1];
  for (int64_t row = 0; row < rows; ++row)
    split_pairs(row_of(op.a, row), depth, scratch + row * depth);
  for_each_index(ceil_div(columns, kDotTaskColumns), op.b.elements(), [&](int64_t task) {
    const int64_t end = std::min(columns, (task + 1) * kDotTaskColumns);
    for (int64_t left = task * kDotTaskColumns; left < end; left += kDotColumns) {
      // The last block overlaps the one before it, and ignores the repeated columns.
      const int64_t start = std::min(left, columns - kDotColumns);
      for (int64_t top = 0; top < rows; top += kDotRows) {
        constexpr std::array kBlocks{dot_block<1>, dot_block<2>, dot_block<3>, dot_block<kDotRows>};
        const int64_t count = std::min<int64_t>(kDotRows, rows - top);
        float sums[kDotRows * kDotColumns];
        kBlocks[count - 1](scratch + top * depth, op.b.as<uint16_t>() + start * depth, depth, sums);
        for (int64_t row = 0; row < count; ++row) {
          float* out = row_of(op.out, top + row);
          for (int64_t c = left; c < start + kDotColumns; ++c) {
            const float sum = op.scale * sums[row * kDotColumns + c - start] +
                              (op.bias ? op.bias.as<float>()[c] : 0);
            out[c] = op.add ? out[c] + sum : sum;
          }
        }
      }
    }
  });
}

/// Widens a whole panel whose columns are rows of the weights, `stride` apart. Returns how much of
/// the depth it has done.
int64_t widen_transposed([[maybe_unused]] const uint16_t* from, [[maybe_unused]] int64_t stride,
                         [[maybe_unused]] int64_t depth, [[maybe_unused]] float* panel) {
#if HWY_TARGET == HWY_SCALAR
  return 0;
#else
  constexpr hn::Full128<uint32_t> kWords;
  constexpr hn::Full128<uint64_t> kHalves;
  const int64_t whole = depth / 8 * 8;
  for (int64_t i = 0; i < whole; i += 8) {
    for (int c = 0; c < kPanel; c += 4) {
      // This is the transpose of four columns by four pairs.
      const auto column = [&](int k) LIMN_INLINE {
        return load_pairs(kWords, from + (c + k) * stride + i);
      };
      const auto put = [&](int pair, auto halves) LIMN_INLINE {
        const auto words = hn::BitCast(kWords, halves);
        float* to = panel + (i + 2 * pair) * kPanel + c;
        hn::StoreU(first_of_pairs(words), hn::Full128<float>(), to);
        hn::StoreU(second_of_pairs(words), hn::Full128<float>(), to + kPanel);
      };
      const auto join = [&](int pair, auto left, auto right) LIMN_INLINE {
        put(pair,
            hn::InterleaveLower(kHalves, hn::BitCast(kHalves, left), hn::BitCast(kHalves, right)));
        put(pair + 1,
            hn::InterleaveUpper(kHalves, hn::BitCast(kHalves, left), hn::BitCast(kHalves, right)));
      };
      const auto c0 = column(0);
      const auto c1 = column(1);
      const auto c2 = column(2);
      const auto c3 = column(3);
      join(0, hn::InterleaveLower(kWords, c0, c1), hn::InterleaveLower(kWords, c2, c3));
      join(2, hn::InterleaveUpper(kWords, c0, c1), hn::InterleaveUpper(kWords, c2, c3));
    }
  }
  return whole;
#endif
}

/// A part of the product: some of its columns, over some of its depth.
struct Slab {
  int64_t left;
  int64_t right;
  int64_t done;
  int64_t depth;
};

/// Packs the slab's weights as panels of [depth][kPanel], with zeros past the last column.
void widen_panels(const ops::Gemm& op, const Slab& slab, float* panels) {
  const int64_t stride = op.b.shape[1];
  const int64_t whole = (slab.right - slab.left) / kPanel * kPanel;
  const auto* weights = op.b.as<uint16_t>();
  for (int64_t i = 0; !op.transpose_b && i < slab.depth; ++i) {
    constexpr hn::RebindToUnsigned<hn::ScalableTag<float>> kWords;
    const uint16_t* row = weights + (slab.done + i) * stride + slab.left;
    for (int64_t c = 0; c < whole; c += kLanes) {
      if (c % (2 * kRun) == 0) __builtin_prefetch(row + kRun * stride + c);
      const auto words =
          hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<uint16_t, decltype(kFloats)>(), row + c));
      store(first_of_pairs(words), panels + (c / kPanel * slab.depth + i) * kPanel + c % kPanel);
    }
  }
  for (int64_t first = 0; first < slab.right - slab.left; first += kPanel) {
    const int64_t left = slab.left + first;
    float* panel = panels + first * slab.depth;
    int64_t i = 0;
    if (first < whole) {
      i = op.transpose_b
              ? widen_transposed(weights + left * stride + slab.done, stride, slab.depth, panel)
              : slab.depth;
    }
    for (; i < slab.depth; ++i) {
      for (int64_t c = left; c < left + kPanel; ++c) {
        const int64_t at =
            op.transpose_b ? c * stride + slab.done + i : (slab.done + i) * stride + c;
        panel[i * kPanel + c - left] = c < slab.right ? widened(weights[at]) : 0;
      }
    }
  }
}

HWY_NOINLINE void multiply_block(const float* rows, const float* panel, int64_t depth,
                                 float* sums) {
  Block<kBlockRows>(packed_rows(rows), panel, depth).store_to(sums);
}

void multiply_slab(const ops::Gemm& op, const Slab& slab, const float* packed,
                   const float* panels) {
  const int64_t rows = op.out.shape[0];
  const int64_t stride = op.out.row_stride();
  const float* bias = slab.done == 0 ? op.bias.as<float>() : nullptr;
  const bool add = op.add || slab.done > 0;
  for (int64_t top = 0; top < rows; top += kBlockRows) {
    const int64_t count = std::min<int64_t>(kBlockRows, rows - top);

    for (int64_t left = slab.left; left < slab.right; left += kPanel) {
      float* corner = op.out.as<float>() + top * stride;
      for (int64_t row = 0; row < count; ++row) __builtin_prefetch(corner + row * stride + left, 1);
      float sums[kBlockRows * kPanel];
      multiply_block(packed + packed_index(top, 0, slab.depth),
                     panels + (left - slab.left) * slab.depth, slab.depth, sums);
      for (int64_t row = 0; row < count; ++row) {
        float* out = corner + row * stride;
        for_each_vector(left, std::min(slab.right, left + kPanel),
                        [&](int64_t c, auto lanes) LIMN_INLINE {
                          Vec sum = load(sums + row * kPanel + c - left) * splat(op.scale);
                          if (bias != nullptr) sum += lanes.get(bias + c);
                          lanes.put(add ? sum + lanes.get(out + c) : sum, out + c);
                        });
      }
    }
  }
}

int64_t slab_depth(const ops::Gemm& op) {
  const int64_t depth = op.a.shape[1];
  return round_up(ceil_div(depth, ceil_div(depth, kMostDepth)), kRun);
}

int64_t packed_row_floats(const ops::Gemm& op) {
  return round_up(op.a.shape[0], kBlockRows) * slab_depth(op);
}

void multiply_by_panels(const ops::Gemm& op, float* scratch) {
  const int64_t columns = op.out.shape[1];
  const int64_t depth = op.a.shape[1];
  const int64_t panels = ceil_div(columns, kPanel);
  const int64_t tasks =
      std::min(panels, round_up(ceil_div(panels, kMostPanels), omp_get_max_threads()));
  for (int64_t done = 0; done < depth; done += slab_depth(op)) {
    const int64_t part = std::min(slab_depth(op), depth - done);
    for_each_index(op.a.shape[0], op.a.shape[0] * part, [&](int64_t row) {
      const float* values = row_of(op.a, row) + done;
      float* packed = scratch + packed_index(row, 0, part);
      for_each_vector(0, part, [&](int64_t i, auto lanes) LIMN_INLINE {
        store(lanes.get(values + i), packed + i / kRun * kPackedRun + i % kRun);
      });
    });
    for_each_task(tasks, [&](int64_t task, int thread) {
      const Share share(panels, tasks, task);
      const Slab slab{share.first * kPanel, std::min(columns, share.end * kPanel), done, part};
      float* own = scratch + packed_row_floats(op) + thread * kMostPanels * kPanel * kMostDepth;
      widen_panels(op, slab, own);
      multiply_slab(op, slab, scratch, own);
    });
  }
}

bool takes_dots(const ops::Gemm& op) {
  return op.transpose_b && op.a.shape[0] <= kMostDotRows && op.out.shape[1] >= kDotColumns &&
         op.a.shape[1] % (2 * kLanes) == 0;
}

}  // namespace

void widen(const Tensor& weights, float* out) {
  for_each_block(weights.elements(), [&](int64_t first, int64_t end) {
    std::transform(weights.as<uint16_t>() + first, weights.as<uint16_t>() + end, out + first,
                   [](uint16_t bits) { return widened(bits); });
  });
}

int64_t widening_scratch_floats(const ops::Gemm& op) {
  if (takes_dots(op)) return op.a.elements();
  return packed_row_floats(op) + omp_get_max_threads() * kMostPanels * kPanel * kMostDepth;
}

void multiply_widening(const ops::Gemm& op, float* scratch) {
  (takes_dots(op) ? multiply_by_dots : multiply_by_panels)(op, scratch);
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
// NOLINTEND(bugprone-implicit-widening-of-multiplication-result)

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(widening_scratch_floats);
int64_t widening_scratch_floats(const ops::Gemm& op) {
  return HWY_DYNAMIC_DISPATCH(widening_scratch_floats)(op);
}

HWY_EXPORT(widen);
void widen(const Tensor& weights, float* out) { HWY_DYNAMIC_DISPATCH(widen)(weights, out); }

HWY_EXPORT(multiply_widening);
void multiply_widening(const ops::Gemm& op, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_widening)(op, scratch);
}

}  // namespace limn::cpu
#endif
