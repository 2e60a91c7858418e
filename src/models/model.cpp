#include "limn/models/model.h"

#include <fmt/format.h>

#include <stdexcept>

#include "limn/models/model_config.h"

namespace limn {

std::vector<TargetRow> target_rows(std::span<const Example> examples, int64_t most_targets) {
  std::vector<TargetRow> rows;
  for (int32_t source = 0; source < std::ssize(examples); ++source) {
    const Example& example = examples[source];
    if (std::ssize(example.targets) > most_targets)
      throw std::logic_error("an example has more targets than there are ids for");
    auto id = static_cast<int32_t>(example.batch_index * most_targets);
    for (const Target& target : example.targets)
      rows.push_back({target.tokens, source, id++, target.weight, target.ended, target.prompt});
  }
  return rows;
}

Model::Model(nn::Device& device, const ModelConfig& config, nn::Adapters adapters)
    : config_(config.shared_from_this()), parameters_(device, std::move(adapters)) {}

Encoded Model::encode(nn::Tape& tape, const DeviceBatch& sources) {
  const bool cached = sources.has(FeatureExtractor::kCachedFeatures);
  for (nn::Parameter& parameter : parameters_.all()) {
    if (!cached || !parameter.name.starts_with(feature_extractor()->layout().prefix))
      parameter.materialize();
  }
  return run_encoder(tape, sources);
}

std::vector<float> Model::extract_features(const Batch& sources) {
  const FeatureExtractor& extractor = *feature_extractor();
  nn::Scope(parameters_, extractor.layout().prefix).materialize();
  nn::Tape tape(device());
  const nn::Value features = extractor.extract(tape, DeviceBatch(device(), sources));
  const Temporary exact = device().temporary(DType::kFloat32, features.shape());
  device().run(ops::Copy{.in = features.tensor(), .out = exact});
  return device().backend().download<float>(exact);
}

ParameterCounts count_parameters(const Model& model) {
  const ModelOutline outline = model.config().outline();
  ParameterCounts counts;
  for (const nn::Parameter& p : model.parameters().all()) {
    const bool in_cnn =
        outline.has_image_encoder() && (p.name.starts_with(outline.encoder_prefix) ||
                                        p.name.starts_with(outline.projection_prefix));
    (in_cnn ? counts.cnn : counts.language_model) += p.file_shape.elements();
  }
  return counts;
}

std::string describe(const ModelOutline& outline, const ParameterCounts& counts) {
  if (!outline.has_image_encoder())
    return fmt::format("{} into {}, with {} parameters", outline.encoder, outline.decoder,
                       counts.language_model);
  return fmt::format("{} with {} CNN parameters, {} with {} language model parameters",
                     outline.encoder, counts.cnn, outline.decoder, counts.language_model);
}

SearchProblem search_problem(std::span<Model* const> models, std::span<const Encoded> encoded) {
  const Tokenizer& tokenizer = *models[0]->config().tokenizer;
  const SpecialTokens special = tokenizer.special_tokens();
  SearchProblem problem{.sources = encoded[0].count,
                        .classes = tokenizer.size(),
                        .bos = special.bos,
                        .eos = special.eos,
                        .graphs = &models[0]->search_graphs()};
  for (size_t i = 0; i < models.size(); ++i)
    problem.models.emplace_back(
        std::bind_front(&Model::start_decoding, models[i], std::cref(encoded[i])));
  return problem;
}

}  // namespace limn
