#pragma once

#include <nlohmann/json_fwd.hpp>

#include "limn/weights/tensor_file.h"

namespace limn {

/// Adds the tensors of NeuralTalk2's .t7 checkpoint to `file`, under limn's names and in its
/// layouts. Returns the metadata that a limn checkpoint of the same model would have.
nlohmann::json import_neuraltalk(TensorFile& file);

}  // namespace limn
