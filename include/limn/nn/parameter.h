#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "limn/core/hash.h"
#include "limn/core/stored_floats.h"
#include "limn/nn/device.h"

namespace limn::nn {

struct Initializer {
  enum class Kind : uint8_t { kZero, kUniform, kNormal };

  Kind kind = Kind::kZero;
  float scale = 0;  ///< The uniform bound, or the standard deviation.
  /// If set, this is added to each drawn element, given the element's index.
  std::function<float(int64_t)> shift;
};

inline Initializer constant(float value) {
  return {.shift = [value](int64_t) { return value; }};
}

/// Files hold a parameter as PyTorch does, [rows, channels, positions]. The device holds it as
/// [rows, positions, channels], to match NHWC activations, perhaps with more rows or channels. That
/// padding starts at zero, gets no gradient, and so stays zero.
struct ParameterSpec {
  std::string name;
  Shape file_shape;
  Initializer initializer;
  Shape device_shape = file_shape;
  int64_t positions = 1;
  bool trainable = true;  ///< False for a running statistic, which no optimiser touches.
  /// Whether its op reads `master`, in fp32 at any precision, as a normalisation reads its gain.
  bool read_in_fp32 = false;
  /// Whether its ops take it in bf16 on a CPU too, as a product takes its weights.
  bool may_be_widened = false;
  bool is_adapter = false;
  /// Whether it is a linear layer's, and so may have a `product_precision`.
  bool is_matrix = false;

  bool laid_out_as_in_file() const { return positions == 1 && device_shape == file_shape; }
};

/// Fills `values` with a tensor's elements from `first` on, in the file's layout. It is asked for
/// the pieces in order, and may be asked again from the start.
using ValueSource = std::function<void(int64_t first, std::span<float> values)>;
using ValueSink = std::function<void(std::span<const float> values)>;

class Parameter : public ParameterSpec {
 public:
  Parameter(Device& device, ParameterSpec spec) : ParameterSpec(std::move(spec)), device_(device) {}
  Parameter(const Parameter&) = delete;
  Parameter& operator=(const Parameter&) = delete;
  ~Parameter() { unmap(); }

  /// Whether its values are still those of a base model, so that a checkpoint can leave them out.
  bool is_from_base = false;
  /// Set this before allocation if bf16 holds its values exactly. Unless it is trained, a CPU then
  /// keeps it so.
  bool fits_bf16 = false;
  /// Set this before allocation to lay it out right after another, so that one op can read both.
  const Parameter* follows = nullptr;
  /// Whether it is updated beside the next step. That suits a large layer that comes late in its
  /// group, and whose owner calls `Backend::wait_for_update`. Those after it are updated so too.
  bool is_updated_late = false;
  /// How a CPU rounds its products. A model may set its default before allocation. The device's
  /// choice replaces that, and what will ever train is exact.
  ops::ProductPrecision product_precision = ops::ProductPrecision::kExact;

  /// The weights in fp32. A parameter that is kept in 16 bits and never trains has none.
  Tensor master;
  Tensor value;        ///< The weights in the device's precision; `master` itself if that is fp32.
  Tensor gradient;     ///< fp32; absent while its group is frozen.
  int64_t offset = 0;  ///< Into its group's flat buffers.
  bool has_gradient = false;  ///< Whether this step has written `gradient` yet.
  int writers = 0;            ///< The steps on the tape that have yet to write `gradient`.

  /// Sets the weights. If `stored` has the same values in a file, a CPU leaves them there for as
  /// long as the parameter is frozen, and `materialize` must come before any use.
  void load(const ValueSource& values, std::unique_ptr<StoredFloats> stored = nullptr);
  /// Gives the weights as they were loaded or trained. Only a model that was allocated for
  /// inference gives them as the device has rounded them.
  void fetch(const ValueSink& sink) const;
  /// Adds the name and the weights to a hash.
  void hash(Hasher& hasher) const;

  /// Maps weights that were left in their file, or copies them if their layout or alignment there
  /// will not do. Throws if the file has been overwritten since.
  void materialize();
  /// Frees such weights' memory until the next `materialize`.
  void evict();

  /// For the op that is about to write the gradient: whether it must add to an earlier one.
  bool add_to_gradient();
  /// This parameter's part of a tensor that spans its group, such as an optimiser's state.
  Tensor within(const Tensor& flat) const;

 private:
  friend class ParameterGroup;

  bool mapped() const { return stored_ && stored_->mapped(); }
  /// On a CPU, makes these the weights.
  void point_at(const Tensor& weights);
  void unmap();
  void copy_from_file();
  /// Copies the weights out of their file for good, so that they can be trained.
  void detach_from_file();

  Device& device_;
  Tensor room_;  ///< Its place in the group's buffer, which a mapping leaves untouched.
  std::unique_ptr<StoredFloats> stored_;
  /// Without a master, a model that may be saved keeps on the host any weights that 16 bits would
  /// round.
  bool keeps_exact_ = false;
  std::vector<float> exact_;
};

/// Draws a parameter's first values, which depend only on the seed, its name and its shape.
ValueSource initial_values(const ParameterSpec& spec, uint64_t seed);

}  // namespace limn::nn
