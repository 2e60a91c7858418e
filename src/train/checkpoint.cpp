#include "limn/train/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "imports.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/nn/transfer.h"
#include "limn/process/log.h"
#include "limn/weights/safetensors.h"
#include "metadata.h"

namespace limn {
namespace {

constexpr const char* kMetadataKey = "limn";
constexpr const char* kOnlyACnn =
    "is not a limn checkpoint; a CNN's pretrained weights go to train's ``cnn_model``";
constexpr std::string_view kEncoderPrefix = "encoder.";

std::string state_name(const std::string& kind, const nn::Parameter& parameter) {
  return fmt::format("optimizer.{}.{}", kind, parameter.name);
}

/// The checksum covers the metadata, then each tensor's name and values in the order of the names,
/// so it survives being loaded and saved again by another safetensors library.
std::string checksum_of(const SafetensorsReader& file, const std::string& metadata) {
  Hasher hasher;
  hasher.add(metadata);
  for (const auto& tensor : file.shapes()) {
    hasher.add(tensor.first);
    file.read_in_pieces(tensor.first,
                        [&](std::span<const float> piece) { hasher.add(std::as_bytes(piece)); });
  }
  return to_hex(hasher.result());
}

CheckpointHeader read_header(const SafetensorsReader& file) {
  const auto text = file.metadata().find(kMetadataKey);
  if (text == file.metadata().end()) throw Error(kOnlyACnn);
  ParsedMetadata metadata = parse_metadata(text->second);
  if (!metadata.checksum) {
    log_warning(fmt::format("{} has no checksum, so it is taken on trust", file.path().string()));
  } else if (checksum_of(file, metadata.checked_text) != *metadata.checksum) {
    throw Error(
        "is damaged: its contents do not match its checksum; use another copy or checkpoint");
  }

  Architecture& architecture = metadata.header.architecture;
  if (std::ranges::count(decoder_names(), architecture.decoder.name) == 0) {
    throw Error(fmt::format("has a {} decoder, which this limn lacks; upgrade limn",
                            architecture.decoder.name));
  }
  TensorShapes encoder;
  for (const auto& [name, shape] : file.shapes()) {
    if (name.starts_with(kEncoderPrefix)) encoder[name.substr(kEncoderPrefix.size())] = shape;
  }
  const std::map<std::string, double> config = std::move(architecture.encoder.config);
  try {
    architecture.encoder = recognize_encoder(encoder);
  } catch (const Error& error) {
    throw Error(fmt::format("has an encoder that cannot be used: {}", error.what()));
  }
  for (const auto& [key, value] : config) {
    if (!architecture.encoder.rules.options.contains(key)) {
      throw Error(fmt::format("has an encoder with {}, which this limn lacks; upgrade limn", key));
    }
    architecture.encoder.config[key] = value;
  }
  return std::move(metadata.header);
}

struct SavedTensor {
  const nn::Parameter* parameter;
  Tensor state;  ///< An optimiser's; absent for the weights themselves.
};
using SavedTensors = std::map<std::string, SavedTensor>;

SavedTensors weights_of(const Model& model) {
  SavedTensors tensors;
  for (const nn::ParameterGroup* group : model.captioner->groups()) {
    for (const nn::Parameter& p : group->parameters()) tensors[p.name] = {&p};
  }
  return tensors;
}

CheckpointHeader header_of(const Model& model, const TrainSettings& settings, int64_t iteration) {
  return {model.captioner->architecture(),
          model.vocabulary,
          model.max_length,
          values_of(settings),
          iteration,
          model.trained_on};
}

/// `fetch` gives a tensor's values to a sink.
void write_checkpoint(const Path& path, const CheckpointHeader& header, const TensorShapes& shapes,
                      const std::function<void(const std::string&, const nn::ValueSink&)>& fetch) {
  SafetensorsWriter writer(path, shapes, {{kMetadataKey, write_metadata(header, to_hex(0))}});
  Hasher hasher;
  hasher.add(write_metadata(header, std::nullopt));
  for (const auto& entry : shapes) {
    hasher.add(entry.first);
    fetch(entry.first, [&](std::span<const float> values) {
      if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
        throw Error(
            fmt::format("training diverged: {} holds NaN or infinity, so {} is left as it "
                        "was; lower the learning rate",
                        entry.first, path.string()));
      }
      hasher.add(std::as_bytes(values));
      writer.append(values);
    });
  }
  writer.commit({{kMetadataKey, write_metadata(header, to_hex(hasher.result()))}});
}

void save(const Path& path, Backend& backend, const CheckpointHeader& header,
          const SavedTensors& tensors) {
  TensorShapes shapes;
  for (const auto& [name, saved] : tensors) shapes[name] = saved.parameter->file_shape;
  write_checkpoint(path, header, shapes, [&](const std::string& name, const nn::ValueSink& sink) {
    const SavedTensor& saved = tensors.at(name);
    if (saved.state) return nn::fetch(backend, *saved.parameter, saved.state, sink);
    nn::fetch_weights(backend, *saved.parameter, sink);
  });
}

}  // namespace

Checkpoint::Checkpoint(const Path& path) : file_(path) {
  const WeightsFormat format = weights_format(path);
  if (format == WeightsFormat::kCaffe) throw Error(fmt::format("{} {}", path.string(), kOnlyACnn));
  if (format == WeightsFormat::kTorch7) {
    header_ = import_neuraltalk(file_);
    return;
  }
  const SafetensorsReader reader(path);
  file_ = reader.tensors();
  try {
    header_ = read_header(reader);
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}", path.string(), error.what()));
  }
}

void Checkpoint::save_as(const Path& path) const {
  write_checkpoint(path, header_, file_.shapes(),
                   [&](const std::string& name, const nn::ValueSink& sink) {
                     file_.read_in_pieces(name, sink);
                   });
}

std::vector<float> Checkpoint::read(const std::string& name, const Shape& shape) const {
  require(name, shape);
  std::vector<float> values(shape.elements());
  file_.read(name, 0, values);
  return values;
}

void Checkpoint::load_weights(nn::ParameterGroup& group, nn::Parameter& parameter) const {
  require(parameter.name, parameter.file_shape);
  if (group.map(parameter, file_.leave(parameter.name))) return;
  load(group.device().backend(), parameter.name, parameter, parameter.master);
}

void Checkpoint::load_state(Optimizer& optimizer) const {
  const nn::ParameterGroup& group = optimizer.group();
  for (const auto& [kind, flat] : optimizer.state()) {
    for (const nn::Parameter& parameter : group.parameters()) {
      if (!parameter.learnt) continue;
      load(group.device().backend(), state_name(kind, parameter), parameter,
           parameter.within(flat));
    }
  }
}

void Checkpoint::require(const std::string& name, const Shape& shape) const {
  const auto found = file_.shapes().find(name);
  if (found != file_.shapes().end() && found->second == shape) return;
  throw Error(fmt::format("{} is damaged: {} should be {}, but is {}", path().string(), name,
                          to_string(shape),
                          found == file_.shapes().end() ? "missing" : to_string(found->second)));
}

void Checkpoint::load(Backend& backend, const std::string& name, const nn::Parameter& parameter,
                      const Tensor& tensor) const {
  require(name, parameter.file_shape);
  nn::store(backend, parameter, tensor,
            [&](int64_t first, std::span<float> values) { file_.read(name, first, values); });
}

Path find_checkpoint(const std::string& flag, const Path& given) {
  std::error_code ignored;
  Path path = given;
  if (path.extension() == ".t7" && !exists(path, ignored)) path.replace_extension(".safetensors");
  if (is_regular_file(path, ignored)) return path;
  const auto aside = [&](int n) {
    return Path(path).replace_extension(fmt::format(".earlier{}.safetensors", n));
  };
  int newest = 0;
  while (exists(aside(newest + 1), ignored)) ++newest;
  if (newest > 0) {
    throw Error(fmt::format("{}: {} does not exist; a later run with its id moved it aside to {}",
                            flag, given.string(), aside(newest).string()));
  }
  throw Error(fmt::format(
      "{}: {} {}; name a model_id<id>.safetensors file that limn train wrote, or NeuralTalk2's .t7",
      flag, given.string(), is_directory(path, ignored) ? "is a folder" : "does not exist"));
}

void save_model(const Path& path, const Model& model, const TrainSettings& settings,
                int64_t iteration) {
  save(path, model.captioner->device().backend(), header_of(model, settings, iteration),
       weights_of(model));
}

void save_run(const Path& path, const Model& model, const TrainSettings& settings,
              const RunState& state, const std::list<Optimizer>& optimizers) {
  CheckpointHeader header = header_of(model, settings, state.iteration);
  RunState& run = header.run.emplace(state);
  run.optimizers.clear();
  SavedTensors tensors = weights_of(model);
  for (const Optimizer& optimizer : optimizers) {
    run.optimizers[optimizer.group().name()] = optimizer.progress();
    for (const auto& [kind, flat] : optimizer.state()) {
      for (const nn::Parameter& p : optimizer.group().parameters()) {
        if (p.learnt) tensors[state_name(kind, p)] = {&p, p.within(flat)};
      }
    }
  }
  save(path, model.captioner->device().backend(), header, tensors);
}

}  // namespace limn
