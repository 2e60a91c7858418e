#pragma once

#include <array>
#include <memory>
#include <span>

#include "limn/core/task_kind.h"
#include "limn/data/caption_file.h"
#include "limn/data/text_lines.h"
#include "limn/text/sentence_piece.h"

namespace limn {

/// A prepared HDF5 and JSON pair for translation. Opening it checks every token and length, so that
/// nothing out of range can reach a kernel. The train split is kept as tokens, and the others as
/// text.
class ParallelText {
 public:
  ParallelText(const Path& h5_file, const Path& json_file);

  const Path& h5_file() const { return h5_file_; }
  /// A hash of all that was prepared.
  const std::string& id() const { return id_; }
  const std::shared_ptr<const SentencePieceTokenizer>& tokenizer() const { return tokenizer_; }

  int64_t size(Split split) const;
  /// The first `limit` pairs of a split; all of them for -1.
  std::vector<SentencePair> pairs(Split split, int64_t limit = -1) const;

  // These are of the train split. Tokens are without BOS and EOS.
  std::span<const int32_t> source_tokens(int64_t pair) const { return sources_.of(pair); }
  std::span<const int32_t> target_tokens(int64_t pair) const { return targets_.of(pair); }
  /// The most tokens on either side of a pair.
  int longest() const;
  /// "line 7 of train.en", for a sentence of that length.
  std::string place_of_longest() const;

 private:
  struct Side {
    std::string file;  ///< The user's, for messages.
    std::vector<int32_t> tokens;
    std::vector<int64_t> starts{0};
    int64_t longest_pair = 0;

    std::span<const int32_t> of(int64_t pair) const {
      return std::span(tokens).subspan(starts[pair], starts[pair + 1] - starts[pair]);
    }
    int longest() const { return static_cast<int>(of(longest_pair).size()); }
  };

  void read_json(const Path& json_file);
  void read_side(const std::string& name, Side& side) const;
  std::string place(const Side& side, int64_t pair) const;

  Path h5_file_;
  std::string id_;
  std::shared_ptr<const SentencePieceTokenizer> tokenizer_;
  std::vector<int64_t> lines_;
  Side sources_;
  Side targets_;
  std::array<std::vector<SentencePair>, 3> held_out_;  ///< By split.
};

}  // namespace limn
