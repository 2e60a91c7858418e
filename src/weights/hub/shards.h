#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "limn/core/file.h"

namespace limn::hub {

inline constexpr const char* kIndexFile = "model.safetensors.index.json";

using FindFile = std::function<std::optional<Path>(const std::string& file)>;

struct WeightFiles {
  std::vector<Path> paths;  ///< Empty unless all were found.
  std::string missing;      ///< What was not found: "no model-00002-of-00002.safetensors, ...".
};

/// Looks for model.safetensors and then for the shards that the index lists, as transformers does.
WeightFiles find_weight_files(const FindFile& find);

}  // namespace limn::hub
