#include "limn/data/parallel_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/hash.h"
#include "limn/core/limits.h"
#include "limn/data/hdf5.h"
#include "limn/process/interrupt.h"
#include "pair_error.h"
#include "pair_tie.h"
#include "parallel_format.h"

namespace limn {
namespace {

int64_t list_length(const Hdf5Array& array) {
  if (array.shape().size() != 1 || array.shape()[0] == 0)
    reject_pair(fmt::format("{} is {}, not a list", array.description(), array.shape_text()));
  return array.shape()[0];
}

std::vector<int64_t> read_list(const Hdf5Array& array) {
  return array.read_rows(0, list_length(array));
}

std::shared_ptr<const SentencePieceTokenizer> read_subwords(const Path& h5_file,
                                                            TokenizerKind kind) {
  const Hdf5Array array(h5_file, kSentencePieceArray);
  const std::vector<int64_t> bytes = read_list(array);
  try {
    return std::make_shared<SentencePieceTokenizer>(std::string(bytes.begin(), bytes.end()), kind);
  } catch (const Error& error) {
    reject_pair(fmt::format("{} {}", array.description(), error.what()));
  }
}

}  // namespace

ParallelText::ParallelText(const Path& h5_file, const Path& json_file) : h5_file_(h5_file) {
  if (!Hdf5Array::exists(h5_file, kSentencePieceArray))
    throw Error(h5_file.string() + " is not parallel text; prepare that with ``task`` translate");
  read_json(json_file);
  if (read_pair_id(h5_file) != id_)
    reject_pair(fmt::format("{} does not belong with {}", json_file.string(), h5_file.string()));
  lines_ = read_list(Hdf5Array(h5_file, "/lines"));
  read_side("source", sources_);
  read_side("target", targets_);
}

void ParallelText::read_json(const Path& json_file) try {
  const std::string text = read_file(json_file);
  require_shallow_json(text, json_file.string());
  const nlohmann::json root = nlohmann::json::parse(text);
  if (const int version = root.at("format_version"); version > kParallelFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this limn reads up to {}; upgrade limn",
                            json_file.string(), version, kParallelFormatVersion));
  }
  id_ = root.at("pair_id");
  sources_.file = root.at("source_file");
  targets_.file = root.at("target_file");
  tokenizer_ = read_subwords(
      h5_file_, root.at("pretokenized") ? TokenizerKind::kPretokenized : TokenizerKind::kWord);
  for (const Split split : {Split::kVal, Split::kTest}) {
    for (const nlohmann::json& pair : root.at(to_string(split)))
      held_out_[static_cast<size_t>(split)].push_back(
          {pair.at("source"), pair.at("target"), pair.at("line")});
  }
} catch (const nlohmann::json::exception& error) {
  reject_pair(fmt::format("{} is not a JSON file that was prepared for translation ({:.200})",
                          json_file.string(), error.what()));
}

void ParallelText::read_side(const std::string& name, Side& side) const {
  const Hdf5Array lengths(h5_file_, fmt::format("/{}_lengths", name));
  const Hdf5Array tokens(h5_file_, fmt::format("/{}_tokens", name));
  if (list_length(lengths) != std::ssize(lines_)) {
    reject_pair(fmt::format("{} has {} rows, and /lines has {}", lengths.description(),
                            list_length(lengths), lines_.size()));
  }
  int64_t longest = 0;
  for (const int64_t length : read_list(lengths)) {
    const int64_t pair = std::ssize(side.starts) - 1;
    if (length < 1 || length > kMaxCaptionLength) {
      reject_pair(fmt::format("{} gives {} a length of {}, where 1 to {} positions are allowed",
                              lengths.description(), place(side, pair), length, kMaxCaptionLength));
    }
    if (length > std::exchange(longest, std::max(longest, length))) side.longest_pair = pair;
    side.starts.push_back(side.starts.back() + length);
  }
  const int64_t total = side.starts.back();
  if (list_length(tokens) != total) {
    reject_pair(fmt::format("{} has {} tokens, but their lengths add up to {}",
                            tokens.description(), list_length(tokens), total));
  }

  constexpr int64_t kTokensAtOnce = 1 << 22;
  side.tokens.reserve(total);
  for (int64_t first = 0; first < total; first += kTokensAtOnce) {
    throw_if_interrupted();
    for (const int64_t token : tokens.read_rows(first, std::min(kTokensAtOnce, total - first))) {
      if (token < 0 || token >= tokenizer_->size()) {
        const auto start = std::ranges::upper_bound(side.starts, std::ssize(side.tokens)) - 1;
        reject_pair(fmt::format(
            "{} has the id {} for token {} of {}, but the embedding table has ids 0 to {}",
            tokens.description(), token, std::ssize(side.tokens) - *start + 1,
            place(side, start - side.starts.begin()), tokenizer_->size() - 1));
      }
      side.tokens.push_back(static_cast<int32_t>(token));
    }
  }
}

int64_t ParallelText::size(Split split) const {
  return split == Split::kTrain ? std::ssize(lines_)
                                : std::ssize(held_out_[static_cast<size_t>(split)]);
}

std::vector<SentencePair> ParallelText::pairs(Split split, int64_t limit) const {
  std::vector<SentencePair> first(limit < 0 ? size(split) : std::min(limit, size(split)));
  for (int64_t i = 0; i < std::ssize(first); ++i) {
    first[i] = split != Split::kTrain
                   ? held_out_[static_cast<size_t>(split)][i]
                   : SentencePair{tokenizer_->decode(source_tokens(i)),
                                  tokenizer_->decode(target_tokens(i)), lines_[i]};
  }
  return first;
}

int ParallelText::longest() const { return std::max(sources_.longest(), targets_.longest()); }

std::string ParallelText::place_of_longest() const {
  const Side& side = sources_.longest() >= targets_.longest() ? sources_ : targets_;
  return place(side, side.longest_pair);
}

std::string ParallelText::place(const Side& side, int64_t pair) const {
  return fmt::format("line {} of {}", lines_[pair], side.file);
}

}  // namespace limn
