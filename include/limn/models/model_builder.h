// The three ways to get a model: a new one, a saved one, and a saved one fitted to other data.
#pragma once

#include "limn/models/model_config.h"
#include "limn/weights/checkpoint.h"

namespace limn {

/// A model that is on no device yet, so that its memory can be planned first.
struct ModelBuilder {
  std::shared_ptr<const ModelConfig> config;
  std::function<void(Model&)> fill_weights;
  /// If set, it tells the parameters where their weights will come from, before they are allocated.
  std::function<void(Model&)> describe_weights;

  /// Only the parameters that match a rule can be trained, so inference passes no rules.
  std::unique_ptr<Model> build(nn::Device& device, std::span<const nn::GroupRule> rules = {}) const;
  /// The same with every weight at zero.
  std::unique_ptr<Model> build_blank(nn::Device& device,
                                     std::span<const nn::GroupRule> rules = {}) const;
};

/// Throws if the data was prepared for another task than the model does.
void require_task_of(const DataSummary& data, const ModelConfig& model);

/// `chosen` has the values that differ from the family's defaults. Other names in it are ignored.
ModelBuilder new_model(const FieldValues& chosen, const DataSummary& data, uint64_t seed,
                       Progress& progress);
/// The same for a config whose fields are already set.
ModelBuilder new_model(const std::shared_ptr<ModelConfig>& config, const DataSummary& data,
                       uint64_t seed, Progress& progress);

/// Exactly as it was saved.
ModelBuilder saved_model(const std::shared_ptr<const Checkpoint>& checkpoint);

/// The checkpoint's architecture and weights, with the data's vocabulary, whose rows are matched by
/// token. The fields that a saved model may change, such as dropout, come from `chosen`.
ModelBuilder adapt_model(const std::shared_ptr<const Checkpoint>& checkpoint,
                         const FieldValues& chosen, const DataSummary& data, uint64_t seed,
                         Progress& progress);

/// Throws if the checkpoint is damaged, or is of a model that this limn lacks.
std::shared_ptr<ModelConfig> read_config(const Checkpoint& checkpoint);

/// Describes each of the `given` values that a saved model does not have and cannot take.
std::vector<std::string> conflicts_with(const Checkpoint& checkpoint, const FieldValues& given);

/// Gives a model the weights of a checkpoint with the same architecture and vocabulary.
void load_weights(Model& model, const std::shared_ptr<const Checkpoint>& checkpoint);

/// "41 kept, 1 new, 2 dropped"
std::string compare_tokens(const std::vector<std::string>& wanted, const Tokenizer& saved);

}  // namespace limn
