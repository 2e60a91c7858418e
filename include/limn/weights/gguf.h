// GGUF version 3, the format of llama.cpp: typed keys, a table of tensors, and then their values.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/progress.h"
#include "limn/core/tensor.h"

namespace limn {

struct GgufFile {
  using Value = std::variant<uint32_t, float, bool, std::string, std::vector<int32_t>,
                             std::vector<float>, std::vector<std::string>>;

  struct Entry {
    std::string name;
    Shape shape;  ///< With the outermost dimension first, as everywhere in limn.
    bool is_half = false;
    std::function<std::vector<float>()> read;
  };

  std::vector<std::pair<std::string, Value>> keys;
  std::vector<Entry> tensors;

  /// Reads one tensor at a time. The file appears only once it is whole.
  void write(const Path& path, Progress& progress) const;
};

}  // namespace limn
