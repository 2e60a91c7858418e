#include "backend/ops/op_test.h"
#include "limn/core/half.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "support/backends.h"

namespace limn::test {
namespace {

/// Sixteen roundings in fp32. One rounding to TF32 is 500 times as large.
constexpr double kArithmeticError = 0x1p-20;
/// A card may flush smaller numbers to zero.
constexpr double kTiny = std::numeric_limits<float>::min();

/// As NaNs, guards also spoil any result that they are read into.
constexpr uint8_t kGuardByte = 0xFF;

uint32_t encode(DType type, double value) {
  if (type == DType::kInt32 || type == DType::kUInt8) return static_cast<int32_t>(value);
  if (type == kF16) return to_half(static_cast<float>(value));
  const auto bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  return type == kF32 ? bits : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

double decode(DType type, uint32_t bits) {
  if (type == DType::kInt32 || type == DType::kUInt8) return static_cast<int32_t>(bits);
  if (type == kF16) return from_half(bits);
  return std::bit_cast<float>(type == kF32 ? bits : bits << 16);
}

bool matches(double found, const Expected& expected) {
  if (std::isnan(expected.value)) return std::isnan(found);
  if (std::isinf(expected.value)) return found == expected.value;
  return std::abs(found - expected.value) <= expected.error;
}

void compare(const Values& found, const Expectations& expected, const std::string& what) {
  ASSERT_EQ(found.size(), expected.size()) << what;
  for (size_t i = 0; i < found.size(); ++i) {
    if (matches(found[i], expected[i])) continue;
    FAIL() << fmt::format("{}: element {} is {}, not {} within {:.3g}", what, i, found[i],
                          expected[i].value, expected[i].error);
  }
}

}  // namespace

Expected Expected::within(double value, double magnitude) {
  return {value, kArithmeticError * std::abs(magnitude) + kTiny};
}

void Expected::add(double term) {
  value += term;
  error += kArithmeticError * std::abs(term);
}

void Expected::may_round_to(DType type) {
  error += (std::abs(value) + error) * (type == kBf16 ? 0x1p-8 : type == kF16 ? 0x1p-11 : 0x1p-24);
  if (type == kF16) error += 0x1p-25;  // Its smallest numbers are evenly spaced.
}

std::ostream& operator<<(std::ostream& out, const Target& target) {
  return out << target.backend << '_' << to_string(target.real);
}

double reference_uniform(const Array& key, uint32_t site, double row_id, int64_t column) {
  constexpr uint64_t kGamma = 0x9E3779B97F4A7C15;
  const auto split_mix = [](uint64_t x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  };
  const auto word = [](double value) { return uint64_t{encode(DType::kInt32, value)}; };
  const uint64_t row = split_mix((uint64_t{site} << 32) + word(row_id) + kGamma);
  const uint64_t stream = split_mix((word(key[0]) << 32) + word(key[1]) + row);
  return (static_cast<double>(split_mix(stream + column * kGamma) >> 41) + 0.5) / (1 << 23);
}

std::vector<Target> cpus_in_fp32() {
  std::vector<Target> targets;
  for (const std::string& name : cpu_targets()) targets.push_back({name, kF32});
  return targets;
}

void OpTest::SetUp() {
  const std::string reason = why_absent(GetParam().backend);
  if (!reason.empty()) GTEST_SKIP() << reason;
  backend_ = open_backend(GetParam().backend);
  if (real() == kBf16 && !backend_->info().has_bfloat16) GTEST_SKIP() << "the card has no bf16";
}

std::vector<DType> OpTest::real_and_f32() {
  return real() == kF32 ? std::vector{kF32} : std::vector{real(), kF32};
}

Values OpTest::draw(const Shape& shape, double low, double high) {
  Values values(shape.elements());
  for (double& value : values) value = low + (high - low) * random_.uniform();
  return values;
}

Array OpTest::input(DType type, const Shape& shape, const Values& values) {
  return place(type, shape, values, false);
}

Array OpTest::variable(DType type, const Shape& shape, const Values& values) {
  return place(type, shape, values, true);
}

Array OpTest::output(DType type, const Shape& shape, bool add) {
  const double unwritten = type == DType::kInt32 ? -12345 : kNan;
  return variable(type, shape, add ? draw(shape) : Values(shape.elements(), unwritten));
}

Array OpTest::strided(const Array& array, bool writable) {
  constexpr int64_t kGap = 8;
  const int64_t columns = array.columns();
  Values wide(array.rows() * (columns + kGap), kNan);
  for (int64_t i = 0; i < array.elements(); ++i) wide[i + i / columns * kGap] = array[i];
  const Shape shape = array.shape.with(array.shape.rank() - 1, columns + kGap);
  return {place(array.type, shape, wide, writable).slice_columns(0, columns), array.values};
}

Array OpTest::place(DType type, const Shape& shape, const Values& values, bool writable) {
  // AddressSanitizer catches more than guards do, if the allocation ends with the tensor.
  const size_t guard = GetParam().backend == "sanitized" ? 0 : Backend::kAlignment;
  const size_t size = size_of(type);
  const size_t begin = guard + (std::ssize(allocations_) == misaligned_ ? size : 0);
  const size_t end = begin + shape.elements() * size;

  Array array{{nullptr, type, shape}, values};
  std::vector<uint8_t> bytes(end + guard, kGuardByte);
  for (int64_t i = 0, count = shape.elements(); i < count; ++i) {
    const uint32_t bits = encode(type, values.at(i));
    std::memcpy(&bytes[begin + i * size], &bits, size);
    array.values[i] = decode(type, bits);
  }
  Buffer buffer(*backend_, DType::kUInt8, {std::ssize(bytes)});
  backend_->upload(bytes, buffer.tensor());
  array.data = buffer.tensor().as<uint8_t>() + begin;
  allocations_.push_back({std::move(buffer), std::move(bytes), begin, writable ? end : begin});
  return array;
}

void OpTest::at_every_alignment(const std::function<void()>& body) {
  allocations_.clear();
  body();
  const int64_t tensors = std::ssize(allocations_);
  for (misaligned_ = 0; misaligned_ < tensors && !HasFailure(); ++misaligned_) {
    SCOPED_TRACE(fmt::format("with tensor {} misaligned", misaligned_));
    allocations_.clear();
    body();
  }
  misaligned_ = -1;
  allocations_.clear();
}

void OpTest::run(const ops::Op& op) {
  last_op_ = ops::describe(op);
  backend_->run(op);
  for (size_t i = 0; i < allocations_.size(); ++i) {
    const auto& [buffer, before, begin, end] = allocations_[i];
    const auto after = backend_->download<uint8_t>(buffer.tensor());
    EXPECT_TRUE(std::equal(after.data(), after.data() + begin, before.data()) &&
                std::equal(after.data() + end, after.data() + after.size(), before.data() + end))
        << last_op_ << " wrote where it may not, at tensor " << i;
  }
}

Values OpTest::read(const Tensor& tensor) {
  std::vector<uint8_t> bytes(tensor.span_bytes());
  backend_->copy_to_host(tensor.data, bytes.data(), bytes.size());
  const size_t size = size_of(tensor.type);
  const int64_t stride = tensor.row_stride();
  const int64_t columns = tensor.columns();
  Values values;
  for (int64_t i = 0; i * size < bytes.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    if (i % stride < columns) {
      values.push_back(decode(tensor.type, bits));
    } else if (!std::isnan(decode(tensor.type, bits))) {
      ADD_FAILURE() << last_op_ << " wrote between the rows of " << to_string(tensor);
    }
  }
  return values;
}

void OpTest::expect_close(const Tensor& tensor, Expectations expected) {
  for (Expected& element : expected) element.may_round_to(tensor.type);
  compare(read(tensor), expected, last_op_ + " into " + to_string(tensor));
}

void OpTest::expect_equal(const Tensor& tensor, const Values& expected) {
  Expectations exact;
  for (const double value : expected) {
    exact.push_back({decode(tensor.type, encode(tensor.type, value))});
  }
  compare(read(tensor), exact, last_op_ + " into " + to_string(tensor));
}

Expectations OpTest::start_sums(const Array& out, bool add) {
  Expectations sums(out.values.size());
  for (size_t i = 0; add && i < sums.size(); ++i) sums[i].add(out.values[i]);
  return sums;
}

}  // namespace limn::test
