#include "limn/nn/patch_positions.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "limn/nn/shaping.h"

namespace limn::nn {
namespace {

const Initializer kSmall{Initializer::Kind::kNormal, 0.02F};

/// [to, from], as PyTorch's bicubic mode without aligned corners: Keys' kernel with a = -0.75.
std::vector<double> cubic_weights(int64_t from, int64_t to) {
  constexpr double kA = -0.75;
  std::vector<double> weights(to * from);
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (i + 0.5) * from / to - 0.5;
    const auto left = static_cast<int64_t>(std::floor(centre));
    for (int64_t tap = left - 1; tap <= left + 2; ++tap) {
      const double d = std::abs(centre - tap);
      weights[i * from + std::clamp<int64_t>(tap, 0, from - 1)] +=
          d <= 1 ? ((kA + 2) * d - (kA + 3)) * d * d + 1 : kA * (((d - 5) * d + 8) * d - 4);
    }
  }
  return weights;
}

std::vector<float> resizing_matrix(int64_t from, int64_t to) {
  const std::vector<double> axis = cubic_weights(from, to);
  const int64_t columns = 1 + from * from;
  std::vector<float> matrix((1 + to * to) * columns);
  matrix[0] = 1;
  for (int64_t i = 0; i < to * to; ++i) {
    for (int64_t j = 0; j < from * from; ++j) {
      matrix[(1 + i) * columns + 1 + j] =
          axis[i / to * from + j / from] * axis[i % to * from + j % from];
    }
  }
  return matrix;
}

}  // namespace

PatchPositions::PatchPositions(const Scope& scope, const std::string& token_name,
                               const std::string& table_name, const Options& o)
    : token_(scope.add_fp32({token_name, {1, 1, o.width}, kSmall})),
      table_(scope.add_fp32({table_name, {1, 1 + o.learnt_side * o.learnt_side, o.width}, kSmall})),
      resizing_(scope.device().backend(), DType::kFloat32,
                {1 + o.side * o.side, table_.file_shape[1]}) {
  scope.device().backend().upload(resizing_matrix(o.learnt_side, o.side), resizing_.tensor());
}

Value PatchPositions::operator()(Tape& tape, const Value& patches) const {
  Device& device = tape.device();
  const Tensor& resizing = resizing_.tensor();
  const int64_t images = patches.shape()[0];
  const int64_t width = patches.shape()[3];
  const Shape learnt{resizing.columns(), width};
  const Shape tokens{resizing.rows(), width};

  // The first token is a row of zeros whose position has the learnt token added to it.
  const Temporary offsets = device.temporary(DType::kFloat32, tokens);
  device.run(ops::Gemm{.a = resizing, .b = table_.master.reshape(learnt), .out = offsets});
  device.run(ops::Copy{.in = token_.master, .out = offsets.slice(0, 1), .add = true});
  const Value joined =
      concat_columns(tape, {Value(device.zeros(device.precision(), {images, width})), patches});
  Value output(device.activation(tokens.with(0, images * tokens[0])));
  device.run(ops::ScaleColumns{.in = joined.tensor(),
                               .bias = offsets.reshape({tokens.elements()}),
                               .out = output.tensor().reshape(joined.shape())});

  if (!tape.needs_backward({joined}, {&token_, &table_})) return output;
  tape.record(
      output, {&token_, &table_},
      [this, &tape, &device, joined, learnt, tokens](const Temporary& gradient) {
        const Temporary sums = device.temporary(DType::kFloat32, tokens);
        device.run(ops::ColumnSum{.in = gradient.reshape(joined.shape()),
                                  .out = sums.reshape({tokens.elements()})});
        if (tape.trains(token_)) {
          device.run(ops::Copy{
              .in = sums.slice(0, 1), .out = token_.gradient, .add = token_.add_to_gradient()});
        }
        if (tape.trains(table_)) {
          device.run(ops::Gemm{.a = resizing_.tensor(),
                               .b = sums,
                               .out = table_.gradient.reshape(learnt),
                               .transpose_a = true,
                               .add = table_.add_to_gradient()});
        }
        tape.add_gradient(joined, gradient);
      });
  return output;
}

}  // namespace limn::nn
