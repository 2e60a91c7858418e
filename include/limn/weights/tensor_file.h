// Weights by name, whichever format their file has.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/stored_floats.h"
#include "limn/core/tensor.h"

namespace limn {

using TensorShapes = std::map<std::string, Shape>;

enum class Element : uint8_t { kFloat16, kBFloat16, kFloat32, kFloat64 };
uint64_t size_of(Element element);

/// Contiguous, row-major numbers in a file.
struct StoredArray {
  Shape shape;
  Element element = Element::kFloat32;
  uint64_t offset = 0;
};

struct StoredLayer {
  StoredArray weight;
  StoredArray bias;
};

class TensorFile {
 public:
  explicit TensorFile(const Path& path);

  const Path& path() const { return file_->path(); }
  const File& file() const { return *file_; }
  const std::map<std::string, Shape>& shapes() const { return shapes_; }

  void add(const std::string& name, const StoredArray& array);
  /// Adds the layer's two arrays as `prefix` + "weight" and `prefix` + "bias".
  void add(const std::string& prefix, const StoredLayer& layer);
  void rename(const std::string& name, const std::string& new_name);
  /// Only the tensors that are values of `names`, each under its key.
  TensorFile renamed(const std::map<std::string, std::string>& names) const;
  bool is_bf16(const std::string& name) const {
    return arrays_.at(name).element == Element::kBFloat16;
  }
  /// Permutes a tensor, for example to reorder an LSTM's gates. Each run of `block * order.size()`
  /// elements is cut into blocks, which later reads return in `order`. The tensor is then held in
  /// memory.
  void reorder(const std::string& name, int64_t block, const std::vector<int>& order);

  /// Reads a tensor's elements from index `first` on, converted to fp32.
  void read(const std::string& name, int64_t first, std::span<float> values) const;
  /// Gives all of a tensor to `visit`, a piece at a time.
  void read_in_pieces(const std::string& name,
                      const std::function<void(std::span<const float>)>& visit) const;
  /// Returns a handle that reads or maps the tensor on demand, or null unless the file stores it as
  /// fp32 or bf16.
  std::unique_ptr<StoredFloats> leave(const std::string& name) const;
  /// Throws if a tensor holds a NaN or an infinity.
  void require_finite(const std::string& name) const;

 private:
  std::shared_ptr<const File> file_;
  std::map<std::string, Shape> shapes_;
  std::map<std::string, StoredArray> arrays_;
  std::map<std::string, std::vector<float>> reordered_;
};

enum class WeightsFormat : uint8_t { kSafetensors, kTorch7, kCaffe };

/// Detects the format from the file's first bytes. For any other file it throws an Error that says
/// what the file seems to be.
WeightsFormat weights_format(const Path& path);

/// Whether `dims` elements of `width` bytes make exactly `bytes`, without overflowing on the way.
bool fills(std::span<const int64_t> dims, uint64_t width, uint64_t bytes);

}  // namespace limn
