#include <cstdint>
#include <cstdlib>

#include "../targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer chose the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const char* const name = std::getenv("LIMN_FUZZ_TARGET");
  static const auto target = limn::test::fuzz_targets().at(name != nullptr ? name : "");
  target({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

/// libheif 1.15 and dav1d leak a little on some damaged AVIF files.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" const char* __lsan_default_suppressions() {
  return "leak:libheif.so\nleak:libdav1d.so\n";
}
