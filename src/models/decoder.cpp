#include "limn/models/decoder.h"

#include <fmt/format.h>

#include "language/parts.h"
#include "limn/core/error.h"

namespace limn {

std::vector<std::string> decoder_names() { return {"lstm", "attention", "transformer"}; }

std::unique_ptr<Decoder> make_decoder(const DecoderSpec& spec, const DropoutRates& dropout,
                                      nn::ParameterGroup& group) {
  if (spec.name == "lstm") return make_lstm_decoder(spec, dropout, group);
  if (spec.name == "attention") return make_up_down_decoder(spec, dropout, group);
  if (spec.name == "transformer") return make_transformer_decoder(spec, dropout, group);
  throw Error("this version of limn has no decoder called " + spec.name);
}

void require_positions(const DecoderSpec& spec, int max_length, const std::string& whose) {
  if (spec.positions == 0 || max_length < spec.positions) return;
  throw Error(fmt::format(
      "the captions of {} have up to {} words, which with START take {} positions, but the "
      "Transformer's table has {}; run prepro with ``max_length`` {}, or train a new model with a "
      "larger ``max_positions``",
      whose, max_length, max_length + 1, spec.positions, spec.positions - 1));
}

}  // namespace limn
