#pragma once

#include "limn/train/task.h"

namespace limn {

std::unique_ptr<Task> open_captioning(const DataSettings& data);
std::unique_ptr<Task> open_translation(const DataSettings& data);

std::unique_ptr<Task> open_transcription(const DataSettings& data);
/// Throws if the run was given any of these, which are for captioning.
void refuse_settings(const ChosenRun& run, std::initializer_list<const char*> names,
                     const std::string& reason);

std::unique_ptr<ValidationSet> caption_validation(const Dataset& dataset, const RunPlan& plan);

}  // namespace limn
