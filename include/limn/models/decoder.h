#pragma once

#include <memory>
#include <string>
#include <vector>

#include "limn/models/caption_packing.h"
#include "limn/nn/tape.h"

namespace limn {

constexpr int kMostLayers = 256;

struct DecoderSpec {
  std::string name = "lstm";
  int64_t input_encoding_size = 512;
  int64_t rnn_size = 512;
  int64_t classes = 0;  ///< The words, and one more for START and END.
  int64_t layers = 1;
  int64_t grid_size = 0;  ///< The most cells along a side of the grid; 0 if it reads none.

  /// The Transformer's.
  int64_t heads = 0;
  int64_t feedforward_size = 0;
  int64_t positions = 0;

  /// These two shape only the first weights.
  float forget_bias = 0;
  std::vector<float> output_bias;  ///< One for each class; random if empty.
};

struct DropoutRates {
  float encoder = 0;
  float decoder = 0;
  float embedding = 0;
  float transformer = 0;
};

using CaptionTensors = CaptionRows<Temporary>;

/// A batch of images as decoders read them, in rows of `input_encoding_size`.
struct ImageVectors {
  nn::Value vector;  ///< One for each image.
  nn::Value grid;    ///< `cells` for each image, if any.
  int64_t cells = 0;

  int64_t count() const { return vector.shape()[0]; }
};

/// Logits may have more columns than classes.
class Decoder {
 public:
  /// Its meaning is the decoder's own. Every image has as many hypotheses, and they lie together.
  struct State {
    std::vector<nn::Value> of_hypotheses;  ///< Matrices with a row for each; or absent.
    std::vector<nn::Value> of_images;
    int64_t cells = 0;
    int64_t position = 0;
  };

  struct Step {
    nn::Value logits;
    Temporary attention;  ///< fp32 [hypotheses, heads, cells], if it reads the grid
  };

  virtual ~Decoder() = default;

  /// Whole captions: the logits of their output rows.
  virtual nn::Value forward(nn::Tape& tape, const ImageVectors& images,
                            const CaptionTensors& captions) const = 0;

  /// One hypothesis for each image, ready to read START.
  virtual State start(nn::Tape& tape, const ImageVectors& images) const = 0;
  /// Each hypothesis reads one word, and predicts the next.
  virtual Step step(nn::Tape& tape, const Tensor& words, State& state) const = 0;
};

/// Whether a decoder's parameter has a row for each word, and so follows the vocabulary.
inline bool has_row_per_class(const nn::Parameter& parameter) {
  return parameter.name.starts_with("decoder.embedding.") ||
         parameter.name.starts_with("decoder.output.");
}

std::vector<std::string> decoder_names();
std::unique_ptr<Decoder> make_decoder(const DecoderSpec& spec, const DropoutRates& dropout,
                                      nn::ParameterGroup& group);

/// Throws if captions of `max_length` words would run past its table of positions. `whose` says
/// where they come from.
void require_positions(const DecoderSpec& spec, int max_length, const std::string& whose);

}  // namespace limn
