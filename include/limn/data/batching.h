// Training reads its examples as one endless sequence, epoch after epoch. These classes cut that
// sequence into steps. A position in it is all that a checkpoint needs to go on.
#pragma once

#include <cstdint>
#include <mutex>
#include <vector>

namespace limn {

class Batching {
 public:
  virtual ~Batching() = default;
  /// Where a run that is at `position` will be after so many steps. Any thread may call it.
  virtual int64_t position_after(int64_t position, int64_t steps) const = 0;
  /// How many steps take a run from `position` to the end of so many epochs.
  virtual int64_t steps_until(int64_t position, int64_t epochs) const = 0;
};

/// Batches of one size, which may span the end of an epoch.
class EqualBatches final : public Batching {
 public:
  EqualBatches(int64_t epoch_size, int64_t batch_size)
      : epoch_size_(epoch_size), batch_size_(batch_size) {}

  int64_t position_after(int64_t position, int64_t steps) const override;
  int64_t steps_until(int64_t position, int64_t epochs) const override;

 private:
  int64_t epoch_size_;
  int64_t batch_size_;
};

/// An order for `EqualBatches` in which a batch's examples have similar sizes. It sorts only a few
/// batches at a time, so that an example meets other neighbours in every epoch.
class PooledOrder {
 public:
  PooledOrder(std::vector<double> sizes, int64_t batch_size, uint64_t seed)
      : sizes_(std::move(sizes)), batch_size_(batch_size), seed_(seed) {}

  std::vector<int64_t> examples_at(int64_t position, int64_t count) const;

 private:
  std::vector<int64_t> pool(int64_t index, int64_t batches) const;

  std::vector<double> sizes_;
  int64_t batch_size_;
  uint64_t seed_;
};

/// Batches of examples of similar length, each as many as fit a limit that counts their padding.
/// Every epoch has batches of the same shapes, in a new order, and examples of equal lengths change
/// places.
class LengthBatches final : public Batching {
 public:
  struct Lengths {
    int32_t padded = 0;  ///< What the example takes of the limit, if it is its batch's longest.
    int32_t target = 0;
    int32_t source = 0;

    auto operator<=>(const Lengths&) const = default;
  };
  struct Examples {
    std::vector<int64_t> indices;
    int64_t padded_length = 0;  ///< Of their batch.
  };

  /// An example that is longer than the limit is a batch by itself.
  LengthBatches(std::vector<Lengths> lengths, int64_t limit, uint64_t seed);

  int64_t position_after(int64_t position, int64_t steps) const override;
  int64_t steps_until(int64_t position, int64_t epochs) const override;
  /// The examples from `position` on, which must lie in one batch. Any thread may call it.
  Examples examples_at(int64_t position, int64_t count) const;

 private:
  /// A run of the examples, when those are sorted by length.
  struct Run {
    int64_t first = 0;
    int64_t count = 0;
    int64_t padded_length = 0;
  };
  struct Place {
    int64_t step = 0;  ///< Counted from the first of all epochs.
    Run rest;          ///< Of its batch, from the position on.
  };

  std::vector<Run> batches_of(int64_t epoch) const;
  Place place_of(int64_t position) const;

  std::vector<Lengths> lengths_;
  uint64_t seed_;
  std::vector<Run> batches_;

  mutable std::mutex order_mutex_;
  mutable int64_t epoch_ = -1;
  mutable std::vector<int64_t> order_;  ///< That epoch's examples, sorted by length.
};

}  // namespace limn
