// Finds the parts of a model in NeuralTalk2's .t7 checkpoint.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "limn/weights/tensor_file.h"

namespace limn {

struct NeuralTalkModel {
  /// The CNN's layers with weights, in order. They read RGB, and the last is the projection.
  std::vector<StoredLayer> cnn;
  StoredArray embedding;
  /// Both layers have Torch's order of gates: input, forget, output, candidate.
  StoredLayer input_to_gates;
  StoredLayer hidden_to_gates;
  StoredLayer output;

  std::vector<std::string> words;
  int64_t max_length = 0;
  int64_t iteration = 0;
  std::map<std::string, std::variant<double, std::string>> options;
};

/// Checks that the parts are there, but not that their sizes fit together.
NeuralTalkModel read_neuraltalk_model(const File& file);

}  // namespace limn
