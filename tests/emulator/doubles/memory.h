// Device memory is host memory that is mapped in only while queued work runs, so the host crashes
// if it touches it, as it would with a card.
#pragma once

#include <cstddef>

namespace limn::emulator {

size_t total_device_bytes();
size_t free_device_bytes();

/// Null if it does not fit.
void* allocate_device(size_t bytes);
void* allocate_pinned(size_t bytes);
/// False unless `memory` starts a live allocation of that kind.
bool release_device(void* memory);
bool release_pinned(void* memory);

/// Whether the range lies inside one live allocation.
bool is_device(const void* memory, size_t bytes);
bool is_pinned(const void* memory, size_t bytes);

/// Writes what reads as NaN in every real type, and as a wild index in int32.
void poison(void* memory, size_t bytes);

/// Device memory can be reached while any of these lives.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

}  // namespace limn::emulator
