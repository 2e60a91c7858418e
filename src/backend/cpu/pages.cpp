#include "pages.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "limn/backend/backend.h"
#include "limn/core/error.h"

namespace limn::cpu {

void* allocate_pages(size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t alignment = bytes >= kHugePage ? kHugePage : Backend::kAlignment;
  const size_t rounded = round_up(std::max<size_t>(bytes, 1), alignment);
  void* memory = std::aligned_alloc(alignment, rounded);
  if (memory == nullptr) {
    throw Error(
        fmt::format("out of memory: {} MB more could not be had; use a smaller batch or model",
                    bytes / 1000000));
  }
  if (alignment == kHugePage) madvise(memory, rounded, MADV_HUGEPAGE);
  return memory;
}

void release_pages(void* memory) noexcept { std::free(memory); }

void zero_pages(void* memory, size_t bytes) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* whole = memory;
  size_t rest = bytes;
  if (std::align(page, page, whole, rest) == nullptr ||
      madvise(whole, rest - rest % page, MADV_DONTNEED) != 0) {
    std::memset(memory, 0, bytes);
    return;
  }
  std::memset(memory, 0, bytes - rest);
  std::memset(static_cast<std::byte*>(memory) + bytes - rest % page, 0, rest % page);
}

float* Scratch::take(int64_t floats) {
  if (floats > size_) {
    *this = {};
    const size_t bytes = floats * sizeof(float);
    memory_ = {static_cast<float*>(allocate_pages(bytes)), {bytes}};
    size_ = floats;
  }
  return memory_.get();
}

// malloc keeps freed pieces of up to 32 MB resident.
void Scratch::Release::operator()(float* memory) const {
  zero_pages(memory, bytes);
  release_pages(memory);
}

}  // namespace limn::cpu
