// The fixture of the op table. Its references are in double precision and share no code with the
// back ends.
#pragma once

#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <ostream>
#include <string>
#include <vector>

#include "limn/backend/backend.h"
#include "limn/core/random.h"
#include "support/support.h"

namespace limn::test {

constexpr DType kF32 = DType::kFloat32;
constexpr DType kBf16 = DType::kBFloat16;
constexpr DType kF16 = DType::kFloat16;
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

using Values = std::vector<double>;

/// A reference value, and how far fp32 arithmetic may stray from it.
struct Expected {
  double value = 0;
  double error = 0;

  /// For a few operations on numbers no larger than `magnitude`.
  static Expected within(double value, double magnitude);
  /// One more term of a sum.
  void add(double term);
  /// Allows for a rounding to `type` at this point.
  void may_round_to(DType type);
};
using Expectations = std::vector<Expected>;

/// A tensor, and exactly the values that it was given.
struct Array : Tensor {
  Values values;

  double operator[](int64_t i) const { return values.at(i); }
};

struct Target {
  std::string backend;
  DType real;
};
std::ostream& operator<<(std::ostream& out, const Target& target);

/// What `ops::RandomSource` promises, written a second time so that a change is noticed.
double reference_uniform(const Array& key, uint32_t site, double row_id, int64_t column);

/// The CPU's instruction sets, for what only a CPU does.
std::vector<Target> cpus_in_fp32();

/// Every tensor lies between guard bytes, and `run` fails if they, or any input, change.
class OpTest : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;

  static DType real() { return GetParam().real; }
  /// The real type, and fp32 if that differs.
  static std::vector<DType> real_and_f32();

  /// Uniform in (low, high).
  Values draw(const Shape& shape, double low = -1, double high = 1);
  Array input(DType type, const Shape& shape, const Values& values);
  Array input(DType type, const Shape& shape) { return input(type, shape, draw(shape)); }
  Array integers(const Values& values) {
    return input(DType::kInt32, {std::ssize(values)}, values);
  }
  /// For an op to change in place.
  Array variable(DType type, const Shape& shape, const Values& values);
  Array variable(DType type, const Shape& shape) { return variable(type, shape, draw(shape)); }
  /// Random if the op adds to it, else full of what no op would write.
  Array output(DType type, const Shape& shape, bool add = false);

  /// A copy that is some columns of a wider tensor. Reading it fails if the others have changed.
  Array strided(const Array& array, bool writable = false);

  /// Runs `body` with every tensor aligned, then again for each of its tensors, with that one alone
  /// moved by an element.
  void at_every_alignment(const std::function<void()>& body);

  void run(const ops::Op& op);
  Values read(const Tensor& tensor);
  const DeviceInfo& device() const { return backend_->info(); }
  /// Both allow for the rounding to the tensor's type. A NaN is matched by any NaN.
  void expect_close(const Tensor& tensor, Expectations expected);
  void expect_equal(const Tensor& tensor, const Values& expected);
  /// Where sums into `out` start.
  static Expectations start_sums(const Array& out, bool add);

 private:
  struct Allocation {
    Buffer buffer;
    std::vector<uint8_t> bytes;
    size_t begin;  ///< The bytes from here to `end` may change.
    size_t end;
  };

  Array place(DType type, const Shape& shape, const Values& values, bool writable);

  std::unique_ptr<Backend> backend_;
  std::vector<Allocation> allocations_;
  Random random_{1, "op table"};
  int64_t misaligned_ = -1;
  std::string last_op_;
};

}  // namespace limn::test
