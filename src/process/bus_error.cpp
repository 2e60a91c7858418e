// The handler asks the kernel which file is mapped at the faulting address, so the library needs no
// list of its mappings. Everything here is async-signal-safe: it neither allocates nor locks.
#include "bus_error.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <charconv>
#include <climits>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string_view>

namespace limn {
namespace {

/// Returns an empty line at the end of the file. What does not fit in `buffer` is dropped.
std::string_view read_line(int descriptor, std::span<char> buffer) {
  size_t size = 0;
  for (char c = 0; read(descriptor, &c, 1) == 1 && c != '\n';) {
    if (size < buffer.size()) buffer[size++] = c;
  }
  return {buffer.data(), size};
}

/// A line of /proc/self/maps reads "7f10-7f20 r--p 0000 08:01 42 /path". Returns the path if the
/// line describes a private mapping of a file at `address`. Shared memory faults for other reasons.
std::string_view file_mapped_at(uintptr_t address, std::string_view line) {
  const size_t path = line.find('/');
  if (path == std::string_view::npos || line.find("p ") > path) return {};
  uintptr_t first = 0;
  uintptr_t end = 0;
  const char* dash = std::from_chars(&line.front(), &line[path], first, 16).ptr;
  std::from_chars(dash + 1, &line[path], end, 16);
  return first <= address && address < end ? line.substr(path) : std::string_view();
}

[[noreturn]] void exit_naming(std::string_view file) {
  constexpr std::string_view kExplanation =
      " was cut short or became unreadable while in use; to replace such a file, move the new one "
      "over it\n";
  for (const std::string_view part : {std::string_view("limn: "), file, kExplanation}) {
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, part.data(), part.size());
  }
  _exit(EXIT_FAILURE);
}

void handle(int /*signal*/, siginfo_t* info, void* /*context*/) {
  // Several threads may fault at once. The first one ends the process, and the others wait for it.
  static std::atomic_flag handling;
  while (handling.test_and_set()) pause();

  if (info->si_code == BUS_ADRERR) {
    const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
    const int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    std::array<char, PATH_MAX> buffer{};
    for (std::string_view line; !(line = read_line(maps, buffer)).empty();) {
      if (const std::string_view file = file_mapped_at(address, line); !file.empty())
        exit_naming(file);
    }
  }
  std::signal(SIGBUS, SIG_DFL);
  std::raise(SIGBUS);
}

}  // namespace

void explain_bus_errors() {
  struct sigaction action {};
  action.sa_flags = SA_SIGINFO;
  action.sa_sigaction = handle;
  sigaction(SIGBUS, &action, nullptr);
}

}  // namespace limn
