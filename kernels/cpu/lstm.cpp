#include "cpu/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/lstm.cpp"
#include <hwy/foreach_target.h>

#include "cpu/lstm-inl.h"

HWY_BEFORE_NAMESPACE();
namespace limn::cpu::HWY_NAMESPACE {

void lstm_cell(const ops::LstmCell& op) {
  for_each_index(op.cell.rows(), op.gates.elements(), [&](int64_t row) {
    lstm_row(op.cell.columns(), row_of(op.gates, row), op.bias.as<float>(),
             op.previous_cell ? row_of(op.previous_cell, row) : nullptr, row_of(op.cell, row),
             row_of(op.hidden, row));
  });
}

void lstm_cell_backward(const ops::LstmCellBackward& op) {
  for_each_index(op.cell.rows(), op.gates.elements(), [&](int64_t row) {
    lstm_row_backward(op.cell.columns(), row_of(op.gates, row),
                      op.previous_cell ? row_of(op.previous_cell, row) : nullptr,
                      row_of(op.cell, row), row_of(op.grad_hidden, row), row_of(op.grad_cell, row),
                      row_of(op.grad_gates, row));
  });
}

}  // namespace limn::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace limn::cpu {

HWY_EXPORT(lstm_cell);
void run(const ops::LstmCell& op) { HWY_DYNAMIC_DISPATCH(lstm_cell)(op); }

HWY_EXPORT(lstm_cell_backward);
void run(const ops::LstmCellBackward& op) { HWY_DYNAMIC_DISPATCH(lstm_cell_backward)(op); }

}  // namespace limn::cpu
#endif
