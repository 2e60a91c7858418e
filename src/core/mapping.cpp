#include "limn/core/mapping.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

namespace limn {
namespace {

/// The live mappings are a list, for the signal handler to walk.
std::atomic<Mapping*> newest = nullptr;

}  // namespace

std::unique_ptr<Mapping> Mapping::of(const File& file, uint64_t offset, size_t bytes) {
  const size_t skipped = offset % sysconf(_SC_PAGESIZE);
  void* pages = mmap(nullptr, skipped + bytes, PROT_READ, MAP_PRIVATE, file.descriptor(),
                     static_cast<off_t>(offset - skipped));
  if (pages == MAP_FAILED) return nullptr;
  return std::unique_ptr<Mapping>(
      new Mapping({static_cast<std::byte*>(pages), skipped + bytes}, skipped, file.path()));
}

Mapping::Mapping(std::span<std::byte> pages, size_t skipped, const Path& path)
    : pages_(pages),
      skipped_(skipped),
      last_words_(
          fmt::format("limn: {} was cut short or became unreadable while in use; to replace "
                      "such a file, move the new one over it\n",
                      path.string())),
      older_(newest.load()) {
  newest = this;
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) { explain_fault(info->si_addr); };
  sigaction(SIGBUS, &action, nullptr);
}

Mapping::~Mapping() {
  std::atomic<Mapping*>* link = &newest;
  while (*link != this) link = &link->load()->older_;
  *link = older_.load();
  munmap(pages_.data(), pages_.size());
}

void Mapping::explain_fault(const void* address) {
  for (const Mapping* each = newest; each != nullptr; each = each->older_) {
    if (address < each->pages_.data() || address >= each->pages_.data() + each->pages_.size()) {
      continue;
    }
    // Every thread may fault at once. The first speaks.
    static std::atomic_flag spoken;
    while (spoken.test_and_set()) pause();
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, each->last_words_.data(), each->last_words_.size());
    _exit(EXIT_FAILURE);
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

}  // namespace limn
