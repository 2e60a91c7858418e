#include "limn/data/batching.h"

#include <algorithm>
#include <numeric>

#include "limn/core/random.h"
#include "limn/core/tensor.h"

namespace limn {

int64_t EqualBatches::position_after(int64_t position, int64_t steps) const {
  return position + steps * batch_size_;
}

int64_t EqualBatches::steps_until(int64_t position, int64_t epochs) const {
  return ceil_div(std::max<int64_t>(0, epochs * epoch_size_ - position), batch_size_);
}

std::vector<int64_t> PooledOrder::examples_at(int64_t position, int64_t count) const {
  // A pool that spanned several epochs would fill a batch with copies of one example.
  const int64_t batches = std::clamp<int64_t>(std::ssize(sizes_) / batch_size_ / 2, 1, 8);
  const int64_t size = batches * batch_size_;
  std::vector<int64_t> examples;
  std::vector<int64_t> current;
  for (int64_t at = position; at < position + count; ++at) {
    if (at == position || at % size == 0) current = pool(at / size, batches);
    examples.push_back(current[at % size]);
  }
  return examples;
}

std::vector<int64_t> PooledOrder::pool(int64_t index, int64_t batches) const {
  const int64_t size = batches * batch_size_;
  std::vector<int64_t> drawn;
  std::vector<int64_t> epoch(sizes_.size());
  for (int64_t at = index * size; std::ssize(drawn) < size; ++at) {
    if (drawn.empty() || at % std::ssize(epoch) == 0) {
      std::iota(epoch.begin(), epoch.end(), 0);
      Random(seed_, "order", at / std::ssize(epoch)).shuffle(epoch);
    }
    drawn.push_back(epoch[at % std::ssize(epoch)]);
  }
  std::ranges::stable_sort(drawn, {}, [&](int64_t example) { return sizes_[example]; });
  std::vector<int64_t> turns(batches);
  std::iota(turns.begin(), turns.end(), 0);
  Random(seed_, "batches", index).shuffle(turns);
  std::vector<int64_t> ordered;
  for (const int64_t turn : turns)
    std::copy_n(drawn.begin() + turn * batch_size_, batch_size_, std::back_inserter(ordered));
  return ordered;
}

LengthBatches::LengthBatches(std::vector<Lengths> lengths, int64_t limit, uint64_t seed)
    : lengths_(std::move(lengths)), seed_(seed) {
  std::vector<Lengths> sorted = lengths_;
  std::ranges::sort(sorted);
  for (int64_t i = 0; i < std::ssize(sorted); ++i) {
    if (batches_.empty() || (batches_.back().count + 1) * sorted[i].padded > limit)
      batches_.push_back({.first = i});
    ++batches_.back().count;
    batches_.back().padded_length = sorted[i].padded;
  }
}

int64_t LengthBatches::position_after(int64_t position, int64_t steps) const {
  if (steps == 0) return position;
  const int64_t step = place_of(position).step + steps;
  const int64_t epoch = step / std::ssize(batches_);
  const std::vector<Run> batches = batches_of(epoch);
  int64_t start = epoch * std::ssize(lengths_);
  for (int64_t i = 0; i < step % std::ssize(batches_); ++i) start += batches[i].count;
  return start;
}

int64_t LengthBatches::steps_until(int64_t position, int64_t epochs) const {
  return std::max<int64_t>(0, epochs * std::ssize(batches_) - place_of(position).step);
}

LengthBatches::Examples LengthBatches::examples_at(int64_t position, int64_t count) const {
  const Run rest = place_of(position).rest;
  const std::scoped_lock lock(order_mutex_);
  if (const int64_t epoch = position / std::ssize(lengths_); epoch != epoch_) {
    epoch_ = epoch;
    order_.resize(lengths_.size());
    std::iota(order_.begin(), order_.end(), 0);
    Random(seed_, "order", epoch).shuffle(order_);
    std::ranges::stable_sort(order_, {}, [&](int64_t example) { return lengths_[example]; });
  }
  return {{order_.begin() + rest.first, order_.begin() + rest.first + count}, rest.padded_length};
}

std::vector<LengthBatches::Run> LengthBatches::batches_of(int64_t epoch) const {
  std::vector<Run> shuffled = batches_;
  Random(seed_, "batches", epoch).shuffle(shuffled);
  return shuffled;
}

/// A position lies inside a batch for a rank's share, or if a run resumes with another limit.
LengthBatches::Place LengthBatches::place_of(int64_t position) const {
  const int64_t epoch = position / std::ssize(lengths_);
  const std::vector<Run> batches = batches_of(epoch);
  int64_t offset = position % std::ssize(lengths_);
  int64_t index = 0;
  for (; offset >= batches[index].count; ++index) offset -= batches[index].count;
  const Run& batch = batches[index];
  return {epoch * std::ssize(batches) + index,
          {batch.first + offset, batch.count - offset, batch.padded_length}};
}

}  // namespace limn
