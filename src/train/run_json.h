// A run's state as JSON, in a resumable checkpoint and in the report.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "limn/core/fields.h"
#include "limn/train/run_state.h"

namespace limn {

nlohmann::json run_to_json(const RunState& state);
RunState run_from_json(const nlohmann::json& run);

/// The text of NeuralTalk2's model_id<id>.json.
std::string report_text(const FieldValues& settings, const RunState& state,
                        const ScoreBasis& basis);

}  // namespace limn
