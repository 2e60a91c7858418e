#include "limn/core/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

namespace limn {

std::unique_ptr<Mapping> Mapping::of(const File& file, uint64_t offset, size_t bytes) {
  const size_t skipped = offset % sysconf(_SC_PAGESIZE);
  void* pages = mmap(nullptr, skipped + bytes, PROT_READ, MAP_PRIVATE, file.descriptor(),
                     static_cast<off_t>(offset - skipped));
  if (pages == MAP_FAILED) return nullptr;
  return std::unique_ptr<Mapping>(
      new Mapping({static_cast<std::byte*>(pages), skipped + bytes}, skipped));
}

Mapping::~Mapping() { munmap(pages_.data(), pages_.size()); }

}  // namespace limn
