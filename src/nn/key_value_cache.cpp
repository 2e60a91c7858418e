#include "limn/nn/key_value_cache.h"

#include <numeric>
#include <utility>

namespace limn::nn {

KeyValueCache::KeyValueCache(Device& device, const Sizes& sizes) : device_(&device), sizes_(sizes) {
  std::vector<int32_t> numbers(sizes.prompt_tokens + sizes.hypotheses * sizes.length);
  std::iota(numbers.begin(), numbers.end(), 0);
  numbers_ = device.upload(numbers);
  memory_ = device.activation({sizes.layers, std::ssize(numbers) * 2 * sizes.width});
  table_ = device.temporary(DType::kInt32, {sizes.hypotheses, sizes.longest_prompt + sizes.length});
  spare_table_ = device.temporary(DType::kInt32, table_.shape);
}

void KeyValueCache::begin_prompts(const std::vector<int32_t>& rows) {
  const int64_t length = sizes_.longest_prompt;
  add_positions(device_->upload(rows, DType::kInt32, {std::ssize(rows) / length, length}));
  used_slots_ = sizes_.prompt_tokens;
}

void KeyValueCache::begin_token(int64_t hypotheses) {
  first_slot_ = std::exchange(used_slots_, used_slots_ + hypotheses);
  add_positions(numbers_.slice(first_slot_, hypotheses).reshape({hypotheses, 1}));
}

void KeyValueCache::add_positions(const Tensor& slots) {
  live_ = slots.rows();
  device_->run(ops::CopyColumns{
      .in = slots, .out = table_.slice(0, live_), .out_first = filled_, .count = slots.columns()});
  filled_ += slots.columns();
}

KeyValues KeyValueCache::append(int64_t layer, const Tensor& newest) {
  const Tensor slots = memory_.slice(layer, 1).reshape({numbers_.elements(), newest.columns()});
  device_->run(ops::CopyColumns{.in = newest,
                                .out = slots.slice(first_slot_, used_slots_ - first_slot_),
                                .count = newest.columns()});
  return {Value(Temporary{slots.slice(0, used_slots_), memory_.lease}), filled_,
          table_.slice(0, live_)};
}

void KeyValueCache::reorder(const Tensor& parents) {
  if (filled_ == 0) return;
  device_->run(ops::GatherRows{.table = table_,
                               .indices = parents,
                               .out = spare_table_.slice(0, parents.elements()),
                               .count = filled_});
  std::swap(table_, spare_table_);
}

}  // namespace limn::nn
