#include "tasks.h"

#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/data/prepared_task.h"

namespace limn {

std::unique_ptr<Task> open_task(const DataSettings& data) {
  switch (prepared_task(data.input_h5)) {
    case TaskKind::kTranslate:
      return open_translation(data);
    case TaskKind::kTranscribe:
      return open_transcription(data);
    case TaskKind::kCaption:
      break;
  }
  return open_captioning(data);
}

void refuse_settings(const ChosenRun& run, std::initializer_list<const char*> names,
                     const std::string& reason) {
  const FieldValues usual = values_of(RunSettings().fields());
  for (const char* name : names) {
    const auto given = run.request.given.find(name);
    if (given != run.request.given.end() && given->second != usual.at(name))
      throw UsageError(fmt::format("``{}`` is for captioning, and {}", name, reason));
  }
}

}  // namespace limn
