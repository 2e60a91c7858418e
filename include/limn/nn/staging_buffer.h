#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "limn/nn/device.h"

namespace limn::nn {

/// Takes many small arrays to the device in one copy, since each copy costs a GPU as much time as a
/// small kernel does.
class StagingBuffer {
 public:
  explicit StagingBuffer(Device& device) : device_(device) {}

  /// `destination` must stay where it is until `send`, which sets it.
  template <class Values>
  void add(Temporary& destination, const Values& values, DType type, const Shape& shape) {
    add_bytes(destination, std::as_bytes(std::span(values)), type, shape);
  }
  void add(Temporary& destination, const std::vector<int32_t>& values) {
    add(destination, values, DType::kInt32, {std::ssize(values)});
  }

  /// Uploads them all, and returns their addresses and sizes. A graph that was captured on one
  /// upload can be replayed on any other that returns the same.
  std::vector<int64_t> send();

 private:
  static constexpr size_t kSentAlone = ~size_t{0};

  struct Entry {
    Temporary* destination;
    size_t offset;
  };

  void add_bytes(Temporary& destination, std::span<const std::byte> bytes, DType type,
                 const Shape& shape);

  Device& device_;
  std::vector<std::byte> bytes_;
  std::vector<Entry> entries_;
};

}  // namespace limn::nn
