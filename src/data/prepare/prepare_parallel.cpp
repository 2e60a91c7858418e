#include "limn/data/prepare_parallel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/core/parallel.h"
#include "limn/core/tensor.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "store_parallel.h"

namespace limn {
namespace {

using Pairs = std::vector<SentencePair>;

Pairs read_pairs(const ParallelFiles& files, const ParallelSettings& settings) {
  Pairs pairs;
  if (files.target.empty()) {
    pairs = read_pair_table(files.source, settings.columns, settings.encoding);
  } else {
    auto sides = read_aligned_lines({files.source, files.target}, settings.encoding);
    for (int64_t i = 0; i < std::ssize(sides[0]); ++i)
      pairs.push_back({std::move(sides[0][i]), std::move(sides[1][i]), i + 1});
  }
  if (pairs.empty()) throw Error(files.source.string() + " has no sentences");
  for (SentencePair& pair : pairs) {
    throw_if_interrupted();
    pair.source = plain_line(pair.source);
    pair.target = plain_line(pair.target);
  }
  return pairs;
}

/// Counts the pairs that training leaves out, and names the first few of each kind.
class LeftOut {
 public:
  template <class Pair, class Test>
  void remove(std::vector<Pair>& pairs, const std::string& kind, const std::string& reason,
              const Test& test) {
    constexpr size_t kNamedLines = 5;
    std::vector<int64_t> lines;
    std::erase_if(pairs, [&](const Pair& pair) {
      const bool goes = test(pair);
      if (goes) lines.push_back(pair.line);
      return goes;
    });
    counts[kind] += std::ssize(lines);
    if (lines.empty()) return;
    log_warning(fmt::format(
        "left out of training, for {}: {} of the pairs (line {}{})", reason, lines.size(),
        fmt::join(std::span(lines).first(std::min(kNamedLines, lines.size())), ", "),
        lines.size() > kNamedLines ? ", ..." : ""));
  }

  std::map<std::string, int64_t> counts;
};

/// Draws by a hash of the source, so the order of the lines does not matter. Another pair with the
/// source of a held-out one would give its answer away, and so leaves training too.
void hold_pairs_out(std::map<Split, Pairs>& splits, const ParallelSettings& settings,
                    LeftOut& left_out) {
  Pairs& train = splits[Split::kTrain];
  std::map<uint64_t, const SentencePair*> by_hash;
  for (const SentencePair& pair : train) by_hash.emplace(hash_text(pair.source), &pair);
  std::unordered_set<std::string> sources;
  std::unordered_set<int64_t> lines;
  auto next = by_hash.begin();
  for (const auto& [split, amount] : settings.hold_out) {
    const auto count =
        static_cast<size_t>(amount < 1 ? std::ceil(amount * by_hash.size()) : amount);
    if (lines.size() + count >= by_hash.size()) {
      throw UsageError(fmt::format(
          "``num_val`` and ``num_test`` leave nothing to train on, of {} different sentences",
          by_hash.size()));
    }
    Pairs& held = splits[split];
    for (; held.size() < count; ++next) {
      sources.insert(held.emplace_back(*next->second).source);
      lines.insert(held.back().line);
    }
    std::ranges::sort(held, {}, &SentencePair::line);
  }
  std::erase_if(train, [&](const SentencePair& pair) { return lines.contains(pair.line); });
  left_out.remove(train, "held_out", "having the source of a held-out pair",
                  [&](const SentencePair& pair) { return sources.contains(pair.source); });
}

int64_t count_also_in_train(const std::map<Split, Pairs>& splits) {
  std::unordered_set<std::string_view> trained;
  for (const SentencePair& pair : splits.at(Split::kTrain)) trained.insert(pair.source);
  int64_t total = 0;
  for (const Split split : {Split::kVal, Split::kTest}) {
    const Pairs& pairs = splits.at(split);
    const int64_t count =
        std::ranges::count_if(pairs, [&](auto& pair) { return trained.contains(pair.source); });
    total += count;
    // Any two texts share a few short sentences.
    if (100 * count <= std::ssize(pairs)) continue;
    log_warning(fmt::format(
        "{} of the {} {} sentences are in the training text too, which will inflate their scores",
        count, pairs.size(), to_string(split)));
  }
  return total;
}

std::string learn_subwords(const Pairs& train, const ParallelSettings& settings) {
  log_info(fmt::format("learning subwords from {} pairs", train.size()));
  std::vector<std::string_view> lines;
  for (const SentencePair& pair : train) lines.insert(lines.end(), {pair.source, pair.target});
  return learn_sentence_pieces(lines, settings.vocab_size, settings.tokenizer);
}

std::vector<TokenPair> encode_pairs(const Pairs& pairs, const Tokenizer& tokenizer, int threads) {
  constexpr int64_t kPairsAtOnce = 1024;
  std::vector<TokenPair> encoded(pairs.size());
  parallel_for(ceil_div(std::ssize(pairs), kPairsAtOnce), threads, [&](int64_t block) {
    throw_if_interrupted();
    const int64_t end = std::min(std::ssize(pairs), (block + 1) * kPairsAtOnce);
    for (int64_t i = block * kPairsAtOnce; i < end; ++i)
      encoded[i] = {tokenizer.encode(pairs[i].source), tokenizer.encode(pairs[i].target),
                    pairs[i].line};
  });
  return encoded;
}

/// The median of the target's length over the source's. One language may need many more tokens.
double usual_length_ratio(const std::vector<TokenPair>& pairs) {
  std::vector<double> ratios;
  ratios.reserve(pairs.size());
  for (const TokenPair& pair : pairs)
    ratios.push_back(static_cast<double>(pair.target.size()) / pair.source.size());
  std::ranges::nth_element(ratios, ratios.begin() + std::ssize(ratios) / 2);
  return ratios[ratios.size() / 2];
}

void filter_pairs(std::vector<TokenPair>& pairs, const ParallelSettings& settings,
                  LeftOut& left_out) {
  // A given model's normalisation may leave nothing of a line.
  left_out.remove(pairs, "empty", "having no token on one side",
                  [](const TokenPair& pair) { return pair.source.empty() || pair.target.empty(); });
  left_out.remove(pairs, "overlong",
                  fmt::format("having more than ``max_length`` {} tokens", settings.max_length),
                  [&](const TokenPair& pair) {
                    return std::max(std::ssize(pair.source), std::ssize(pair.target)) >
                           settings.max_length;
                  });
  const double usual = pairs.empty() ? 1 : usual_length_ratio(pairs);
  left_out.remove(
      pairs, "lopsided",
      fmt::format("one side being over ``max_ratio`` {} times too long", settings.max_ratio),
      [&](const TokenPair& pair) {
        // The added tokens spare short pairs, whose ratios vary most.
        const double ratio = (pair.target.size() + 2.0) / (usual * pair.source.size() + 2);
        return std::max(ratio, 1 / ratio) > settings.max_ratio;
      });
}

template <class Pair>
void require_pairs_left(const std::vector<Pair>& pairs, const ParallelSettings& settings) {
  if (!pairs.empty()) return;
  throw Error(fmt::format("no pair of {} is left to train on, for the reasons above",
                          settings.files.at(Split::kTrain).source.string()));
}

}  // namespace

ParallelSummary prepare_parallel(const ParallelSettings& settings) {
  require_parallel_outputs(settings);
  std::map<Split, Pairs> splits{{Split::kVal, {}}, {Split::kTest, {}}};
  for (const auto& [split, files] : settings.files) splits[split] = read_pairs(files, settings);
  Pairs& train = splits.at(Split::kTrain);
  LeftOut left_out;
  left_out.remove(train, "empty", "being empty on one side",
                  [](const SentencePair& p) { return p.source.empty() || p.target.empty(); });
  require_pairs_left(train, settings);
  hold_pairs_out(splits, settings, left_out);

  const SentencePieceTokenizer tokenizer(settings.sentencepiece_model.empty()
                                             ? learn_subwords(train, settings)
                                             : settings.sentencepiece_model,
                                         settings.tokenizer);
  std::vector<TokenPair> tokens =
      encode_pairs(train, tokenizer, static_cast<int>(settings.threads));
  filter_pairs(tokens, settings, left_out);
  require_pairs_left(tokens, settings);
  if (const auto& counts = left_out.counts;
      settings.strict && counts.at("empty") + counts.at("overlong") + counts.at("lopsided") > 0)
    throw Error("``strict`` allows no bad pairs; mend those above, or leave out ``strict``");

  ParallelSummary summary{.left_out = left_out.counts,
                          .also_in_train = count_also_in_train(splits),
                          .vocab_size = tokenizer.size()};
  for (const auto& [split, pairs] : splits) summary.splits[split] = std::ssize(pairs);
  summary.splits[Split::kTrain] = std::ssize(tokens);
  for (const auto& [source, target, line] : tokens) {
    summary.source_tokens += std::ssize(source);
    summary.target_tokens += std::ssize(target);
    summary.longest = std::max({summary.longest, std::ssize(source), std::ssize(target)});
  }
  store_parallel(settings, tokenizer, tokens, splits);
  return summary;
}

}  // namespace limn
