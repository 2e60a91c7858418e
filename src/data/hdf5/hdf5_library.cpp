#include "hdf5_library.h"

#include <fmt/format.h>

#include <lzf.h>

#include <string>
#include <utility>

#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn::hdf5 {
namespace {

/// Decompresses LZF, h5py's own filter, which HDF5 does not come with. The filter's third setting
/// is a chunk's size. Returns the new size, or 0 for a failure.
size_t unpack_lzf(unsigned flags, size_t count, const unsigned* settings, size_t bytes,
                  size_t* room, void** buffer) {
  if ((flags & H5Z_FLAG_REVERSE) == 0 || count < 3 || settings[2] > kMaxHdf5ChunkBytes) return 0;
  void* chunk = H5allocate_memory(settings[2], false);
  const size_t size = chunk != nullptr ? lzf_decompress(*buffer, bytes, chunk, settings[2]) : 0;
  if (size > 0) {
    std::swap(chunk, *buffer);
    *room = settings[2];
  }
  H5free_memory(chunk);
  return size;
}

herr_t set_up() {
  // The library's exit handler crashes on a file whose closing failed.
  H5dont_atexit();
  const H5Z_class2_t lzf{.version = H5Z_CLASS_T_VERS,
                         .id = 32000,
                         .decoder_present = 1,
                         .name = "lzf",
                         .filter = unpack_lzf};
  return H5Zregister(&lzf);
}

}  // namespace

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex mutex;
  std::unique_lock held(mutex);
  [[maybe_unused]] static const herr_t once = set_up();
  // Thread-safe builds keep this setting for each thread.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return held;
}

void fail(std::string_view context) {
  std::string reason = "the HDF5 library gave no reason";
  const auto keep_innermost = [](unsigned depth, const H5E_error2_t* error, void* out) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(out) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_innermost, &reason);
  std::erase(reason, '\n');
  throw Error(fmt::format("{} ({})", context, reason));
}

Handle::Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}

Handle::~Handle() {
  if (id_ == H5I_INVALID_HID) return;
  const auto held = lock();
  H5Idec_ref(id_);
}

void Handle::close(std::string_view context) {
  check(H5Idec_ref(std::exchange(id_, H5I_INVALID_HID)), context);
}

Handle unlocked_access(std::string_view context) {
  Handle access(H5Pcreate(H5P_FILE_ACCESS), context);
  check(H5Pset_file_locking(access, false, true), context);
  return access;
}

}  // namespace limn::hdf5
