#include "limn/weights/base_model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/core/parallel.h"
#include "limn/weights/safetensors.h"

namespace limn {
namespace {

/// Versions of transformers keep one thing in different files. Those that are here already are
/// tried first, so that a cache that transformers filled needs no network.
Path first_of(const Snapshot& files, std::vector<std::string> names) {
  std::ranges::stable_partition(names, [&](const std::string& name) { return files.knows(name); });
  for (const std::string& name : names) {
    if (const std::optional<Path> path = files.find(name)) return *path;
  }
  throw Error(
      fmt::format("{} has no {}; save the model's processor and tokenizer beside its weights",
                  files.name(), fmt::join(names, " or ")));
}

ConfigFile read_image_processor(const Snapshot& files) {
  constexpr const char* kOwnFile = "preprocessor_config.json";
  constexpr const char* kSharedFile = "processor_config.json";
  if (const std::optional<Path> shared =
          files.knows(kSharedFile) ? files.find(kSharedFile) : std::nullopt) {
    if (const ConfigFile file(*shared); file.has("image_processor"))
      return file.section("image_processor");
  }
  if (const std::optional<Path> own = files.find(kOwnFile)) return ConfigFile(*own);
  const ConfigFile shared(first_of(files, {kOwnFile, kSharedFile}));
  if (shared.has("image_processor")) return shared.section("image_processor");
  return ConfigFile(first_of(files, {kOwnFile}));
}

std::string read_chat_template(const Snapshot& files) {
  const Path path =
      first_of(files, {"chat_template.jinja", "chat_template.json", "tokenizer_config.json"});
  return path.extension() == ".jinja" ? read_file(path) : ConfigFile(path).text("chat_template");
}

}  // namespace

BaseModel::BaseModel(const Snapshot& files)
    : source_(files.name()),
      revision_(files.commit()),
      config_(first_of(files, {kConfigFile})),
      image_processor_(read_image_processor(files)),
      chat_template_(read_chat_template(files)),
      tokenizer_file_(first_of(files, {"tokenizer.json"})),
      tokenizer_(read_tokenizer_file(tokenizer_file_)) {
  name_ = revision_.empty() ? absolute(config_.path()).lexically_normal().parent_path().string()
                            : files.name().substr(0, files.name().find('@'));
  for (const Path& path : files.weights()) files_.push_back(SafetensorsReader(path).tensors());
}

const std::string& BaseModel::hash() const {
  std::call_once(hashed_, [&] {
    const std::vector<std::string> names = tensor_names();
    std::vector<uint64_t> hashes(names.size());
    parallel_for(std::ssize(names), 0, [&](int64_t i) {
      Hasher hasher;
      hasher.add(names[i]);
      file_of(names[i])->read_in_pieces(
          names[i], [&](std::span<const float> piece) { hasher.add(std::as_bytes(piece)); });
      hashes[i] = hasher.result();
    });
    hash_ = to_hex(hash_bytes(std::as_bytes(std::span(hashes))));
  });
  return hash_;
}

std::vector<std::string> BaseModel::tensor_names() const {
  std::vector<std::string> names;
  for (const TensorFile& file : files_) {
    for (const auto& entry : file.shapes()) names.push_back(entry.first);
  }
  std::ranges::sort(names);
  return names;
}

const TensorFile* BaseModel::file_of(const std::string& tensor) const {
  const auto found = std::ranges::find_if(
      files_, [&](const TensorFile& file) { return file.shapes().contains(tensor); });
  return found != files_.end() ? &*found : nullptr;
}

}  // namespace limn
