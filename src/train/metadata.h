// The JSON that a run writes: a checkpoint's header, and the report.
#pragma once

#include <optional>
#include <string>

#include "limn/train/checkpoint.h"

namespace limn {

struct ParsedMetadata {
  CheckpointHeader header;  ///< Of the encoder, only the name and config: its tensors say the rest.
  std::optional<std::string> checksum;
  std::string checked_text;  ///< The part of the metadata that the checksum covers.
};

/// Without a checksum, this is the text that the checksum covers.
std::string write_metadata(const CheckpointHeader& header,
                           const std::optional<std::string>& checksum);
/// An Error's message goes after the file's name.
ParsedMetadata parse_metadata(const std::string& text);

/// NeuralTalk2's model_id<id>.json.
std::string write_report(const TrainSettings& settings, const RunState& state,
                         const ScoreBasis& basis);

}  // namespace limn
