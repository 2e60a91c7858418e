#include "cpu/int8_products.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "cpu/kernels.h"
#include "cpu/widening_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/int8_products.cpp"
#include <hwy/foreach_target.h>

#include "cpu/hadamard-inl.h"
#include "cpu/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTopWeight = 127;
constexpr int64_t kTopTerm = 32767;
/// VNNI takes the rows' bytes without a sign, so this is added to them.
constexpr int kByteOffset = 128;
constexpr int64_t kMostSlabDepth = kMostRotatedValues;
static_assert(kMostSlabDepth * kTopWeight * kTopTerm <= std::numeric_limits<int32_t>::max());

/// A task's rows of one slab, and its sums, must fit the second-level cache.
constexpr int64_t kMostTaskRows = int64_t{44} * kBlockRows;
constexpr int64_t kMostTaskPanels = std::max(1, 192 / kPanel);
/// For more rows than this, a panel is widened to 16 bits once, and not by each block.
constexpr int64_t kMostUnwidenedRows = int64_t{3} * kBlockRows;

/// The sizes of a product, and where its packed operands lie.
struct Slabs {
  explicit Slabs(const ops::Gemm& op)
      : rows(op.out.shape[0]),
        columns(op.out.shape[1]),
        depth(op.a.shape[1]),
        slab_depth(round_up(ceil_div(depth, ceil_div(depth, kMostSlabDepth)), kRun)),
        count(ceil_div(depth, slab_depth)),
        panels(ceil_div(columns, kPanel)),
        padded_rows(round_up(rows, kBlockRows)) {}

  int64_t depth_of(int64_t slab) const { return std::min(slab_depth, depth - slab * slab_depth); }

  /// The weights are [panels][slabs], each of kPanel scales, kPanel starts of sums, and a panel.
  int64_t weights_at(int64_t panel, int64_t slab) const {
    return (panel * count + slab) * (2 + slab_depth / 4) * kPanel;
  }
  /// The rows are [slabs][padded_rows][slab_depth] terms, and then [slabs][padded_rows] scales.
  int64_t row_index(int64_t slab, int64_t row) const { return slab * padded_rows + row; }
  int64_t row_scales_at() const { return count * padded_rows * slab_depth / 2; }

  int64_t rows;
  int64_t columns;
  int64_t depth;
  int64_t slab_depth;
  int64_t count;
  int64_t panels;
  int64_t padded_rows;
};

/// Reads `count` weights of one output column.
void read_column(const ops::Gemm& op, int64_t column, int64_t first, int64_t count, float* out) {
  const int64_t stride = op.b.shape[1];
  const auto read = [&](const auto* weights, const auto& convert) {
    if (op.transpose_b) {
      std::transform(weights + column * stride + first, weights + column * stride + first + count,
                     out, convert);
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = convert(weights[(first + i) * stride + column]);
    }
  };
  if (op.b.type == DType::kBFloat16) {
    read(op.b.as<uint16_t>(), [](uint16_t bits) { return widened(bits); });
  } else {
    read(op.b.as<float>(), std::identity());
  }
}

/// `kTogether` neighbouring weights of a column go into one lane: 4 if the rows are bytes, else 2.
template <int64_t kTogether>
void quantize_panel(const ops::Gemm& op, int64_t left, int64_t first, int64_t count,
                    float* scales) {
  auto* starts = reinterpret_cast<int32_t*>(scales + kPanel);
  auto* panel = reinterpret_cast<int8_t*>(starts + kPanel);
  int16_t terms[kMostSlabDepth]{};
  for (int64_t c = 0; c < kPanel; ++c) {
    float weights[kMostSlabDepth];
    int8_t bytes[kMostSlabDepth];
    // The columns past the last repeat it, and their sums are dropped.
    read_column(op, std::min(left + c, op.out.shape[1] - 1), first, count, weights);
    const int64_t depth = kTogether == 4 ? rotate(weights, count, weights) : count;
    scales[c] = quantize(weights, depth, kTopWeight, terms);
    for (int64_t i = 0; i < round_up(depth, 2); ++i) bytes[i] = static_cast<int8_t>(terms[i]);
    for (int64_t i = 0; i < depth; i += kTogether)
      std::memcpy(panel + i * kPanel + kTogether * c, bytes + i, kTogether);
    starts[c] = kTogether == 4 ? -kByteOffset * std::accumulate(terms, terms + depth, 0) : 0;
  }
}

/// As `quantize`, but it rotates the values first, and writes whole runs.
float quantize_to_bytes(const float* values, int64_t count, uint8_t* out) {
  HWY_ALIGN float rotated[kMostSlabDepth];
  count = rotate(values, count, rotated);
  const float largest = largest_magnitude(rotated, count);
  const Vec factor = splat(quantizing_factor(largest, kTopWeight));
  constexpr hn::Rebind<uint8_t, hn::ScalableTag<int32_t>> kBytes;
  for (int64_t i = 0; i < count; i += kLanes) {
    const Ints terms = hn::NearestInt(load(rotated + i) * factor) + hn::Set(kInts, kByteOffset);
    hn::StoreU(hn::DemoteTo(kBytes, terms), kBytes, out + i);
  }
  return largest / kTopWeight;
}

class Product {
 public:
  Product(const ops::Gemm& op, float* scratch)
      : op_(op),
        slabs_(op),
        terms_(reinterpret_cast<int16_t*>(scratch)),
        bytes_(reinterpret_cast<uint8_t*>(scratch)),
        row_scales_(scratch + slabs_.row_scales_at()) {}

  void quantize_row(int64_t row) const {
    for (int64_t slab = 0; slab < slabs_.count; ++slab) {
      const int64_t index = slabs_.row_index(slab, row);
      const float* values = row_of(op_.a, row) + slab * slabs_.slab_depth;
      const int64_t depth = slabs_.depth_of(slab);
      const int64_t at = index * slabs_.slab_depth;
      row_scales_[index] = op_.scale * (in_bytes_ ? quantize_to_bytes(values, depth, bytes_ + at)
                                                  : quantize(values, depth, kTopTerm, terms_ + at));
    }
  }

  /// Adds one slab's part of some rows of one panel to the output.
  void multiply(const float* weights, int64_t panel, int64_t slab, int64_t top, int64_t end) const {
    const float* scales = weights + slabs_.weights_at(panel, slab);
    const auto* starts = reinterpret_cast<const int32_t*>(scales + kPanel);
    const auto* bytes = reinterpret_cast<const int8_t*>(starts + kPanel);
    const int64_t pairs = ceil_div(slabs_.depth_of(slab), 2);
    const int64_t quads = round_up(slabs_.depth_of(slab), kRun) / 4;
    const bool widens = !in_bytes_ && end - top > kMostUnwidenedRows;
    HWY_ALIGN int16_t wide[kMostSlabDepth * kPanel];
    if (widens) std::copy_n(bytes, 2 * pairs * kPanel, wide);

    for (; top < end; top += kBlockRows) {
      const int64_t count = std::min<int64_t>(kBlockRows, end - top);
      const int64_t at = slabs_.row_index(slab, top) * slabs_.slab_depth;
      const TermRows rows{terms_ + at, slabs_.slab_depth};
      const int64_t block = count == 1 ? 0 : ceil_div(count, 2);
      for (int64_t row = top; row < top + count; ++row) {
        for (int64_t c = 0; c < kPanel; c += kRun)
          __builtin_prefetch(row_of(op_.out, row) + panel * kPanel + c, 1);
      }
      HWY_ALIGN int32_t sums[kBlockRows * kPanel];
      if (in_bytes_) {
        kOfByteRows[block](bytes_ + at, slabs_.slab_depth, bytes, quads, starts, sums);
      } else if (widens && count > 4) {
        of_wide_(rows, wide, pairs, sums);
      } else {
        of_bytes_[block](rows, bytes, pairs, sums);
      }
      for (int64_t row = 0; row < count; ++row)
        finish(sums + row * kPanel, scales, panel * kPanel, slab, top + row);
    }
  }

 private:
  HWY_INLINE void finish(const int32_t* sums, const float* scales, int64_t left, int64_t slab,
                         int64_t row) const {
    const Vec row_scale = splat(row_scales_[slabs_.row_index(slab, row)]);
    const float* bias = slab == 0 && op_.bias ? op_.bias.as<float>() + left : nullptr;
    const bool add = op_.add || slab > 0;
    float* out = op_.out.as<float>() + row * stride_ + left;
    for_each_vector(
        0, std::min<int64_t>(kPanel, slabs_.columns - left),
        [=](int64_t c, auto lanes) LIMN_INLINE {
          Vec start = add ? lanes.get(out + c) : splat(0);
          if (bias != nullptr) start += lanes.get(bias + c);
          lanes.put(hn::MulAdd(load_sums(sums + c), load(scales + c) * row_scale, start), out + c);
        });
  }

  using OfBytes = void (*)(TermRows, const int8_t*, int64_t, int32_t*);
  using OfWide = void (*)(TermRows, const int16_t*, int64_t, int32_t*);

  const ops::Gemm& op_;
  Slabs slabs_;
  int64_t stride_ = op_.out.row_stride();
  bool in_bytes_ = multiplies_bytes();
  int16_t* terms_;
  uint8_t* bytes_;  ///< These take the terms' place if `in_bytes_`.
  float* row_scales_;
  /// For blocks of up to 1, 2, 4 and 6 rows.
  OfBytes of_bytes_[4]{term_multiplier<1, int8_t>(), term_multiplier<2, int8_t>(),
                       term_multiplier<4, int8_t>(), term_multiplier<kBlockRows, int8_t>()};
  static constexpr std::array kOfByteRows{multiply_bytes<1>, multiply_bytes<2>, multiply_bytes<4>,
                                          multiply_bytes<kBlockRows>};
  OfWide of_wide_ = term_multiplier<kBlockRows, int16_t>();
};

}  // namespace

int64_t int8_weight_floats(const ops::Gemm& op) {
  const Slabs slabs(op);
  return slabs.weights_at(slabs.panels, 0);
}

int64_t int8_scratch_floats(const ops::Gemm& op) {
  const Slabs slabs(op);
  return round_up(slabs.row_scales_at() + slabs.row_index(slabs.count, 0), kRun);
}

void quantize_weights(const ops::Gemm& op, float* packed) {
  const Slabs slabs(op);
  const auto quantize_one = multiplies_bytes() ? quantize_panel<4> : quantize_panel<2>;
  for_each_index(slabs.panels, op.b.elements(), [&](int64_t panel) {
    for (int64_t slab = 0; slab < slabs.count; ++slab) {
      quantize_one(op, panel * kPanel, slab * slabs.slab_depth, slabs.depth_of(slab),
                   packed + slabs.weights_at(panel, slab));
    }
  });
}

void multiply_int8(const ops::Gemm& op, const float* packed, float* scratch) {
  const Slabs slabs(op);
  const Product product(op, scratch);
  for_each_index(slabs.rows, op.a.elements(), [&](int64_t row) { product.quantize_row(row); });

  const int64_t bands = ceil_div(slabs.rows, kMostTaskRows);
  const int64_t strips = std::min(
      slabs.panels, round_up(ceil_div(slabs.panels, kMostTaskPanels), omp_get_max_threads()));
  for_each_task(bands * strips, [&](int64_t task, int) {
    const Share blocks(slabs.padded_rows / kBlockRows, bands, task / strips);
    const Share panels(slabs.panels, strips, task % strips);
    const int64_t top = blocks.first * kBlockRows;
    const int64_t end = std::min(slabs.rows, blocks.end * kBlockRows);
    // Few rows wait for the weights, so those are read in order. Many rows are kept in the cache.
    const int64_t at_once = slabs.rows > kMostUnwidenedRows ? 1 : slabs.count;
    for (int64_t first = 0; first < slabs.count; first += at_once) {
      for (int64_t panel = panels.first; panel < panels.end; ++panel) {
        for (int64_t slab = first; slab < first + at_once; ++slab)
          product.multiply(packed, panel, slab, top, end);
      }
    }
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(int8_weight_floats);
int64_t int8_weight_floats(const ops::Gemm& op) {
  return HWY_DYNAMIC_DISPATCH(int8_weight_floats)(op);
}

HWY_EXPORT(int8_scratch_floats);
int64_t int8_scratch_floats(const ops::Gemm& op) {
  return HWY_DYNAMIC_DISPATCH(int8_scratch_floats)(op);
}

HWY_EXPORT(quantize_weights);
void quantize_weights(const ops::Gemm& op, float* packed) {
  HWY_DYNAMIC_DISPATCH(quantize_weights)(op, packed);
}

HWY_EXPORT(multiply_int8);
void multiply_int8(const ops::Gemm& op, const float* packed, float* scratch) {
  HWY_DYNAMIC_DISPATCH(multiply_int8)(op, packed, scratch);
}

}  // namespace limn::cpu
#endif
