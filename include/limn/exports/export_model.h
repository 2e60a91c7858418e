// A model in the forms that transformers, PEFT and llama.cpp load: see docs/exports.md.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "limn/core/progress.h"
#include "limn/weights/checkpoint.h"

namespace limn {

const std::vector<std::string>& export_formats();

/// The model must be one that has loaded, so that its tensors' shapes are known to fit. This writes
/// into a folder that is new or empty, and returns the files' names. If it throws, it has left no
/// file behind.
std::vector<std::string> export_model(const std::shared_ptr<const Checkpoint>& model,
                                      const std::string& format, const Path& folder,
                                      Progress& progress);

}  // namespace limn
