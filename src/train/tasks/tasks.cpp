#include "tasks.h"

#include "limn/data/parallel_text.h"

namespace limn {

std::unique_ptr<Task> open_task(const DataSettings& data) {
  return prepared_task(data.input_h5) == TaskKind::kTranslate ? open_translation(data)
                                                              : open_captioning(data);
}

}  // namespace limn
