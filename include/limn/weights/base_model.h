#pragma once

#include <mutex>

#include "limn/text/bpe.h"
#include "limn/weights/config_file.h"
#include "limn/weights/snapshot.h"
#include "limn/weights/tensor_file.h"

namespace limn {

/// A pretrained model as transformers saves it. A checkpoint that was fine-tuned from one holds
/// only what was trained, and takes the rest from here.
class BaseModel {
 public:
  explicit BaseModel(const Snapshot& files);

  /// "owner/name", or a folder's absolute path.
  const std::string& name() const { return name_; }
  /// The hub's commit. Empty for a folder.
  const std::string& revision() const { return revision_; }
  /// Of the tensors' names and values, so it does not depend on how they are stored.
  const std::string& hash() const;

  const ConfigFile& config() const { return config_; }
  const ConfigFile& image_processor() const { return image_processor_; }
  const std::string& chat_template() const { return chat_template_; }
  const ByteLevelBpe& tokenizer() const { return tokenizer_; }

  /// The path of tokenizer.json.
  const Path& tokenizer_file() const { return tokenizer_file_; }
  /// What a Snapshot of its other files is opened with.
  const std::string& source() const { return source_; }

  std::vector<std::string> tensor_names() const;
  /// Null if it has no such tensor.
  const TensorFile* file_of(const std::string& tensor) const;

 private:
  std::string source_;
  std::string name_;
  std::string revision_;
  ConfigFile config_;
  ConfigFile image_processor_;
  std::string chat_template_;
  Path tokenizer_file_;
  ByteLevelBpe tokenizer_;
  std::vector<TensorFile> files_;
  mutable std::once_flag hashed_;
  mutable std::string hash_;
};

/// Reads the tokenizer.json of Hugging Face's tokenizers. It refuses any kind but byte-level BPE.
ByteLevelBpe read_tokenizer_file(const Path& path);
/// The same for a file that has been read so before.
ByteLevelBpe::Tables read_tokenizer_tables(const Path& path);

}  // namespace limn
