#include "limn/metrics/translation.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace limn {
namespace {

constexpr size_t kBleuOrder = 4;
constexpr size_t kChrfOrder = 6;
/// Recall counts this many times as much as precision in chrF.
constexpr double kChrfBeta = 2;

/// A sentence's n-grams of one order. Words are numbered, so that they are characters too.
using GramCounts = std::unordered_map<std::u32string_view, int64_t>;

GramCounts count_grams(std::u32string_view text, size_t order) {
  GramCounts counts;
  for (size_t start = 0; start + order <= text.size(); ++start) ++counts[text.substr(start, order)];
  return counts;
}

int64_t gram_total(std::u32string_view text, size_t order) {
  return text.size() >= order ? static_cast<int64_t>(text.size() - order + 1) : 0;
}

/// An n-gram matches at most as often as it occurs in one of the references.
int64_t clipped_matches(std::u32string_view candidate, std::span<const std::u32string> references,
                        size_t order) {
  GramCounts most;
  for (const std::u32string& reference : references) {
    for (const auto& [gram, count] : count_grams(reference, order))
      most[gram] = std::max(most[gram], count);
  }
  int64_t matches = 0;
  for (const auto& [gram, count] : count_grams(candidate, order))
    matches += std::min(count, most[gram]);
  return matches;
}

struct BleuCounts {
  std::array<int64_t, kBleuOrder> matched{};
  std::array<int64_t, kBleuOrder> proposed{};
  int64_t reference_words = 0;

  void add(const std::u32string& candidate, std::span<const std::u32string> references) {
    for (size_t n = 0; n < kBleuOrder; ++n) {
      matched[n] += clipped_matches(candidate, references, n + 1);
      proposed[n] += gram_total(candidate, n + 1);
    }
    const auto distance = [&](const std::u32string& reference) {
      return std::pair(std::abs(std::ssize(reference) - std::ssize(candidate)), reference.size());
    };
    reference_words += std::ssize(*std::ranges::min_element(references, {}, distance));
  }
};

/// An order without a match counts as half of one, the next such as a quarter, and so on.
void add_bleu(const BleuCounts& counts, TranslationScores& scores) {
  scores.words = counts.proposed[0];
  scores.reference_words = counts.reference_words;
  const double shortfall = 1 - static_cast<double>(scores.reference_words) / scores.words;
  scores.brevity_penalty = scores.words < scores.reference_words ? std::exp(shortfall) : 1;
  double smoothed = 1;
  double product = 1;
  for (size_t n = 0; n < kBleuOrder; ++n) {
    if (counts.matched[0] > 0 && counts.proposed[n] > 0) {
      const double matches = counts.matched[n] > 0 ? counts.matched[n] : smoothed /= 2;
      scores.precisions[n] = 100 * matches / static_cast<double>(counts.proposed[n]);
    }
    product *= scores.precisions[n];
  }
  scores.metrics["BLEU"] = scores.brevity_penalty * std::pow(product, 1.0 / kBleuOrder);
}

struct ChrfCounts {
  std::array<int64_t, kChrfOrder> matched{};
  std::array<int64_t, kChrfOrder> proposed{};
  std::array<int64_t, kChrfOrder> wanted{};

  void add(const std::u32string& candidate, const std::u32string& reference) {
    for (size_t n = 0; n < kChrfOrder && n < reference.size(); ++n) {
      matched[n] += clipped_matches(candidate, {&reference, 1}, n + 1);
      proposed[n] += gram_total(candidate, n + 1);
      wanted[n] += gram_total(reference, n + 1);
    }
  }

  /// Precision and recall are averaged over the orders that the text is long enough for.
  double score() const {
    double precision = 0;
    double recall = 0;
    size_t orders = 0;
    for (; orders < kChrfOrder && proposed[orders] > 0; ++orders) {
      precision += static_cast<double>(matched[orders]) / proposed[orders];
      recall += static_cast<double>(matched[orders]) / wanted[orders];
    }
    if (precision == 0) return 0;
    constexpr double kWeight = kChrfBeta * kChrfBeta;
    return 100 * (1 + kWeight) * precision * recall / (kWeight * precision + recall) / orders;
  }
};

}  // namespace

TranslationScores score_translations(std::span<const ScoredCaption> sentences,
                                     BleuTokenizer tokenizer, bool lowercase) {
  std::unordered_map<std::u32string, char32_t> numbers;
  const auto words_of = [&](const std::string& line) {
    std::u32string numbered;
    for (const std::u32string& word : bleu_words(line, tokenizer, lowercase))
      numbered += numbers.try_emplace(word, numbers.size()).first->second;
    return numbered;
  };
  const auto characters_of = [&](const std::string& line) {
    std::u32string joined;
    for (const std::u32string& word : bleu_words(line, BleuTokenizer::kNone, lowercase))
      joined += word;
    return joined;
  };

  TranslationScores scores;
  BleuCounts bleu;
  ChrfCounts chrf;
  for (const auto& [candidate, references] : sentences) {
    const std::u32string characters = characters_of(candidate);
    std::vector<std::u32string> reference_words;
    std::vector<double> chrf_by_reference;
    for (const std::string& reference : references) {
      reference_words.push_back(words_of(reference));
      ChrfCounts alone;
      alone.add(characters, characters_of(reference));
      chrf_by_reference.push_back(alone.score());
    }
    bleu.add(words_of(candidate), reference_words);
    const auto best = std::ranges::max_element(chrf_by_reference);
    chrf.add(characters, characters_of(references[best - chrf_by_reference.begin()]));
    scores.chrf.push_back(*best);
  }
  add_bleu(bleu, scores);
  scores.metrics["chrF"] = chrf.score();

  const std::string common =
      fmt::format("nrefs:{}|case:{}", sentences.empty() ? 0 : sentences[0].references.size(),
                  lowercase ? "lc" : "mixed");
  scores.signatures = {{"BLEU", fmt::format("{}|eff:no|tok:{}|smooth:exp", common,
                                            bleu_tokenizer_names()[static_cast<int>(tokenizer)])},
                       {"chrF", fmt::format("{}|eff:yes|nc:{}|nw:0|space:no", common, kChrfOrder)}};
  return scores;
}

BleuTokenizer usual_bleu_tokenizer(std::span<const ScoredCaption> sentences, TokenizerKind kind) {
  if (kind == TokenizerKind::kPretokenized) return BleuTokenizer::kNone;
  return lack_spaces(sentences) ? BleuTokenizer::kZh : BleuTokenizer::k13a;
}

}  // namespace limn
