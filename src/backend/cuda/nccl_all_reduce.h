#pragma once

#include <memory>

#include "backend/cuda/failures.h"
#include "backend/cuda/stream.h"
#include "limn/backend/backend.h"

namespace limn::cuda {

/// NCCL is loaded by this call, so a run on one GPU does not need it.
std::unique_ptr<Collective> connect_with_nccl(Failures& failures, Stream& stream,
                                              const Peers& peers);

}  // namespace limn::cuda
