#include "limn/models/model_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include <set>
#include "limn/core/error.h"
#include "limn/models/registry.h"
#include "limn/nn/transfer.h"
#include "limn/weights/base_model.h"

namespace limn {
namespace {

/// Checkpoints of the first release name no family.
constexpr const char* kFirstFamily = "captioner";

bool holds(const Checkpoint& checkpoint, const nn::Parameter& parameter) {
  return checkpoint.tensors().shapes().contains(parameter.name);
}

/// The base model's file that has the parameter, unless the checkpoint has it itself.
const TensorFile* base_file_of(const nn::Parameter& parameter, const Checkpoint& checkpoint,
                               const ModelConfig& config) {
  if (!checkpoint.base || holds(checkpoint, parameter)) return nullptr;
  return checkpoint.base->file_of(config.published_name(parameter.name));
}

void load_parameter(nn::Parameter& parameter, const Checkpoint& checkpoint,
                    const ModelConfig& config) {
  const TensorFile* base_file = base_file_of(parameter, checkpoint, config);
  if (base_file == nullptr) checkpoint.require(parameter.name, parameter.file_shape);
  const TensorFile& file = base_file != nullptr ? *base_file : checkpoint.tensors();
  const std::string name =
      base_file != nullptr ? config.published_name(parameter.name) : parameter.name;
  parameter.load(std::bind_front(&TensorFile::read, &file, name), file.leave(name));
  parameter.is_from_base = base_file != nullptr && !parameter.gradient;
}

/// Also throws unless the model has exactly the tensors of its base, and uses all of its own.
void mark_base_weights(const std::shared_ptr<const Checkpoint>& checkpoint, Model& model) {
  if (!checkpoint->base) return;
  const BaseModel& base = *checkpoint->base;
  const auto refuse = [&](const std::string& file, const std::string& fault) {
    throw Error(
        fmt::format("{} {}, so it is damaged, or of a variant that limn lacks", file, fault));
  };
  const std::vector<std::string> names = base.tensor_names();
  std::set<std::string> unused(names.begin(), names.end());
  TensorShapes own_unused = checkpoint->tensors().shapes();
  for (nn::Parameter& parameter : model.parameters().all()) {
    own_unused.erase(parameter.name);
    if (parameter.is_adapter) continue;
    const std::string name = model.config().published_name(parameter.name);
    const TensorFile* file = base.file_of(name);
    if (file == nullptr) refuse(base.name(), "has no " + name);
    if (const Shape& shape = file->shapes().at(name); shape != parameter.file_shape)
      refuse(base.name(), fmt::format("has a {} of {}, where its config gives {}", name,
                                      to_string(shape), to_string(parameter.file_shape)));
    unused.erase(name);
    parameter.is_from_base = !holds(*checkpoint, parameter);
    parameter.fits_bf16 = parameter.is_from_base && file->is_bf16(name);
  }
  if (!unused.empty()) refuse(base.name(), "also has " + *unused.begin());
  for (const auto& entry : own_unused) {
    if (!entry.first.starts_with("optimizer."))
      refuse(checkpoint->path(), "also has " + entry.first);
  }
}

/// For each id of `wanted`, the id of the same token in `saved`.
std::vector<std::optional<int32_t>> match_tokens(const Tokenizer& wanted, const Tokenizer& saved) {
  std::vector<std::optional<int32_t>> sources;
  for (const std::string& token : wanted.tokens()) sources.push_back(saved.find(token));
  sources.resize(wanted.size());
  sources[wanted.special_tokens().bos] = saved.special_tokens().bos;
  sources[wanted.special_tokens().eos] = saved.special_tokens().eos;
  return sources;
}

/// A token that is new gets the values that a new model would have.
void load_token_rows(nn::Parameter& parameter, const Checkpoint& checkpoint,
                     const Tokenizer& wanted, const Tokenizer& saved, uint64_t seed) {
  checkpoint.require(parameter.name, parameter.file_shape.with(0, saved.size()));
  std::vector<float> values;
  nn::copy_in_pieces(parameter, nn::initial_values(parameter, seed),
                     [&](auto piece) { values.insert(values.end(), piece.begin(), piece.end()); });
  const int64_t width = parameter.file_shape.with(0, 1).elements();
  int64_t row = 0;
  for (const std::optional<int32_t> source : match_tokens(wanted, saved)) {
    const std::span<float> to = std::span(values).subspan(row++ * width, width);
    if (source) checkpoint.tensors().read(parameter.name, *source * width, to);
  }
  parameter.load([&](int64_t first, std::span<float> piece) {
    std::copy_n(values.begin() + first, piece.size(), piece.begin());
  });
}

void log_changes(const ModelConfig& saved, const DataSummary& data, Progress& progress) {
  if (data.tokenizer) {
    if (saved.has_tokens_of(data)) return;
    if (!data.tokenizer->is_subword())
      return progress.log(LogLevel::kInfo, "the model's alphabet grows by the data's new symbols");
    return progress.log(
        LogLevel::kWarning,
        fmt::format("the data has other subwords than the model ({}); to keep the model's, give it "
                    "to prepro as ``sentencepiece_model``",
                    compare_tokens(data.tokenizer->tokens(), *saved.tokenizer)));
  }
  if (saved.base) {
    if (data.image_size >= saved.image_size) return;
    return progress.log(
        LogLevel::kWarning,
        fmt::format("the model reads images of {0} pixels, so these of {1} are enlarged and lack "
                    "detail; run prepro with ``image_size`` {0}, or train with ``captions``",
                    saved.image_size, data.image_size));
  }
  if (saved.image_size != data.image_size) {
    progress.log(LogLevel::kWarning,
                 fmt::format("the model learnt from images of {} pixels, and goes on with {}",
                             saved.image_size, data.image_size));
  }
  if (saved.tokenizer->kind() != data.vocabulary.tokenizer()) {
    progress.log(
        LogLevel::kWarning,
        fmt::format("the model learnt with the {} tokenizer, and goes on with the data's, {}",
                    to_string(saved.tokenizer->kind()), to_string(data.vocabulary.tokenizer())));
  }
  if (saved.tokenizer->tokens() != data.vocabulary.words()) {
    progress.log(LogLevel::kInfo, "vocabulary matched by word: " +
                                      compare_tokens(data.vocabulary.words(), *saved.tokenizer));
  }
}

}  // namespace

void require_task_of(const DataSummary& data, const ModelConfig& model) {
  if (model.task == data.task) return;
  throw UsageError(fmt::format("{} was prepared with ``task`` {}, and this run's model is a {}",
                               data.name, terms_of(data.task).name, terms_of(model.task).model));
}

std::unique_ptr<Model> ModelBuilder::build(nn::Device& device,
                                           std::span<const nn::GroupRule> rules) const {
  std::unique_ptr<Model> model = build_blank(device, rules);
  fill_weights(*model);
  return model;
}

std::unique_ptr<Model> ModelBuilder::build_blank(nn::Device& device,
                                                 std::span<const nn::GroupRule> rules) const {
  std::unique_ptr<Model> model = config->declare(device);
  if (describe_weights) describe_weights(*model);
  model->parameters().allocate(rules);
  return model;
}

ModelBuilder new_model(const FieldValues& chosen, const DataSummary& data, uint64_t seed,
                       Progress& progress) {
  const auto family = chosen.find("model_type");
  const std::shared_ptr<ModelConfig> config = default_config(
      family != chosen.end()
          ? to_string(family->second)
          : std::ranges::find(model_families(), data.task, &ModelFamily::task)->name);
  require_task_of(data, *config);
  assign(config->fields(), chosen);
  for (const std::string& name : config->unused_fields()) {
    if (!chosen.contains(name)) continue;
    progress.log(LogLevel::kWarning, fmt::format("``{}`` has no effect with ``decoder`` {}", name,
                                                 config->outline().decoder));
  }
  return new_model(config, data, seed, progress);
}

ModelBuilder new_model(const std::shared_ptr<ModelConfig>& config, const DataSummary& data,
                       uint64_t seed, Progress& progress) {
  config->resolve(data, progress);
  config->require_fit(data);
  config->adopt(data);
  return {config, [config, seed](Model& model) { config->initialize(model.parameters(), seed); }};
}

ModelBuilder saved_model(const std::shared_ptr<const Checkpoint>& checkpoint) {
  return {read_config(*checkpoint), [checkpoint](Model& model) { load_weights(model, checkpoint); },
          std::bind_front(mark_base_weights, checkpoint)};
}

ModelBuilder adapt_model(const std::shared_ptr<const Checkpoint>& checkpoint,
                         const FieldValues& chosen, const DataSummary& data, uint64_t seed,
                         Progress& progress) {
  const std::shared_ptr<ModelConfig> config = read_config(*checkpoint);
  require_task_of(data, *config);
  for (const Field& field : config->fields()) {
    if (!config->is_fixed(field)) assign({field}, chosen);
  }
  log_changes(*config, data, progress);
  config->require_fit(data);
  const std::shared_ptr<const Tokenizer> saved = config->tokenizer;
  config->adopt(data);

  const auto fill_weights = [checkpoint, config, saved, seed](Model& model) {
    const bool same_tokens = saved->tokens() == config->tokenizer->tokens();
    for (nn::Parameter& parameter : model.parameters().all()) {
      if (parameter.is_adapter && checkpoint->tensors().shapes().empty()) {
        parameter.load(nn::initial_values(parameter, seed));
      } else if (same_tokens || !config->has_row_per_token(parameter.name)) {
        load_parameter(parameter, *checkpoint, *config);
      } else {
        load_token_rows(parameter, *checkpoint, *config->tokenizer, *saved, seed);
      }
    }
  };
  return {config, fill_weights, std::bind_front(mark_base_weights, checkpoint)};
}

std::shared_ptr<ModelConfig> read_config(const Checkpoint& checkpoint) {
  if (checkpoint.needs_base() && !checkpoint.base)
    throw std::logic_error("the checkpoint was opened without its base model");
  std::shared_ptr<ModelConfig> config;
  checkpoint.read_metadata([&](const nlohmann::json& metadata) {
    config = default_config(metadata.value("model_type", kFirstFamily));
    config->base = checkpoint.base;
    config->read(metadata, checkpoint);
  });
  return config;
}

std::vector<std::string> conflicts_with(const Checkpoint& checkpoint, const FieldValues& given) {
  const std::shared_ptr<ModelConfig> config = read_config(checkpoint);
  Fields fields = config->fields();
  std::erase_if(fields, [&](const Field& field) { return !config->is_fixed(field); });
  fields.push_back({"model_type", &config->family});
  std::ranges::sort(fields, {}, &Field::name);

  std::vector<std::string> conflicts;
  for (const Field& field : fields) {
    const auto asked = given.find(field.name);
    if (asked == given.end() || config->agrees_with(field, asked->second)) continue;
    conflicts.push_back(fmt::format("``{}`` {} (it has {})", field.name, to_string(asked->second),
                                    to_string(field.value())));
  }
  return conflicts;
}

void load_weights(Model& model, const std::shared_ptr<const Checkpoint>& checkpoint) {
  for (nn::Parameter& parameter : model.parameters().all())
    load_parameter(parameter, *checkpoint, model.config());
}

std::string compare_tokens(const std::vector<std::string>& wanted, const Tokenizer& saved) {
  const int64_t kept = std::ranges::count_if(
      wanted, [&](const std::string& token) { return saved.find(token).has_value(); });
  return fmt::format("{} kept, {} new, {} dropped", kept, std::ssize(wanted) - kept,
                     std::ssize(saved.tokens()) - kept);
}

}  // namespace limn
