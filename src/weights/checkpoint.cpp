#include "limn/weights/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "importers/neuraltalk_checkpoint.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/core/limits.h"
#include "limn/weights/safetensors.h"

namespace limn {
namespace {

using nlohmann::json;

/// Version 2 adds checkpoints that have a base model, or another task than captioning. The others
/// are still written as version 1.
constexpr int kFormatVersion = 2;
constexpr const char* kBaseKey = "base";
/// Counts the sets of defaults that saved settings have been filled in from.
constexpr int kDefaultsVersion = 2;
constexpr const char* kOwnKey = "limn";
constexpr const char* kOnlyACnn =
    "is not a limn checkpoint; a CNN's pretrained weights go to train's ``cnn_model``";

void naming_the_file(const Path& path, const std::function<void()>& action) {
  try {
    action();
  } catch (const json::exception& error) {
    throw Error(fmt::format("{} is damaged: its description cannot be read ({:.200})",
                            path.string(), error.what()));
  } catch (const Cancelled&) {
    throw;
  } catch (const UnsupportedModel&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format("{} {}", path.string(), error.what()));
  }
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

json read_verified_metadata(const SafetensorsReader& file, const LogSink& log) {
  const auto text = file.metadata().find(kOwnKey);
  if (text == file.metadata().end()) throw Error(kOnlyACnn);
  require_shallow_json(text->second, "is damaged: its description");
  json root = json::parse(text->second);
  if (const int64_t version = root.at("format_version"); version < 1 || version > kFormatVersion) {
    throw Error(
        fmt::format("has format version {}, and this limn reads up to version {}; upgrade limn",
                    version, kFormatVersion));
  }
  if (root.contains("checksum")) {
    const std::string checksum = root.at("checksum");
    root.erase("checksum");
    if (checksum_of(file, dump_json(root)) != checksum) {
      throw Error(
          "is damaged: its contents do not match its checksum; use another copy or checkpoint");
    }
  } else {
    log(LogLevel::kWarning,
        fmt::format("{} has no checksum, so it is taken on trust", file.path().string()));
  }
  // The first defaults allowed UNK, so a 0 among them does not mean that anyone asked for it.
  if (root.value("defaults_version", 1) < 2) root.at("settings")["no_unk"] = 1;
  return root;
}

}  // namespace

Checkpoint::Checkpoint(const Path& path, const LogSink& log) : path_(path), tensors_(path) {
  const WeightsFormat format = weights_format(path);
  if (format == WeightsFormat::kCaffe) throw Error(fmt::format("{} {}", path.string(), kOnlyACnn));
  if (format == WeightsFormat::kTorch7) {
    metadata_ = std::make_shared<json>(import_neuraltalk(tensors_));
  } else {
    const SafetensorsReader reader(path);
    tensors_ = reader.tensors();
    naming_the_file(
        path, [&] { metadata_ = std::make_shared<json>(read_verified_metadata(reader, log)); });
  }
  read_settings();
}

Checkpoint::Checkpoint(Path name, TensorFile tensors, json metadata)
    : path_(std::move(name)),
      tensors_(std::move(tensors)),
      metadata_(std::make_shared<json>(std::move(metadata))) {
  read_settings();
}

void Checkpoint::read_settings() {
  read_metadata([&](const json& root) {
    iteration_ = root.at("iter");
    for (const auto& item : root.at("settings").items())
      settings_[item.key()] = field_from_json(item.value());
  });
}

bool Checkpoint::needs_base() const { return metadata_->contains(kBaseKey); }

bool is_fine_tuned_checkpoint(const Path& path) try {
  const SafetensorsReader file(path);
  const auto text = file.metadata().find(kOwnKey);
  if (text == file.metadata().end()) return false;
  require_shallow_json(text->second, "");
  return json::parse(text->second, nullptr, /*allow_exceptions=*/false).contains(kBaseKey);
} catch (const Error&) {
  return false;  // Opening the file will say what is wrong with it.
}

void Checkpoint::read_metadata(const std::function<void(const json&)>& parse) const {
  naming_the_file(path(), [&] { parse(*metadata_); });
}

void Checkpoint::require(const std::string& name, const Shape& shape) const {
  const auto found = tensors_.shapes().find(name);
  if (found != tensors_.shapes().end() && found->second == shape) return;
  throw Error(fmt::format("{} is damaged: {} should be {}, but is {}", path().string(), name,
                          to_string(shape),
                          found == tensors_.shapes().end() ? "missing" : to_string(found->second)));
}

void Checkpoint::save_as(const Path& path, const json& changes) const {
  json metadata = *metadata_;
  metadata.update(changes);
  write_checkpoint(path, std::move(metadata), tensors_.shapes(),
                   std::bind_front(&TensorFile::read_in_pieces, &tensors_));
}

Path find_checkpoint(const std::string& setting, const Path& given) {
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
    throw ModelNotFound(
        fmt::format("``{}``: {} does not exist; a later run with its id moved it aside to {}",
                    setting, given.string(), aside(newest).string()));
  }
  throw ModelNotFound(fmt::format(
      "``{}``: {} {}; name a model_id<id>.safetensors file that limn train wrote, NeuralTalk2's "
      ".t7, a Hugging Face name, or the folder of a transformers model or a PEFT adapter",
      setting, given.string(), is_directory(path, ignored) ? "is a folder" : "does not exist"));
}

void write_checkpoint(const Path& path, json metadata, const TensorShapes& shapes,
                      const FetchTensor& fetch) {
  metadata["format_version"] =
      metadata.contains(kBaseKey) || metadata.contains("task") ? kFormatVersion : 1;
  metadata["defaults_version"] = kDefaultsVersion;
  Hasher hasher;
  hasher.add(dump_json(metadata));
  metadata["checksum"] = to_hex(0);
  SafetensorsWriter writer(path, shapes, {{kOwnKey, dump_json(metadata)}});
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
  metadata["checksum"] = to_hex(hasher.result());
  writer.commit({{kOwnKey, dump_json(metadata)}});
}

FieldValue field_from_json(const json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_number_integer()) return value.get<int64_t>();
  return value.get<double>();
}

json field_to_json(const FieldValue& value) {
  return std::visit([](const auto& held) { return json(held); }, value);
}

json fields_to_json(const FieldValues& values) {
  json object = json::object();
  for (const auto& [name, value] : values) object[name] = field_to_json(value);
  return object;
}

std::string dump_json(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

}  // namespace limn
