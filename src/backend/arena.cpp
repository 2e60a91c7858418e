#include "limn/backend/arena.h"

#include <algorithm>
#include <bit>
#include <iterator>

namespace limn {
namespace {

constexpr size_t kSmallestBlock = size_t{4} << 20;

/// A block's size is rounded up by at most an eighth, so that a tensor whose size varies a little
/// from batch to batch does not need a new block at each new maximum.
size_t block_size(size_t bytes) {
  return bytes <= kSmallestBlock ? kSmallestBlock : round_up(bytes, std::bit_floor(bytes) / 8);
}

}  // namespace

Temporary Arena::take(DType type, const Shape& shape) {
  const size_t bytes =
      round_up(std::max<size_t>(shape.elements() * size_of(type), 1), Backend::kAlignment);
  const Location location = claim(bytes);
  void* data = blocks_[location.block].memory.tensor().as<std::byte>() + location.offset;
  return {{data, type, shape},
          {data, [this, location, bytes](void*) { give_back(location, bytes); }}};
}

void Arena::reserve(size_t bytes) {
  blocks_.push_back({Buffer(backend_, DType::kUInt8, {static_cast<int64_t>(bytes)}), {{0, bytes}}});
}

void Arena::trim() {
  if (backend_.info().is_gpu) return;
  for (const Block& block : blocks_) {
    for (const auto& [offset, size] : block.gaps) {
      backend_.zero({block.memory.tensor().as<std::byte>() + offset,
                     DType::kFloat32,
                     {static_cast<int64_t>(size / sizeof(float))}});
    }
  }
}

size_t Arena::reserved_bytes() const {
  size_t total = 0;
  for (const Block& block : blocks_) total += block.memory.tensor().bytes();
  return total;
}

/// First fit: a new block comes last, so it cannot change where the earlier requests land.
Arena::Location Arena::claim(size_t bytes) {
  for (size_t index = 0;; ++index) {
    if (index == blocks_.size()) reserve(block_size(bytes));
    auto& gaps = blocks_[index].gaps;
    const auto gap = std::ranges::find_if(gaps, [&](const auto& g) { return g.second >= bytes; });
    if (gap == gaps.end()) continue;
    const auto [offset, size] = *gap;
    gaps.erase(gap);
    if (size > bytes) gaps.emplace(offset + bytes, size - bytes);
    in_use_ += bytes;
    high_water_ = std::max(high_water_, offset + bytes);
    return {index, offset};
  }
}

void Arena::give_back(Location location, size_t bytes) {
  in_use_ -= bytes;
  auto& gaps = blocks_[location.block].gaps;
  const auto join_next = [&](auto gap) {
    const auto next = std::next(gap);
    if (next == gaps.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps.erase(next);
  };
  const auto freed = gaps.emplace(location.offset, bytes).first;
  join_next(freed);
  if (freed != gaps.begin()) join_next(std::prev(freed));
}

}  // namespace limn
