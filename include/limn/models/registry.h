#pragma once

#include <memory>
#include <string>
#include <vector>

#include "limn/core/fields.h"
#include "limn/core/task_kind.h"

namespace limn {

class ModelConfig;

struct ModelFamily {
  std::string name;  ///< The value of `model_type` that chooses it.
  std::shared_ptr<ModelConfig> (*make_config)();
  /// For a pretrained family: the values of `model_type` in the config.json of its publisher.
  std::vector<std::string> published_types;
  /// Puts "encoder." or "decoder." before the publisher's name for a tensor.
  std::string (*own_name)(const std::string& published_name) = nullptr;
  TaskKind task = TaskKind::kCaption;
};

/// The lists are written out in src/models/registry.cpp. A task's first family is its default.
const std::vector<ModelFamily>& model_families();

/// A config with every field at its default. Throws if there is no such family.
std::shared_ptr<ModelConfig> default_config(const std::string& family);

/// `model_type`, and the fields of every family. Of several with one name, it has the first.
class AllModelFields {
 public:
  AllModelFields();
  AllModelFields(const AllModelFields&) = delete;
  AllModelFields& operator=(const AllModelFields&) = delete;

  const Fields& fields() const { return fields_; }

 private:
  std::string model_type_;
  std::vector<std::shared_ptr<ModelConfig>> configs_;
  Fields fields_;
};

}  // namespace limn
