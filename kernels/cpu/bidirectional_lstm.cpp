// A step is too small to share between threads. So each takes a few lines through all their frames
// in one direction, with the weights in its own cache. A line's sums never depend on its group.
#include <hwy/aligned_allocator.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/bidirectional_lstm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/lstm-inl.h"
#include "cpu/multiply-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {
namespace {

/// Some lines, longest first, on their way in one direction.
struct Walk {
  const int32_t* spans;
  const int64_t* lines;
  int64_t count;
  int64_t direction;

  int64_t length(int64_t row) const { return spans[2 * lines[row] + 1]; }
  int64_t rows_at(int64_t step) const {
    int64_t rows = 0;
    while (rows < count && length(rows) > step) ++rows;
    return rows;
  }
  int64_t frame(int64_t row, int64_t step) const {
    return spans[2 * lines[row]] + (direction == 0 ? step : length(row) - 1 - step);
  }
};

template <class Body>
void for_each_walk(const ops::Strip& strip, const Body& body) {
  const auto* spans = strip.spans.as<int32_t>();
  std::vector<int64_t> lines(strip.lines());
  std::iota(lines.begin(), lines.end(), 0);
  std::ranges::stable_sort(lines, std::greater(), [&](int64_t i) { return spans[2 * i + 1]; });
  const int64_t groups = std::clamp<int64_t>(
      omp_get_max_threads() / 2, ceil_div(strip.lines(), int64_t{kBlockRows}), strip.lines());
  for_each_task(2 * groups, [&](int64_t task, int /*thread*/) {
    const Share share(strip.lines(), groups, task / 2);
    body(Walk{spans, &lines[share.first], share.end - share.first, task % 2});
  });
}

/// Multiplies a few rows by one matrix, again and again.
class StepProduct {
 public:
  StepProduct(const Columns& matrix, int64_t depth)
      : depth_(depth),
        width_(round_up(matrix.count, kPanel)),
        panels_(hwy::AllocateAligned<float>(width_ * depth)),
        in_(kBlockRows * depth),
        out_(kBlockRows * width_) {
    for (int64_t left = 0; left < matrix.count; left += kPanel) {
      pack_panel({matrix.data + left * matrix.column_stride, matrix.step, matrix.column_stride,
                  matrix.count - left},
                 depth, kPanel, &panels_[left * depth]);
    }
  }

  /// Both start as zeros.
  float* in(int64_t row) { return &in_[row * depth_]; }
  float* out(int64_t row) { return &out_[row * width_]; }

  template <int kRows = kBlockRows>
  void multiply(int64_t rows) {
    if constexpr (kRows > 1) {
      if (rows < kRows) return multiply<kRows - 1>(rows);
    }
    for (int64_t left = 0; left < width_; left += kPanel) {
      Block<kRows>({in_.data(), depth_}, &panels_[left * depth_], depth_)
          .for_each([&](int row, int column, Vec sum)
                        LIMN_INLINE { store(sum, out(row) + left + column); });
    }
  }

 private:
  int64_t depth_;
  int64_t width_;
  hwy::AlignedFreeUniquePtr<float[]> panels_;
  std::vector<float> in_;
  std::vector<float> out_;
};

void zero_gaps(const ops::Strip& strip, const Tensor& rows) {
  for (int64_t frame = 0; frame < strip.frames(); ++frame) {
    if (strip.owners.as<int32_t>()[frame] == ops::kNone)
      std::fill_n(row_of(rows, frame), rows.columns(), 0.0F);
  }
}

void walk_forward(const ops::BidirectionalLstm& op, const Walk& walk) {
  const ops::LstmDirection& own = op.directions[walk.direction];
  const int64_t units = own.weights.columns();
  const int64_t first = walk.direction * units;
  StepProduct product({own.weights.as<float>(), 1, units, 4 * units}, units);
  for (int64_t step = 0; step < walk.length(0); ++step) {
    const int64_t rows = walk.rows_at(step);
    if (step > 0) product.multiply(rows);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t frame = walk.frame(row, step);
      float* gates = row_of(own.gates, frame);
      for_each_vector(0, 4 * units, [sums = product.out(row), gates](int64_t i, auto lanes) {
        lanes.put(lanes.get(gates + i) + lanes.get(sums + i), gates + i);
      });
      lstm_row(units, gates, own.bias.as<float>(),
               step > 0 ? row_of(op.cells, walk.frame(row, step - 1)) + first : nullptr,
               row_of(op.cells, frame) + first, product.in(row));
      std::copy_n(product.in(row), units, row_of(op.hidden, frame) + first);
    }
  }
}

void walk_back(const ops::BidirectionalLstmBackward& op, const Walk& walk) {
  const ops::LstmDirection& own = op.directions[walk.direction];
  const int64_t units = own.weights.columns();
  const int64_t first = walk.direction * units;
  StepProduct product({own.weights.as<float>(), units, 1, units}, 4 * units);
  std::vector<float> grad_cells(walk.count * units);
  for (int64_t step = walk.length(0) - 1; step >= 0; --step) {
    const int64_t rows = walk.rows_at(step);
    for (int64_t row = 0; row < rows; ++row) {
      const int64_t frame = walk.frame(row, step);
      const float* from_above = row_of(op.grad_hidden, frame) + first;
      for_each_vector(0, units, [sums = product.out(row), from_above](int64_t i, auto lanes) {
        lanes.put(lanes.get(sums + i) + lanes.get(from_above + i), sums + i);
      });
      lstm_row_backward(units, row_of(own.gates, frame),
                        step > 0 ? row_of(op.cells, walk.frame(row, step - 1)) + first : nullptr,
                        row_of(op.cells, frame) + first, product.out(row), &grad_cells[row * units],
                        product.in(row));
      std::copy_n(product.in(row), 4 * units, row_of(op.grad_gates[walk.direction], frame));
    }
    if (step > 0) product.multiply(rows);
  }
}

}  // namespace

void bidirectional_lstm(const ops::BidirectionalLstm& op) {
  zero_gaps(op.strip, op.hidden);
  for_each_walk(op.strip, [&](const Walk& walk) { walk_forward(op, walk); });
}

void bidirectional_lstm_backward(const ops::BidirectionalLstmBackward& op) {
  for (const Tensor& grad_gates : op.grad_gates) zero_gaps(op.strip, grad_gates);
  for_each_walk(op.strip, [&](const Walk& walk) { walk_back(op, walk); });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(bidirectional_lstm);
void run(const ops::BidirectionalLstm& op) { HWY_DYNAMIC_DISPATCH(bidirectional_lstm)(op); }

HWY_EXPORT(bidirectional_lstm_backward);
void run(const ops::BidirectionalLstmBackward& op) {
  HWY_DYNAMIC_DISPATCH(bidirectional_lstm_backward)(op);
}

}  // namespace limn::cpu
#endif
