#include "lattice.h"

#include <algorithm>
#include <cmath>

namespace limn {

Lattice::Lattice(nn::Device& device, int64_t images, const std::vector<int64_t>& widths,
                 int32_t end, Ranking ranking)
    : backend_(device.backend()),
      end_(end),
      ranking_(std::move(ranking)),
      starts_{0},
      best_(images),
      is_closed_(images) {
  for (const int64_t width : widths) starts_.push_back(starts_.back() + images * width);
  device_scores_ = device.temporary(DType::kFloat32, {starts_.back()});
  device_words_ = device.temporary(DType::kInt32, {starts_.back()});
  device_parents_ = device.temporary(DType::kInt32, {starts_.back()});
}

Lattice::Level Lattice::level(int position) const {
  const Shape shape{std::ssize(best_), width_at(position)};
  const auto part = [&](const Tensor& all) {
    return all.slice(starts_[position], shape.elements()).reshape(shape);
  };
  return {part(device_scores_), part(device_words_), part(device_parents_)};
}

bool Lattice::read_through(int position) {
  const int64_t first = starts_[levels_read_];
  const auto fetch = [&]<class T>(const Tensor& from, std::vector<T>& to) {
    const auto values = backend_.download<T>(from.slice(first, starts_[position + 1] - first));
    to.insert(to.end(), values.begin(), values.end());
  };
  fetch(device_scores_, scores_);
  fetch(device_words_, words_);
  fetch(device_parents_, parents_);
  bool open = true;
  while (levels_read_ <= position) open = visit_level(levels_read_++);
  return !open;
}

std::vector<std::vector<Hypothesis>> Lattice::best_captions() const {
  std::vector<std::vector<Hypothesis>> captions(best_.size());
  for (size_t image = 0; image < best_.size(); ++image) {
    for (const Node last : best_[image]) captions[image].push_back(caption_at(last));
  }
  return captions;
}

Hypothesis Lattice::caption_at(Node last) const {
  Hypothesis caption{.log_prob = scores_[index_of(last)]};
  for (Node node = last; node.position >= 0;) {
    const int64_t index = index_of(node);
    node = {node.position - 1, parents_[index]};
    if (words_[index] != end_) caption.tokens.push_back(words_[index]);
    caption.log_probs.push_back(double{scores_[index]} -
                                (node.position < 0 ? 0 : scores_[index_of(node)]));
  }
  std::ranges::reverse(caption.tokens);
  std::ranges::reverse(caption.log_probs);
  return caption;
}

int64_t Lattice::width_at(int position) const {
  return (starts_[position + 1] - starts_[position]) / std::ssize(best_);
}

int Lattice::last_position(int64_t image) const {
  const std::vector<int>& limits = ranking_.max_lengths;
  return limits.empty() ? static_cast<int>(starts_.size()) - 2 : limits[image] - 1;
}

double Lattice::rank_score(Node node, int position) const {
  return scores_[index_of(node)] / std::pow(position + 1, ranking_.length_penalty);
}

bool Lattice::would_be_kept(double score, int64_t image) const {
  const std::vector<Node>& best = best_[image];
  if (best.empty()) return true;
  return score > (best.size() < ranking_.wanted ? -INFINITY
                                                : rank_score(best.back(), best.back().position));
}

bool Lattice::visit_level(int position) {
  const int64_t width = width_at(position);
  const auto is_over = [&](Node node) {
    return position >= last_position(node.row / width) || words_[index_of(node)] == end_;
  };
  for (int64_t row = 0; row < std::ssize(best_) * width; ++row) {
    const Node node{position, row};
    if (is_closed_[row / width] || !is_over(node) ||
        !would_be_kept(rank_score(node, position), row / width))
      continue;
    std::vector<Node>& best = best_[row / width];
    const auto is_worse = [&](Node other) {
      return rank_score(other, other.position) < rank_score(node, position);
    };
    best.insert(std::ranges::find_if(best, is_worse), node);
    if (best.size() > ranking_.wanted) best.pop_back();
  }
  for (int64_t image = 0; image < std::ssize(best_); ++image) {
    const int last = last_position(image);
    const int furthest =
        ranking_.lookahead > 0 ? std::min(last, position + ranking_.lookahead) : last;
    bool may_win = false;
    for (int64_t row = image * width; row < (image + 1) * width; ++row) {
      // Log-probabilities only fall, so a live hypothesis scores at most its present one, at the
      // greatest length.
      const Node node{position, row};
      may_win |= !is_over(node) && would_be_kept(rank_score(node, furthest), image);
    }
    if (!may_win) is_closed_[image] = true;
  }
  return std::ranges::count(is_closed_, false) > 0;
}

}  // namespace limn
