// The memory that a run will need, known before any of it is taken.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "limn/cluster/cluster.h"
#include "limn/models/model_builder.h"
#include "limn/train/dry_run.h"

namespace limn {

struct MemoryPlan {
  struct Stage {
    std::string name;
    size_t bytes = 0;
  };

  int64_t at_once = 0;  ///< In the unit of `batch_size`.
  std::vector<Stage> stages;
  size_t arena_bytes = 0;
  Demands demands;
  size_t headroom = 0;  ///< For the libraries' kernels, which are loaded when first used.
  size_t needed = 0;    ///< For the whole run, with the headroom.
  size_t free = 0;

  /// The sizes of the two checkpoints.
  size_t model_file_bytes = 0;
  size_t run_file_bytes = 0;
  size_t feature_bytes = 0;  ///< Of an image, in the cache.

  bool fits() const { return needed <= free; }
  size_t spare() const { return fits() ? free - needed : 0; }
  /// "1.20 GiB, with 7.50 GiB free (frozen CNN 800.0 MiB, ...)"
  std::string summary() const;
  /// Takes the working memory now, so that no step has to.
  void reserve(nn::Device& device) const;
};

/// The plan with the largest micro-batch that fits `free_bytes`, up to what the workload asks for.
/// If none fits, this is the plan for a single example.
MemoryPlan plan_memory(nn::Device& device, const ModelBuilder& model, const Workload& work,
                       size_t free_bytes);

/// Advice for a plan that does not fit.
std::string memory_remedy(const nn::Device& device, const Workload& work);

}  // namespace limn
