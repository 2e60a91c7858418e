#include "limn/train/loader.h"

#include <algorithm>
#include "limn/models/model_config.h"

namespace limn {

Loader::Loader(const Model& model, const Dataset& dataset, const StepSettings& step,
               Augmentation augmentation, const Range& range,
               const std::function<ImageSource(int64_t)>& source, const Cluster& cluster)
    : stream_(dataset, {static_cast<uint64_t>(step.seed), step.seq_per_img, augmentation.flip,
                        step.repeat_captions, model.config().tokenizer.get()}),
      batches_(
          range.steps,
          [this, &model, step, augmentation, range, source,
           share = cluster.share_of(step.batch_size)](int64_t index) {
            Augmentation seeded = augmentation;
            seeded.seed = step.seed;
            const int64_t first = range.position + index * step.batch_size + share.first;
            StepBatch batch = collate_step(
                model, stream_.read(first, std::max<int64_t>(share.count, 1), source(index)), step,
                seeded, share.first);
            batch.is_filler = share.count == 0;
            return batch;
          },
          kLoaderThreads) {}

}  // namespace limn
