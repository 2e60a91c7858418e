#include "limn/data/prepared_task.h"

#include "limn/core/error.h"
#include "limn/data/hdf5.h"
#include "lines_format.h"
#include "parallel_format.h"

namespace limn {

TaskKind prepared_task(const Path& h5_file) try {
  if (Hdf5Array::exists(h5_file, kSentencePieceArray)) return TaskKind::kTranslate;
  return Hdf5Array::exists(h5_file, kLinePixelsArray) ? TaskKind::kTranscribe : TaskKind::kCaption;
} catch (const Error&) {
  return TaskKind::kCaption;
}

}  // namespace limn
