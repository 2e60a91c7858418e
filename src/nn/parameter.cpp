#include "limn/nn/parameter.h"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <utility>

#include "limn/core/random.h"
#include "limn/nn/transfer.h"

namespace limn::nn {

void Parameter::load(const ValueSource& values, std::unique_ptr<StoredFloats> stored) {
  unmap();
  if (stored && stored->type() == room_.type && !device_.info().is_gpu && !gradient) {
    point_at({});
    stored_ = std::move(stored);
    return;
  }
  if (stored_) point_at(room_);
  stored_.reset();
  if (master) {
    store(device_.backend(), *this, master, values);
    if (value.type != master.type) device_.run(ops::Copy{.in = master, .out = value});
    return;
  }
  exact_ = {};
  bool is_rounded = false;
  store(device_.backend(), *this, value, [&](int64_t first, std::span<float> piece) {
    values(first, piece);
    if (!keeps_exact_) return;
    exact_.insert(exact_.end(), piece.begin(), piece.end());
    is_rounded |= !std::ranges::all_of(piece, std::bind_front(holds_exactly, value.type));
  });
  if (!is_rounded) exact_ = std::vector<float>();
}

void Parameter::fetch(const ValueSink& sink) const {
  if (master && !mapped()) return nn::fetch(device_.backend(), *this, master, sink);
  if (stored_) {
    // Reading the file, and not its mapping, leaves none of it resident.
    copy_in_pieces(*this, std::bind_front(&StoredFloats::read, stored_.get()), sink);
    return stored_->require_unchanged();
  }
  if (exact_.empty()) return nn::fetch(device_.backend(), *this, value, sink);
  sink(exact_);
}

void Parameter::hash(Hasher& hasher) const {
  hasher.add(name);
  fetch([&](std::span<const float> values) { hasher.add(std::as_bytes(values)); });
}

void Parameter::materialize() {
  if (!stored_) return;
  if (mapped()) stored_->require_unchanged();
  if (value) return;
  const void* mapping = laid_out_as_in_file() ? stored_->map() : nullptr;
  if (mapping == nullptr) return copy_from_file();
  point_at({const_cast<void*>(mapping), stored_->type(), device_shape});
  device_.backend().declare_weights(value);
  stored_->require_unchanged();
}

void Parameter::evict() {
  if (!stored_) return;
  unmap();
  device_.backend().zero(room_);
  point_at({});
}

bool Parameter::add_to_gradient() {
  // A gradient with no writer left may already be in an all-reduce.
  if (writers == 0) throw std::logic_error(name + " is written by a step that did not declare it");
  return std::exchange(has_gradient, true);
}

Tensor Parameter::within(const Tensor& flat) const {
  return flat.slice(offset, device_shape.elements()).reshape(device_shape);
}

void Parameter::point_at(const Tensor& weights) {
  value = weights;
  master = weights.type == DType::kFloat32 ? weights : Tensor();
}

void Parameter::unmap() {
  if (!mapped()) return;
  device_.backend().forget_weights(value);
  stored_->unmap();
  point_at({});
}

void Parameter::copy_from_file() {
  point_at(room_);
  store(device_.backend(), *this, value, std::bind_front(&StoredFloats::read, stored_.get()));
  stored_->require_unchanged();
}

void Parameter::detach_from_file() {
  unmap();
  if (!master) copy_from_file();
  stored_.reset();
}

ValueSource initial_values(const ParameterSpec& spec, uint64_t seed) {
  return [how = spec.initializer, name = spec.name, seed, random = std::optional<Random>()](
             int64_t first, std::span<float> values) mutable {
    if (first == 0) random.emplace(seed, name);
    switch (how.kind) {
      case Initializer::Kind::kZero:
        std::ranges::fill(values, 0.0F);
        break;
      case Initializer::Kind::kUniform:
        random->fill_uniform(values, how.scale);
        break;
      case Initializer::Kind::kNormal:
        random->fill_normal(values, how.scale);
        break;
    }
    if (!how.shift) return;
    for (int64_t i = 0; i < std::ssize(values); ++i) values[i] += how.shift(first + i);
  };
}

}  // namespace limn::nn
