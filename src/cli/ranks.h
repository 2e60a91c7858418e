// How the ranks of a job start as one run, and end as one.
#pragma once

#include <functional>

#include "limn/cluster/cluster.h"
#include "limn/models/model.h"
#include "limn/train/run_settings.h"
#include "limn/train/task.h"

namespace limn::cli {

/// Runs `work` on every rank. A failure of them all is thrown by the leader alone. A rank that
/// fails without the others prints why and ends the job, since they would wait for it for ever.
void run_on_ranks(const std::function<void(const Cluster&)>& work);

/// Opens this rank's device. Either all the ranks get a GPU, or none does.
std::unique_ptr<nn::Device> open_rank_device(const Cluster& cluster, DeviceSettings settings);

// Ranks that differed in any of these would not fail, but would silently learn something else.
void require_same_request(const Cluster& cluster, const ChosenRun& run);
void require_same_data(const Cluster& cluster, const Task& task);
void require_same_model(const Cluster& cluster, const Model& model);

}  // namespace limn::cli
