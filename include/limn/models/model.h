// All that the trainer, the evaluator and the pipeline know of a model: it turns a source into a
// sequence of tokens. It owns its preprocessing and its loss.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "limn/core/example.h"
#include "limn/decoding/search.h"
#include "limn/image/augment.h"
#include "limn/models/batch.h"

namespace limn {

class ModelConfig;

/// A target with its place in a batch.
struct TargetRow {
  std::span<const int32_t> tokens;
  int32_t source = 0;  ///< The row of its source in the batch.
  int32_t id = 0;      ///< Unique within a whole step, whose dropout masks it seeds.
  float weight = 1;
  bool ended = true;
  std::string_view prompt;
};

/// Lists the examples' targets, of which none may have more than `most_targets`. A target's id
/// depends only on its example's `batch_index`, so dropout is the same however a step is split up.
std::vector<TargetRow> target_rows(std::span<const Example> examples, int64_t most_targets);

/// An encoder's output for a batch of sources.
struct Encoded {
  int64_t count = 0;
  nn::Value pooled;    ///< One row for each source.
  nn::Value sequence;  ///< `length` rows for each source, for a decoder that attends to them.
  int64_t length = 0;
  /// For a decoder that reads `sequence` as a part of its prompt, in place of attending to it.
  Prompts prompts;
  Temporary lengths;  ///< If the sequences are padded, int32: how many rows of each count.
  /// For a model that labels frames, `sequence` has their logits, and these are its `ops::Strip`.
  Temporary spans;
  Temporary owners;
};

/// The first part of a model, whose output can be cached for as long as it is frozen.
class FeatureExtractor {
 public:
  /// A batch that has an array of this name holds cached features, and not pixels.
  static constexpr const char* kCachedFeatures = "features";

  struct Layout {
    std::string prefix;  ///< Of the names of its parameters.
    int32_t vector = 0;  ///< A row starts with this many values, which are cached exactly.
    int32_t grid = 0;    ///< This many more follow, which are cached in 16 bits.
    /// What else the features depend on: the network's options, and how pixels are prepared.
    std::vector<std::string> options;
    std::string preprocessing;

    int64_t size() const { return int64_t{vector} + grid; }
  };

  virtual ~FeatureExtractor() = default;
  virtual const Layout& layout() const = 0;
  /// Returns [sources, layout().size()].
  virtual nn::Value extract(nn::Tape& tape, const DeviceBatch& sources) const = 0;
};

class Model {
 public:
  /// A subclass declares its parameters in its constructor, and a ModelBuilder allocates them.
  Model(nn::Device& device, const ModelConfig& config, nn::Adapters adapters = {});
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  virtual ~Model() = default;

  nn::Device& device() const { return parameters_.device(); }
  const ModelConfig& config() const { return *config_; }
  nn::Parameters& parameters() { return parameters_; }
  const nn::Parameters& parameters() const { return parameters_; }

  // The loader's threads call these two. Their arrays' names must differ.
  virtual Batch collate_sources(std::span<const Example> examples,
                                const Augmentation& augmentation) const = 0;
  virtual Batch collate_targets(std::span<const TargetRow> targets) const = 0;

  /// Every pass starts here, so this also maps the weights that were left in their file.
  Encoded encode(nn::Tape& tape, const DeviceBatch& sources);
  /// Returns fp32 [rows]: the loss of each token, with 0 for padding. In training it seeds the
  /// backward pass with the gradient of the losses' sum, weighted by the batch's `loss_weights`.
  virtual Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                         float label_smoothing) const = 0;
  virtual std::unique_ptr<DecoderState> start_decoding(const Encoded& encoded,
                                                       const DecodeLimits& limits) const = 0;

  /// The CUDA graphs of its searches, which hold its weights' addresses.
  nn::GraphCache& search_graphs() { return search_graphs_; }

  /// Null for a model that has nothing to cache.
  virtual const FeatureExtractor* feature_extractor() const { return nullptr; }
  /// Runs only that part, and returns fp32 rows on the host.
  std::vector<float> extract_features(const Batch& sources);

  /// Where `Encoded::sequence` begins and ends along either side of an image, from 0 to 1.
  virtual std::pair<double, double> attended_span() const { return {0, 1}; }

 private:
  virtual Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const = 0;

  std::shared_ptr<const ModelConfig> config_;
  nn::Parameters parameters_;
  nn::GraphCache search_graphs_{parameters_.device(), discard_log};
};

/// Counted as NeuralTalk2 does, with the projection as part of the CNN. A model that reads no
/// pictures is all language model.
struct ParameterCounts {
  int64_t cnn = 0;
  int64_t language_model = 0;
};
ParameterCounts count_parameters(const Model& model);

/// Describes a search over models that share a tokenizer. It refers to both lists.
SearchProblem search_problem(std::span<Model* const> models, std::span<const Encoded> encoded);

}  // namespace limn
