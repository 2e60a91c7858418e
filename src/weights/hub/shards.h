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
  std::string missing;      ///< If so, what was not: "no model-00002-of-00002.safetensors, ...".
};

/// model.safetensors, or else the shards that the index lists, which is transformers' order.
WeightFiles find_weight_files(const FindFile& find);

}  // namespace limn::hub
