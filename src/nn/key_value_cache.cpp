#include "limn/nn/key_value_cache.h"

#include <utility>

namespace limn::nn {

KeyValueCache::KeyValueCache(Device& device, const Sizes& sizes)
    : device_(&device),
      sizes_(sizes),
      memory_(device.activation(
          {(2 * sizes.layers + 1) * sizes.hypotheses, sizes.length * sizes.width})) {
  const auto part = [&](int64_t i) { return memory_.slice(i * sizes.hypotheses, sizes.hypotheses); };
  for (int64_t i = 0; i < sizes.layers; ++i) layers_.push_back({part(2 * i), part(2 * i + 1)});
  spare_ = part(2 * sizes.layers);
}

KeyValues KeyValueCache::append(int64_t layer, const KeyValues& newest) {
  Layer& own = layers_.at(layer);
  const auto write = [&](const Value& rows, const Tensor& cache) {
    const Tensor in_use = cache.slice(0, rows.shape()[0]);
    device_->run(ops::CopyColumns{.in = rows.tensor(),
                                  .out = in_use,
                                  .out_first = own.filled * sizes_.width,
                                  .count = sizes_.width});
    return Value(Temporary{in_use, memory_.lease});
  };
  KeyValues all{write(newest.keys, own.keys), write(newest.values, own.values)};
  all.kv_length = ++own.filled;
  all.capacity = sizes_.length;
  return all;
}

void KeyValueCache::reorder(const Tensor& parents) {
  for (Layer& layer : layers_) {
    if (layer.filled == 0) continue;
    for (Tensor* tensor : {&layer.keys, &layer.values}) {
      device_->run(ops::GatherRows{.table = *tensor,
                                   .indices = parents,
                                   .out = spare_.slice(0, parents.elements()),
                                   .count = layer.filled * sizes_.width});
      std::swap(*tensor, spare_);
    }
  }
}

}  // namespace limn::nn
