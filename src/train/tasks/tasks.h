#pragma once

#include "limn/train/task.h"

namespace limn {

std::unique_ptr<Task> open_captioning(const DataSettings& data);
std::unique_ptr<Task> open_translation(const DataSettings& data);

std::unique_ptr<ValidationSet> caption_validation(const Dataset& dataset, const RunPlan& plan);

}  // namespace limn
