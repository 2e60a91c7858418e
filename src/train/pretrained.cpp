#include "pretrained.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/nn/transfer.h"

namespace limn {

PretrainedEncoder::PretrainedEncoder(const Path& path) : file_(path) {
  if (file_.metadata().contains("limn")) {
    throw Error(fmt::format("{} is a whole limn model; give it to --start_from", path.string()));
  }
  try {
    spec_ = recognize_encoder(file_.shapes());
  } catch (const Error& error) {
    throw Error(fmt::format("{} cannot be used: {}", path.string(), error.what()));
  }
}

void PretrainedEncoder::load_into(nn::ParameterGroup& group) const {
  for (nn::Parameter& parameter : group.parameters()) {
    const std::string& name = spec_.source_names.at(parameter.name.substr(group.name().size() + 1));
    // A fused ReLU could hide a NaN, and leave the images unseen without a word.
    const auto require_finite = [&](std::span<const float> values) {
      if (std::ranges::all_of(values, [](float x) { return std::isfinite(x); })) return;
      throw Error(
          fmt::format("{} is damaged: {} holds NaN or infinity", file_.path().string(), name));
    };
    Backend& backend = group.device().backend();
    if (group.borrow(parameter, file_.leave(name))) {
      nn::fetch_weights(backend, parameter, require_finite);
      continue;
    }
    nn::store(backend, parameter, parameter.master, [&](int64_t first, std::span<float> values) {
      file_.read(name, first, values);
      require_finite(values);
    });
  }
  group.round_weights();
}

}  // namespace limn
