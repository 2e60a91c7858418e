#include "limn/nn/staging_buffer.h"

#include <stdexcept>

namespace limn::nn {
namespace {

/// From this size on, packing an array takes longer than a copy of its own.
constexpr size_t kLargeBytes = size_t{128} << 10;

}  // namespace

void StagingBuffer::add_bytes(Temporary& destination, std::span<const std::byte> bytes, DType type,
                              const Shape& shape) {
  destination = {{nullptr, type, shape}};
  if (destination.bytes() != bytes.size())
    throw std::logic_error("an array does not fit its shape");
  if (bytes.size() >= kLargeBytes) {
    destination = device_.upload(bytes, type, shape);
    entries_.push_back({&destination, kSentAlone});
    return;
  }
  entries_.push_back({&destination, bytes_.size()});
  bytes_.insert(bytes_.end(), bytes.begin(), bytes.end());
  bytes_.resize(round_up(bytes_.size(), Backend::kAlignment));
}

std::vector<int64_t> StagingBuffer::send() {
  const Temporary whole = device_.upload(bytes_, DType::kUInt8, {std::ssize(bytes_)});
  std::vector<int64_t> layout;
  for (const auto& [destination, offset] : entries_) {
    if (offset != kSentAlone) {
      destination->data = whole.as<std::byte>() + offset;
      destination->lease = whole.lease;
    }
    layout.push_back(reinterpret_cast<intptr_t>(destination->data));
    layout.push_back(static_cast<int64_t>(destination->bytes()));
  }
  return layout;
}

}  // namespace limn::nn
