// The CPU's memory. Large pieces lie on huge pages, which spare the kernels most of their TLB
// misses.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace limn::cpu {

void* allocate_pages(size_t bytes);
void release_pages(void* memory) noexcept;
/// Zeroes memory from `allocate_pages`. Whole pages go back to the system until they are next
/// written.
void zero_pages(void* memory, size_t bytes);

/// Scratch memory for kernels, which grows to the largest request.
class Scratch {
 public:
  /// The earlier contents may be lost.
  float* take(int64_t floats);
  bool empty() const { return size_ == 0; }

 private:
  struct Release {
    size_t bytes;
    void operator()(float* memory) const;
  };

  std::unique_ptr<float, Release> memory_{nullptr, {0}};
  int64_t size_ = 0;
};

}  // namespace limn::cpu
