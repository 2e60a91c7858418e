#pragma once

#include <array>
#include <cstddef>

#include "backend/cuda/stream.h"

namespace limn::cuda {

/// Overlaps uploads with compute. Data goes into a pinned buffer, then on a second stream to a
/// staging buffer on the card, and from there to its tensor in order with the ops. So the next
/// step's images are transferred while this step runs. The buffers are doubled, and the host waits
/// only when it has filled both.
class Uploader {
 public:
  explicit Uploader(Stream& stream);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  /// The host's bytes may be reused as soon as this returns.
  void upload(const std::byte* host, std::byte* device, size_t bytes);

  /// Makes each buffer hold a step whose largest upload is `bytes`.
  void reserve(size_t bytes);
  /// How much device memory `reserve(bytes)` would allocate.
  size_t growth_for(size_t bytes) const;

 private:
  struct Staging {
    PinnedMemory pinned;
    DeviceMemory landing;
    Event drained;
  };

  void switch_buffers();

  Stream& stream_;
  StreamHandle copies_ = make_stream();
  Event arrived_;
  std::array<Staging, 2> buffers_;  ///< The first is being filled.
  size_t capacity_ = 0;
  size_t used_ = 0;
};

}  // namespace limn::cuda
