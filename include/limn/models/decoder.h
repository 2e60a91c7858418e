// A captioner's language model. docs/architecture.md shows how to add one.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "limn/models/caption_packing.h"
#include "limn/models/decoder_config.h"
#include "limn/models/dropout_sites.h"
#include "limn/nn/layers.h"

namespace limn {

/// This base class has the two ends that every decoder shares: the embedding, and the output layer
/// with its loss. `Encoded`'s rows have `input_encoding_size` columns, as the embedded words do.
class Decoder {
 public:
  /// `hidden_size` is the width of the rows that the subclass gives to the output layer.
  Decoder(const DecoderConfig& config, int64_t hidden_size, const nn::Scope& scope);
  virtual ~Decoder() = default;

  /// Teacher forcing over whole captions. Returns the hidden state of each output row.
  virtual nn::Value forward(nn::Tape& tape, const Encoded& images,
                            const CaptionTensors& captions) const = 0;
  /// For a search: one hypothesis for each image, ready to read BOS.
  virtual std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& images,
                                              const DecodeLimits& limits) const = 0;

  /// As `Model::loss`.
  Temporary loss(nn::Tape& tape, const Encoded& images, const DeviceBatch& targets,
                 float label_smoothing) const;
  static bool has_row_per_token(const std::string& parameter);

 protected:
  /// Row ids seed dropout, so decoding needs none.
  nn::Value embed(nn::Tape& tape, const Tensor& tokens, const Tensor& row_ids = {}) const;
  /// Embeds all the input rows after step 0.
  nn::Value embed(nn::Tape& tape, const CaptionTensors& captions) const;
  /// For decoding. The result may have more columns than there are classes.
  nn::Value logits(nn::Tape& tape, const nn::Value& hidden) const { return output_(tape, hidden); }

 private:
  int64_t classes_;
  float embedding_dropout_;
  float output_dropout_;
  nn::Embedding embedding_;
  nn::Linear output_;
};

/// The state of a recurrent decoder: matrices that have a row for each hypothesis.
class RecurrentState final : public DecoderState {
 public:
  /// Reads a token for each hypothesis, and replaces the matrices with the next ones.
  using Advance =
      std::function<Step(nn::Tape& tape, const NextTokens& next, std::vector<nn::Value>& matrices)>;

  RecurrentState(nn::Device& device, std::vector<nn::Value> matrices, Advance advance)
      : tape_(device), matrices_(std::move(matrices)), advance_(std::move(advance)) {}

  Step step(const NextTokens& next) override { return advance_(tape_, next, matrices_); }
  void reorder(const Tensor& parents) override;

 private:
  nn::Tape tape_;
  std::vector<nn::Value> matrices_;
  Advance advance_;
};

struct DecoderFamily {
  std::string name;  ///< The value of `decoder` that chooses it.
  /// Those of `DecoderConfig::optional_fields` that it reads. With "grid_size" among them,
  /// it is given the encoder's grid as `Encoded::sequence`.
  std::vector<std::string> own_fields;
  /// Replaces each size of 0 with its usual value, and throws a UsageError for sizes that do not go
  /// together. `max_length` is that of the captions.
  void (*resolve)(DecoderConfig& config, int max_length);
  std::unique_ptr<Decoder> (*make)(const DecoderConfig& config, const nn::Scope& scope);
};

/// For `DecoderFamily::make`.
template <class Subclass>
std::unique_ptr<Decoder> make_decoder(const DecoderConfig& config, const nn::Scope& scope) {
  return std::make_unique<Subclass>(config, scope);
}

/// The list is written out in src/models/registry.cpp.
const std::vector<DecoderFamily>& decoder_families();
const DecoderFamily& find_decoder(const std::string& name);

}  // namespace limn
