#pragma once

#include <memory>
#include <type_traits>

namespace limn::cuda {

/// The deleter ignores the status: after a fault every call fails, and the first failure has been
/// reported.
template <auto Destroy>
struct Destroyer {
  template <class T>
  void operator()(T* handle) const noexcept {
    Destroy(handle);
  }
};

/// A library's handle, which `Destroy` frees.
template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

}  // namespace limn::cuda
