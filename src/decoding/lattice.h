#pragma once

#include <cstdint>
#include <vector>

#include "limn/decoding/search.h"
#include "limn/nn/device.h"

namespace limn {

/// Every hypothesis that a search kept, position by position, each with a link to its parent.
class Lattice {
 public:
  /// Each is [images, hypotheses].
  struct Level {
    Tensor scores;
    Tensor words;
    Tensor parents;
  };

  struct Ranking {
    size_t wanted = 1;
    double length_penalty = 0;
    int lookahead = 0;
    std::vector<int> max_lengths;  ///< For each image, if they differ.
  };

  /// `widths` is the number of hypotheses that an image has at each position.
  Lattice(nn::Device& device, int64_t images, const std::vector<int64_t>& widths, int32_t end,
          Ranking ranking);

  /// The tensors that the device fills at this position.
  Level level(int position) const;

  /// Fetches the levels up to `position`. True once no caption can still be bettered.
  bool read_through(int position);
  /// Whether an image's search had ended at the last level that was fetched.
  bool is_closed(int64_t image) const { return is_closed_[image]; }
  std::vector<std::vector<Hypothesis>> best_captions() const;

 private:
  /// A hypothesis: its position, and its row in that level.
  struct Node {
    int position;
    int64_t row;
  };

  int64_t index_of(Node node) const { return starts_[node.position] + node.row; }
  int64_t width_at(int position) const;
  int last_position(int64_t image) const;
  /// The length-penalised score of a sequence with this node's log-probability that ends at
  /// `position`.
  double rank_score(Node node, int position) const;
  bool would_be_kept(double score, int64_t image) const;
  Hypothesis caption_at(Node last) const;
  /// Returns whether any hypothesis of this level is still in the running.
  bool visit_level(int position);

  Backend& backend_;
  int32_t end_;
  Ranking ranking_;
  std::vector<int64_t> starts_;  ///< Where each level begins, and the last one ends.
  Temporary device_scores_;
  Temporary device_words_;
  Temporary device_parents_;

  int levels_read_ = 0;
  std::vector<float> scores_;
  std::vector<int32_t> words_;
  std::vector<int32_t> parents_;
  std::vector<std::vector<Node>> best_;  ///< Each image's best finished captions, in order.
  std::vector<bool> is_closed_;          ///< For each image, whether its search has ended.
};

}  // namespace limn
