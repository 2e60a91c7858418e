#include <array>
#include <complex>

#include "backend/ops/op_test.h"

namespace limn::test {
namespace {

// With a tiny imaginary part on an input, the imaginary part of a result is its derivative, to full
// precision. So the reference for the backward pass is the forward one.
using Number = std::complex<double>;
constexpr double kNudge = 1e-30;

/// The four gates before their activations, then the previous cell.
using Inputs = std::array<Number, 5>;

struct Unit {
  std::array<Number, 4> gates;
  Number cell;
  Number hidden;
};

Unit reference_unit(const Inputs& x) {
  const auto sigmoid = [](Number z) { return 0.5 + 0.5 * std::tanh(0.5 * z); };
  const std::array gates{sigmoid(x[0]), sigmoid(x[1]), std::tanh(x[2]), sigmoid(x[3])};
  const Number cell = gates[1] * x[4] + gates[0] * gates[2];
  return {gates, cell, gates[3] * std::tanh(cell)};
}

struct Cells {
  int64_t rows;
  int64_t units;
  bool has_previous;

  Shape shape() const { return {rows, units}; }
  Shape gates() const { return {rows, 4 * units}; }
  int64_t gate(int64_t i, int which) const { return (i / units * 4 + which) * units + i % units; }

  Inputs inputs(const Values& products, const Array& previous, int64_t i) const {
    return {products[gate(i, 0)], products[gate(i, 1)], products[gate(i, 2)], products[gate(i, 3)],
            has_previous ? previous[i] : 0};
  }
};

const std::vector<Cells> kCells{{1, 1, true}, {3, 7, false}, {5, 64, true}};

TEST_P(OpTest, LstmCell) {
  for (const Cells& c : kCells) {
    at_every_alignment([&] {
      Values products = draw(c.gates(), -3, 3);
      products.front() = -200;  // Its exponential overflows.
      products.back() = 200;
      const Array gates = variable(kF32, c.gates(), products);
      const Array bias = input(kF32, {4 * c.units});
      const Array previous = c.has_previous ? input(kF32, c.shape()) : Array();
      const Array cell = output(kF32, c.shape());
      const Array hidden = strided(output(real(), c.shape()), true);
      run(ops::LstmCell{gates, bias, previous, cell, hidden});

      for (int64_t i = 0; i < gates.elements(); ++i)
        products[i] = gates[i] + bias[i % (4 * c.units)];
      Expectations activations(gates.elements());
      Expectations cells;
      Expectations hiddens;
      for (int64_t i = 0; i < cell.elements(); ++i) {
        const Unit unit = reference_unit(c.inputs(products, previous, i));
        for (int g = 0; g < 4; ++g) {
          activations[c.gate(i, g)] = Expected::within(unit.gates[g].real(), 1);
        }
        cells.push_back(Expected::within(unit.cell.real(), 2));
        hiddens.push_back(Expected::within(unit.hidden.real(), 2));
      }
      expect_close(gates, activations);
      expect_close(cell, cells);
      expect_close(hidden, hiddens);
    });
  }
}

Expected derivative(Inputs x, int which, double grad_hidden, double grad_cell) {
  x[which] += Number(0, kNudge);
  const Unit unit = reference_unit(x);
  return Expected::within((grad_hidden * unit.hidden + grad_cell * unit.cell).imag() / kNudge, 2);
}

TEST_P(OpTest, LstmCellBackward) {
  for (const Cells& c : kCells) {
    at_every_alignment([&] {
      const Values products = draw(c.gates(), -3, 3);
      const Array previous = c.has_previous ? input(kF32, c.shape()) : Array();
      Values activations(products.size());
      Values cells;
      for (int64_t i = 0; i < c.rows * c.units; ++i) {
        const Unit unit = reference_unit(c.inputs(products, previous, i));
        for (int g = 0; g < 4; ++g) activations[c.gate(i, g)] = unit.gates[g].real();
        cells.push_back(unit.cell.real());
      }
      const Array grad_hidden = strided(input(real(), c.shape()));
      const Array grad_cell = variable(kF32, c.shape());
      const Array grad_gates = output(real(), c.gates());
      run(ops::LstmCellBackward{input(kF32, c.gates(), activations), previous,
                                input(kF32, c.shape(), cells), grad_hidden, grad_cell, grad_gates});

      Expectations of_gates(products.size());
      Expectations of_previous;
      for (int64_t i = 0; i < c.rows * c.units; ++i) {
        const Inputs x = c.inputs(products, previous, i);
        for (int g = 0; g < 4; ++g) {
          of_gates[c.gate(i, g)] = derivative(x, g, grad_hidden[i], grad_cell[i]);
        }
        of_previous.push_back(derivative(x, 4, grad_hidden[i], grad_cell[i]));
      }
      expect_close(grad_gates, of_gates);
      expect_close(grad_cell, of_previous);
    });
  }
}

}  // namespace
}  // namespace limn::test
