#include "limn/weights/neuraltalk.h"

#include <fmt/format.h>

#include <charconv>

#include "limn/core/error.h"
#include "limn/text/tokenizer.h"
#include "limn/weights/torch7.h"

namespace limn {
namespace {

using torch7::Value;

StoredArray array_in(const Value& module, const char* member, std::string_view name) {
  if (const auto array = module[member].array()) return *array;
  throw Error(fmt::format("its {} has no {} that is a whole, contiguous tensor", name, member));
}

StoredLayer layer_of(const Value& module, std::string_view name) {
  return {array_in(module, "weight", name), array_in(module, "bias", name)};
}

std::vector<StoredLayer> cnn_layers(const Value& cnn) {
  std::vector<StoredLayer> layers;
  for (const Value& module : cnn["modules"].list()) {
    if (!module["weight"]) continue;
    StoredLayer layer = layer_of(module, module.class_name());
    // SpatialConvolutionMM keeps each filter as one row.
    Shape& shape = layer.weight.shape;
    if (module["kW"] && shape.rank() == 2 && shape[1] % 9 == 0) {
      shape = {shape[0], shape[1] / 9, 3, 3};
    }
    layers.push_back(layer);
  }
  return layers;
}

Value graph_module(const Value& graph, std::string_view name) {
  for (const Value& node : graph["forwardnodes"].list()) {
    const std::string* label = node["data"]["annotations"]["name"].text();
    if (label != nullptr && *label == name) return node["data"]["module"];
  }
  return {};
}

/// The table's keys are strings, because it came from JSON. They are numbers only if a script has
/// rebuilt it.
std::vector<std::string> words_of(const Value& vocabulary) {
  std::vector<std::string> words(vocabulary.fields().size());
  for (const auto& [key, word] : vocabulary.fields()) {
    double index = key.number() != nullptr ? *key.number() : 0;
    if (const std::string* text = key.text()) {
      std::from_chars(text->data(), text->data() + text->size(), index);
    }
    if (!(index >= 1 && index <= static_cast<double>(words.size())) || word.text() == nullptr ||
        !is_utf8(*word.text())) {
      throw Error(fmt::format("its vocab does not map 1 to {} to UTF-8 words", words.size()));
    }
    words[static_cast<size_t>(index) - 1] = *word.text();
  }
  if (words.empty()) throw Error("it has no vocab");
  return words;
}

int64_t count_or_zero(const Value& value) {
  const double* number = value.number();
  return number != nullptr && *number >= 0 && *number < 0x1p53 ? static_cast<int64_t>(*number) : 0;
}

NeuralTalkModel find_model(const Value& root) {
  const Value& lm = root["protos"]["lm"];
  if (!lm || !root["protos"]["cnn"]) throw Error("it has no protos.cnn and protos.lm");
  if (graph_module(lm["core"], "i2h_2")) throw Error("its LSTM has more than one layer");
  const auto linear = [&](const char* name) {
    return layer_of(graph_module(lm["core"], name), name);
  };
  NeuralTalkModel model{.cnn = cnn_layers(root["protos"]["cnn"]),
                        .embedding = array_in(lm["lookup_table"], "weight", "lookup_table"),
                        .input_to_gates = linear("i2h_1"),
                        .hidden_to_gates = linear("h2h_1"),
                        .output = linear("decoder"),
                        .words = words_of(root["vocab"]),
                        .max_length = count_or_zero(lm["seq_length"]),
                        .iteration = count_or_zero(root["iter"])};
  for (const auto& [name, value] : root["opt"].fields()) {
    if (name.text() == nullptr) continue;
    if (value.number() != nullptr) model.options[*name.text()] = *value.number();
    if (value.text() != nullptr) model.options[*name.text()] = *value.text();
  }
  return model;
}

}  // namespace

NeuralTalkModel read_neuraltalk_model(const File& file) {
  const torch7::Archive archive(file);
  try {
    return find_model(archive.root());
  } catch (const Error& error) {
    throw Error(fmt::format("{} is a Torch7 file, but not a checkpoint of NeuralTalk2's: {}",
                            file.path().string(), error.what()));
  }
}

}  // namespace limn
