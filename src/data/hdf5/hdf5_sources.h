#pragma once

#include <hdf5.h>

#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn::hdf5 {

/// The files other than `file` that hold an array's elements, through an external link, external
/// storage or a virtual data set. Throws if any elements are missing, because the library would
/// read zeros in their place. The caller holds the library's lock.
std::vector<Path> find_sources(hid_t array, const Path& file, const std::string& context);

/// The path by which the file that holds an object was opened.
Path file_of(hid_t object);

}  // namespace limn::hdf5
