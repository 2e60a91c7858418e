#pragma once

#include <string>
#include <vector>

#include "limn/core/fields.h"
#include "limn/core/limits.h"

namespace limn {

std::vector<std::string> decoder_names();

/// The settings of a captioner's decoder. A new one is a member and a line in the table.
struct DecoderConfig {
  std::string name = "lstm";
  int64_t rnn_size = 512;
  int64_t input_encoding_size = 512;
  int64_t num_layers = 0;
  int64_t grid_size = 7;
  int64_t num_heads = 8;
  int64_t feedforward_size = 0;
  int64_t max_positions = 0;
  double forget_bias = 0;
  bool frequency_bias = true;
  double drop_prob_lm = 0.5;
  double embedding_dropout = 0;
  double transformer_dropout = 0.1;

  // These two come from the data.
  int64_t classes = 0;
  std::vector<float> output_bias;  ///< Its first value for each class; random if this is empty.

  /// The fields that only some decoders read. Each of those lists them in its `own_fields`.
  static std::vector<std::string> optional_fields() {
    return {"rnn_size",         "forget_bias",   "grid_size",          "num_heads",
            "feedforward_size", "max_positions", "transformer_dropout"};
  }

  Fields fields() {
    const auto fixed = [](Field field) { return std::move(field).fixed_in("architecture"); };
    return {
        fixed(Field{"decoder", &name, "The language model"}.one_of(decoder_names())),
        fixed({"rnn_size", &rnn_size, "The units of a recurrent layer", 1, kLargestSize}),
        fixed({"input_encoding_size", &input_encoding_size, "The size of word and image vectors", 1,
               kLargestSize}),
        fixed({"num_layers", &num_layers,
               "The decoder's layers (default 1 for lstm, 2 for attention, 3 for transformer)", 0,
               256}),
        fixed({"grid_size", &grid_size,
               "For attention and transformer: pool the encoder's grid to at most this many cells "
               "a side",
               1, kLargestSize}),
        fixed({"num_heads", &num_heads,
               "The Transformer's heads, which share ``input_encoding_size``", 1, kLargestSize}),
        fixed({"feedforward_size", &feedforward_size,
               "The Transformer's inner width (default 4 x ``input_encoding_size``)", 0,
               4 * kLargestSize}),
        fixed({"max_positions", &max_positions,
               "The rows of the Transformer's position table (default 64, or as the data needs)", 0,
               kMaxCaptionLength + 1}),
        {"forget_bias", &forget_bias,
         "Added to the forget gates' first biases, so that the LSTM holds on to the image", -100,
         100},
        {"frequency_bias", &frequency_bias,
         "Start the output layer's biases at the words' log frequencies, so that the LSTM is not "
         "spent on learning those"},
        {"drop_prob_lm", &drop_prob_lm,
         "Dropout before the output layer, and between recurrent layers", 0, kBelowOne},
        {"embedding_dropout", &embedding_dropout, "Dropout on the words that the decoder reads", 0,
         kBelowOne},
        {"transformer_dropout", &transformer_dropout, "Dropout on each branch of the Transformer",
         0, kBelowOne},
    };
  }
};

}  // namespace limn
