// How the ranks of a job start as one run, and end as one.
#pragma once

#include <functional>

#include "limn/cluster/cluster.h"
#include "limn/train/checkpoint.h"
#include "limn/train/model.h"

namespace limn::cli {

/// Runs `work` on every rank. A failure of them all is thrown by the leader alone. A rank that
/// fails without the others prints why and ends the job, since they would wait for it for ever.
void run_on_ranks(const std::function<void(const Cluster&)>& work);

// Ranks that differ in any of these would not fail, but silently learn something else.
void require_same_request(const Cluster& cluster, const TrainSettings& settings,
                          const Checkpoint* resumed);
void require_same_data(const Cluster& cluster, const Dataset& dataset);
void require_same_model(const Cluster& cluster, Captioner& captioner);

}  // namespace limn::cli
