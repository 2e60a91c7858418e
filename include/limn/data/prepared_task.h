#pragma once

#include "limn/core/file.h"
#include "limn/core/task_kind.h"

namespace limn {

/// The task that an HDF5 file was prepared for. A file that cannot be read counts as captioning's,
/// whose reader then says what is wrong.
TaskKind prepared_task(const Path& h5_file);

}  // namespace limn
