#pragma once

#include <functional>

#include "limn/cluster/cluster.h"
#include "limn/core/prefetcher.h"
#include "limn/data/training_stream.h"
#include "limn/models/encoder.h"
#include "limn/train/settings.h"

namespace limn {

/// Reads this rank's share of `steps` batches of the training stream, from `position` on, ahead of
/// their use.
class BatchReader {
 public:
  /// `source` is given the step, counted from 0, and is called on other threads.
  BatchReader(const Dataset& dataset, const TrainSettings& settings, const Preprocessing& how,
              int64_t position, int64_t steps, const std::function<ImageSource(int64_t)>& source,
              const Cluster& cluster = Cluster::alone())
      : stream_(dataset, {.seed = static_cast<uint64_t>(settings.seed),
                          .captions_per_image = settings.seq_per_img,
                          .crop_size = how.crop_size,
                          .augmentation = parse_augmentation(settings.augment),
                          .fixed_corner = how.evaluation_corner()}),
        batches_(
            steps,
            [this, position, source, size = settings.batch_size,
             share = cluster.share_of(settings.batch_size)](int64_t step) {
              Batch batch = stream_.read(position + step * size + share.first,
                                         std::max<int64_t>(share.count, 1), source(step));
              batch.first_image = share.first;
              batch.stands_in = share.count == 0;
              return batch;
            },
            kLoaderThreads) {}

  Batch next() { return batches_.next(); }

 private:
  TrainingStream stream_;
  Prefetcher<Batch> batches_;
};

}  // namespace limn
