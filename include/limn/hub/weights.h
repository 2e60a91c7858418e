#pragma once

#include <optional>
#include <string>

#include "limn/core/file.h"
#include "limn/core/progress.h"

namespace limn {

/// The weights file that `name` stands for: a file, a folder with model.safetensors in it, or a
/// Hugging Face name such as "timm/vgg16.tv_in1k", downloaded into the standard cache if need be.
Path find_weights(const std::string& name, Progress& progress);

/// A small file that is published beside `weights`, which `name` stood for, such as config.json. It
/// is downloaded if need be. Nothing if there is none to be had.
std::optional<Path> find_companion(const std::string& name, const Path& weights,
                                   const std::string& file);

/// Whether `find_weights` would go to the network.
bool needs_download(const std::string& name);

}  // namespace limn
