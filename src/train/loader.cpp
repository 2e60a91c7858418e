#include "limn/train/loader.h"

#include <algorithm>
#include "limn/models/model_config.h"

namespace limn {

Loader::Loader(const Model& model, const Task& task, const StepSettings& step,
               Augmentation augmentation, const Range& range,
               const std::function<ImageSource(int64_t)>& source, const Cluster& cluster)
    : batching_(task.batching(step)),
      read_(task.reader(step, augmentation, *model.config().tokenizer)),
      batches_(
          range.steps,
          [this, &model, &cluster, step, augmentation, range, source](int64_t index) {
            Augmentation seeded = augmentation;
            seeded.seed = step.seed;
            const int64_t start = batching_->position_after(range.position, index);
            const Share share = cluster.share_of(batching_->position_after(start, 1) - start);
            const bool is_filler = share.count == 0;
            StepBatch batch = collate_step(model,
                                           read_(start + (is_filler ? 0 : share.first),
                                                 is_filler ? 1 : share.count, source(index)),
                                           step, seeded, share.first);
            batch.is_filler = is_filler;
            return batch;
          },
          kLoaderThreads) {}

}  // namespace limn
