#include "emulator/doubles/memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>

#include "emulator/doubles/calls.h"
#include "emulator/doubles/sanitizer.h"
#include "limn/core/tensor.h"

namespace limn::emulator {
namespace {

/// Pages of its own, ending as near as alignment allows to one that is never mapped in.
class Allocation {
 public:
  explicit Allocation(size_t bytes)
      : bytes_(bytes),
        open_bytes_(round_up(bytes, getpagesize())),
        pages_(mmap(nullptr, open_bytes_ + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    require(pages_ != MAP_FAILED && allow(true), cudaErrorMemoryAllocation,
            "the host is out of memory");
    poison(pages_, open_bytes_);
    LIMN_IF_SANITIZED(__asan_poison_memory_region(pages_, open_bytes_));
    LIMN_IF_SANITIZED(__asan_unpoison_memory_region(data(), bytes_));
  }
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    LIMN_IF_SANITIZED(__asan_unpoison_memory_region(pages_, open_bytes_));
    munmap(pages_, open_bytes_ + 1);
  }

  size_t bytes() const { return bytes_; }
  std::byte* data() const {
    return static_cast<std::byte*>(pages_) + open_bytes_ - round_up(bytes_, 256);
  }
  bool allow(bool access) const {
    return mprotect(pages_, open_bytes_, access ? PROT_READ | PROT_WRITE : PROT_NONE) == 0;
  }

 private:
  size_t bytes_;
  size_t open_bytes_;
  void* pages_;
};

/// In falling order of address, so that `lower_bound` finds the allocation around a pointer.
using Allocations = std::map<const void*, std::unique_ptr<Allocation>, std::greater<>>;

struct Memory {
  Allocations device;
  Allocations pinned;
  int accesses = 0;
};

Memory& memory_state() { return lasting<Memory>(); }

const Allocation& add(Allocations& allocations, size_t bytes) {
  auto allocation = std::make_unique<Allocation>(bytes);
  const void* key = allocation->data();
  return *(allocations[key] = std::move(allocation));
}

bool contains(const Allocations& allocations, const void* memory, size_t bytes) {
  const auto found = allocations.lower_bound(memory);
  return found != allocations.end() && static_cast<const std::byte*>(memory) + bytes <=
                                           found->second->data() + found->second->bytes();
}

void allow_device(bool access) {
  for (const auto& entry : memory_state().device) entry.second->allow(access);
}

}  // namespace

size_t total_device_bytes() { return setting("LIMN_EMULATED_MEMORY_MIB", 8192) << 20; }

size_t free_device_bytes() {
  size_t free = total_device_bytes();
  for (const auto& entry : memory_state().device) free -= std::min(free, entry.second->bytes());
  return free;
}

void* allocate_device(size_t bytes) {
  if (bytes > free_device_bytes()) return nullptr;
  const Allocation& allocation = add(memory_state().device, bytes);
  allocation.allow(memory_state().accesses > 0);
  return allocation.data();
}

void* allocate_pinned(size_t bytes) { return add(memory_state().pinned, bytes).data(); }

bool release_device(void* memory) { return memory_state().device.erase(memory) > 0; }

bool release_pinned(void* memory) { return memory_state().pinned.erase(memory) > 0; }

bool is_device(const void* memory, size_t bytes) {
  return contains(memory_state().device, memory, bytes);
}

bool is_pinned(const void* memory, size_t bytes) {
  return contains(memory_state().pinned, memory, bytes);
}

void poison(void* memory, size_t bytes) {
  // Not all ones, which would pass for the index kNone.
  std::ranges::fill(std::span(static_cast<uint32_t*>(memory), bytes / 4),
                    only_counts() ? 0 : 0x7FC17FC1U);
}

DeviceAccess::DeviceAccess() {
  if (memory_state().accesses++ == 0) allow_device(true);
}

DeviceAccess::~DeviceAccess() {
  if (--memory_state().accesses == 0) allow_device(false);
}

}  // namespace limn::emulator
