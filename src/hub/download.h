#pragma once

#include <string>

#include "cache.h"
#include "limn/core/progress.h"
#include "settings.h"

namespace limn::hub {

std::string weights_url(const std::string& name, const Settings& settings);

/// Fetches, checks and publishes a model's weights. The caller holds the cache's lock.
Path download(const std::string& name, const ModelCache& cache, const Settings& settings,
              Progress& progress);

/// Another of the model's files, which is small.
std::string download_text(const std::string& name, const std::string& file,
                          const Settings& settings);

}  // namespace limn::hub
