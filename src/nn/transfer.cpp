#include "limn/nn/transfer.h"

#include <algorithm>
#include <vector>
#include "limn/core/half.h"

namespace limn::nn {
namespace {

constexpr int64_t kPieceElements = 1 << 17;

/// A parameter's two layouts, a piece of whole rows at a time.
class Layout {
 public:
  explicit Layout(const ParameterSpec& spec)
      : rows_(spec.file_shape[0]),
        positions_(spec.positions),
        file_row_(spec.file_shape.elements() / rows_),
        device_row_(spec.device_shape.elements() / spec.device_shape[0]) {}

  int64_t file_row() const { return file_row_; }

  /// Calls `visit(first_row, row_count)`.
  template <class Visit>
  void for_each_piece(const Visit& visit) const {
    const int64_t step = ceil_div(kPieceElements, file_row_);
    for (int64_t first = 0; first < rows_; first += step)
      visit(first, std::min(step, rows_ - first));
  }

  /// Calls `visit(file_index, device_index)` for each element of a piece.
  template <class Visit>
  void for_each_element(int64_t rows, const Visit& visit) const {
    const int64_t channels = file_row_ / positions_;
    const int64_t padded_channels = device_row_ / positions_;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t position = 0; position < positions_; ++position) {
        const int64_t in_file = row * file_row_ + position;
        const int64_t on_device = row * device_row_ + position * padded_channels;
        for (int64_t c = 0; c < channels; ++c) visit(in_file + c * positions_, on_device + c);
      }
    }
  }

 private:
  int64_t rows_;
  int64_t positions_;
  int64_t file_row_;
  int64_t device_row_;
};

void upload_rounded(Backend& backend, const std::vector<float>& values, const Tensor& to) {
  if (to.type == DType::kFloat32) return backend.upload(values, to);
  std::vector<uint16_t> rounded(values.size());
  std::ranges::transform(values, rounded.begin(),
                         to.type == DType::kFloat16 ? to_half : to_bfloat16);
  backend.upload(rounded, to);
}

std::vector<float> download_widened(Backend& backend, const Tensor& from) {
  if (from.type == DType::kFloat32) return backend.download<float>(from);
  std::vector<float> values(from.elements());
  std::ranges::transform(backend.download<uint16_t>(from), values.begin(),
                         from.type == DType::kFloat16 ? from_half : from_bfloat16);
  return values;
}

}  // namespace

bool holds_exactly(DType type, float value) {
  if (type == DType::kFloat16) return from_half(to_half(value)) == value;
  return type == DType::kFloat32 || from_bfloat16(to_bfloat16(value)) == value;
}

void store(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSource& source) {
  const Layout layout(spec);
  std::vector<float> file;
  std::vector<float> device;
  layout.for_each_piece([&](int64_t first, int64_t rows) {
    const Tensor piece = tensor.slice(first, rows);
    file.resize(rows * layout.file_row());
    source(first * layout.file_row(), file);
    if (spec.laid_out_as_in_file()) return upload_rounded(backend, file, piece);
    device.resize(piece.elements());
    layout.for_each_element(rows, [&](int64_t from, int64_t to) { device[to] = file[from]; });
    upload_rounded(backend, device, piece);
  });
}

void fetch(Backend& backend, const ParameterSpec& spec, const Tensor& tensor,
           const ValueSink& sink) {
  const Layout layout(spec);
  std::vector<float> file;
  layout.for_each_piece([&](int64_t first, int64_t rows) {
    const std::vector<float> device = download_widened(backend, tensor.slice(first, rows));
    if (spec.laid_out_as_in_file()) return sink(device);
    file.resize(rows * layout.file_row());
    layout.for_each_element(rows, [&](int64_t to, int64_t from) { file[to] = device[from]; });
    sink(file);
  });
}

void copy_in_pieces(const ParameterSpec& spec, const ValueSource& source, const ValueSink& sink) {
  const Layout layout(spec);
  std::vector<float> file;
  layout.for_each_piece([&](int64_t first, int64_t rows) {
    file.resize(rows * layout.file_row());
    source(first * layout.file_row(), file);
    sink(file);
  });
}

}  // namespace limn::nn
