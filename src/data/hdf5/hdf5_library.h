// What every use of the HDF5 library needs: a lock, handles that close, and failures that throw.
#pragma once

#include <hdf5.h>

#include <mutex>
#include <string_view>

namespace limn::hdf5 {

/// This lock is held around every HDF5 call, since many builds of the library are not thread-safe.
/// Taking it also keeps the library from printing its errors.
[[nodiscard]] std::unique_lock<std::recursive_mutex> lock();

/// Throws `context`, followed by the library's reason for its last failure.
[[noreturn]] void fail(std::string_view context);

template <class Result>
Result check(Result result, std::string_view context) {
  if (result < 0) fail(context);
  return result;
}

/// Owns an identifier of any kind.
class Handle {
 public:
  /// Throws if `id` reports a failure.
  Handle(hid_t id, std::string_view context) : id_(check(id, context)) {}
  Handle(Handle&& other) noexcept;
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  operator hid_t() const { return id_; }
  /// Closes the handle as the destructor does, but throws on failure.
  void close(std::string_view context);

 private:
  hid_t id_;
};

/// A file access property list that turns off locking, which many cluster file systems refuse.
Handle unlocked_access(std::string_view context);

}  // namespace limn::hdf5
