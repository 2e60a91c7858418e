#include "limn/weights/tensor_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "limn/core/error.h"
#include "limn/core/half.h"

namespace limn {
namespace {

static_assert(std::endian::native == std::endian::little, "so are all of these formats");

template <class Stored, class Convert>
void read_converted(const File& file, uint64_t offset, std::span<float> values, Convert convert) {
  std::vector<Stored> stored(values.size());
  file.read_at(offset, std::as_writable_bytes(std::span(stored)));
  std::ranges::transform(stored, values.begin(), convert);
}

}  // namespace

uint64_t size_of(Element element) {
  return element == Element::kFloat64 ? 8 : element == Element::kFloat32 ? 4 : 2;
}

bool fills(std::span<const int64_t> dims, uint64_t width, uint64_t bytes) {
  for (const int64_t dim : dims) {
    if (dim < 0 || __builtin_mul_overflow(width, dim, &width)) return false;
  }
  return width == bytes;
}

TensorFile::TensorFile(const Path& path) : file_(std::make_shared<File>(path, File::Mode::kRead)) {}

void TensorFile::add(const std::string& name, const StoredArray& array) {
  shapes_[name] = array.shape;
  arrays_[name] = array;
}

void TensorFile::add(const std::string& prefix, const StoredLayer& layer) {
  add(prefix + "weight", layer.weight);
  add(prefix + "bias", layer.bias);
}

void TensorFile::reorder(const std::string& name, int64_t block, const std::vector<int>& order) {
  std::vector<float> values(shapes_.at(name).elements());
  for (int64_t i = 0; i * block < std::ssize(values); ++i) {
    const int64_t place = i % std::ssize(order);
    read(name, (i - place + order[place]) * block, std::span(values).subspan(i * block, block));
  }
  reordered_[name] = std::move(values);
}

void TensorFile::read(const std::string& name, int64_t first, std::span<float> values) const {
  const auto found = arrays_.find(name);
  if (found == arrays_.end() || first < 0 ||
      first + std::ssize(values) > found->second.shape.elements()) {
    throw Error(fmt::format("{} has no tensor {} of that size", path().string(), name));
  }
  const Element element = found->second.element;
  const uint64_t offset = found->second.offset + first * size_of(element);
  if (const auto held = reordered_.find(name); held != reordered_.end()) {
    std::copy_n(held->second.begin() + first, values.size(), values.begin());
  } else if (element == Element::kFloat32) {
    file_->read_at(offset, std::as_writable_bytes(values));
  } else if (element == Element::kFloat64) {
    read_converted<double>(*file_, offset, values, [](double x) { return static_cast<float>(x); });
  } else if (element == Element::kFloat16) {
    read_converted<uint16_t>(*file_, offset, values, [](uint16_t x) { return from_half(x); });
  } else {
    read_converted<uint16_t>(*file_, offset, values, [](uint16_t x) { return from_bfloat16(x); });
  }
}

void TensorFile::read_in_pieces(const std::string& name,
                                const std::function<void(std::span<const float>)>& visit) const {
  const int64_t elements = shapes_.at(name).elements();
  std::vector<float> buffer(std::min<int64_t>(elements, 1 << 18));
  for (int64_t first = 0; first < elements; first += std::ssize(buffer)) {
    const auto piece = std::span(buffer).first(std::min(std::ssize(buffer), elements - first));
    read(name, first, piece);
    visit(piece);
  }
}

std::unique_ptr<StoredFloats> TensorFile::leave(const std::string& name) const {
  const StoredArray& array = arrays_.at(name);
  const bool in_bf16 = is_bf16(name);
  if ((array.element != Element::kFloat32 && !in_bf16) || reordered_.contains(name)) return nullptr;
  return std::make_unique<StoredFloats>(file_, array.offset, array.shape.elements(),
                                        in_bf16 ? DType::kBFloat16 : DType::kFloat32);
}

TensorFile TensorFile::renamed(const std::map<std::string, std::string>& names) const {
  TensorFile chosen(path());
  chosen.file_ = file_;
  for (const auto& [name, own] : names) chosen.add(name, arrays_.at(own));
  return chosen;
}

void TensorFile::rename(const std::string& name, const std::string& new_name) {
  const StoredArray array = arrays_.extract(name).mapped();
  shapes_.erase(name);
  add(new_name, array);
}

void TensorFile::require_finite(const std::string& name) const {
  read_in_pieces(name, [&](std::span<const float> values) {
    if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) return;
    throw Error(fmt::format("{} is damaged: {} holds NaN or infinity", path().string(), name));
  });
}

}  // namespace limn
