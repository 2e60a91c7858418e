// A checkpoint is a safetensors file with a JSON object of metadata: see docs/formats.md. This
// class knows the container. The models and the trainer each read their own keys.
#pragma once

#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "limn/core/error.h"
#include "limn/core/fields.h"
#include "limn/core/log_sink.h"
#include "limn/weights/tensor_file.h"

namespace limn {

class BaseModel;

class Checkpoint {
 public:
  /// Opens limn's own format, or NeuralTalk2's .t7. It reads the whole file once, to verify it.
  explicit Checkpoint(const Path& path, const LogSink& log = discard_log);

  /// Stands for a model in another program's format.
  Checkpoint(Path name, TensorFile tensors, nlohmann::json metadata);

  /// Whether it holds only what was fine-tuned from a pretrained model.
  bool needs_base() const;
  /// That model, which `open_model` finds.
  std::shared_ptr<const BaseModel> base;

  const Path& path() const { return path_; }
  const TensorFile& tensors() const { return tensors_; }
  /// The settings of the run that wrote it. NeuralTalk2's may be unknown to limn, or out of range.
  const FieldValues& settings() const { return settings_; }
  int64_t iteration() const { return iteration_; }

  /// Calls `parse` with the metadata. If that throws an Error, the file's name goes before its
  /// message, and a missing or mistyped key is reported as damage.
  void read_metadata(const std::function<void(const nlohmann::json&)>& parse) const;
  /// Throws unless the file has a tensor of this name and shape.
  void require(const std::string& name, const Shape& shape) const;

  /// Writes it again in today's format, with the keys of `changes` replaced in its metadata.
  void save_as(const Path& path, const nlohmann::json& changes) const;

 private:
  void read_settings();

  Path path_;
  TensorFile tensors_;
  std::shared_ptr<const nlohmann::json> metadata_;
  FieldValues settings_;
  int64_t iteration_ = 0;
};

/// Says from its header alone whether a file is a checkpoint that `needs_base`.
bool is_fine_tuned_checkpoint(const Path& path);

/// The name of a model is neither a file here nor a published model.
class ModelNotFound : public Error {
 public:
  using Error::Error;
};

/// Finds the file that the setting called `setting` means. A missing X.t7 stands for
/// X.safetensors, so that NeuralTalk2's scripts find what the last run wrote.
Path find_checkpoint(const std::string& setting, const Path& given);

/// Gives the named tensor's values to a sink, in order and in pieces of any size.
using FetchTensor = std::function<void(const std::string& name,
                                       const std::function<void(std::span<const float>)>& sink)>;

/// Adds the format's version and a checksum to `metadata`, and replaces `path` atomically. It
/// refuses values that are not finite.
void write_checkpoint(const Path& path, nlohmann::json metadata, const TensorShapes& shapes,
                      const FetchTensor& fetch);

FieldValue field_from_json(const nlohmann::json& value);
nlohmann::json field_to_json(const FieldValue& value);
nlohmann::json fields_to_json(const FieldValues& values);
/// Serialises JSON whose strings need not be UTF-8, as paths need not.
std::string dump_json(const nlohmann::json& value);

}  // namespace limn
