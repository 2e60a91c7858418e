#pragma once

#include "limn/weights/tensor_file.h"

namespace limn {

/// What follows a layer's name in the names of its adapter's two matrices.
inline constexpr const char* kLoraA = ".lora_A.weight";
inline constexpr const char* kLoraB = ".lora_B.weight";
inline bool is_lora_matrix(std::string_view name) {
  return name.ends_with(kLoraA) || name.ends_with(kLoraB);
}

/// A LoRA adapter's folder, as PEFT saves it.
struct PeftAdapter {
  std::string base;  ///< A folder or a Hugging Face name, perhaps with a revision.
  int64_t rank = 0;
  double alpha = 0;    ///< An adapter's output is multiplied by this over the rank.
  TensorFile tensors;  ///< Named as in the base model, with "lora_A.weight" or "lora_B.weight".
};

bool is_peft_adapter(const Path& folder);
/// Refuses, by name, each of PEFT's options that changes what a layer computes.
PeftAdapter read_peft_adapter(const Path& folder);
void write_peft_adapter(const Path& folder, const PeftAdapter& adapter);

}  // namespace limn
