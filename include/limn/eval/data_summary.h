#pragma once

#include "limn/data/dataset.h"
#include "limn/models/model_config.h"

namespace limn {

/// The summary refers to the data set.
DataSummary summarize(const Dataset& dataset);

}  // namespace limn
