// On many machines NVIDIA's libraries exist only inside PyTorch's wheels, where the dynamic linker
// does not look.
#pragma once

#include "limn/core/file.h"

namespace limn {

/// Opens a path or a name such as "libnccl.so.2", and first whatever it needs that the dynamic
/// linker cannot find by itself. Throws an Error that says how to get what is missing. Nothing is
/// ever closed: back ends, and the exceptions that they throw, point into these libraries.
void* open_library(const Path& file);

}  // namespace limn
