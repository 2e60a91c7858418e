// BLEU (Papineni et al., 2002) and chrF (Popović, 2015) for translations, as sacreBLEU computes
// them. Captioning's BLEU, in metrics.h, is another measure: it has other words and another scale.
#pragma once

#include <array>

#include "limn/metrics/metrics.h"
#include "limn/text/bleu_tokenizer.h"

namespace limn {

struct TranslationScores {
  Metrics metrics;  ///< BLEU and chrF, from 0 to 100.
  /// Each metric's settings, in sacreBLEU's notation.
  std::map<std::string, std::string> signatures;
  std::array<double, 4> precisions{};  ///< Of BLEU's 1- to 4-grams, in percent.
  double brevity_penalty = 0;
  int64_t words = 0;
  int64_t reference_words = 0;
  std::vector<double> chrf;  ///< Of each sentence alone.
};

TranslationScores score_translations(std::span<const ScoredCaption> sentences,
                                     BleuTokenizer tokenizer, bool lowercase = false);

/// The tokenizer that suits these references: none for text that is tokenised already, zh for a
/// script without spaces, and else 13a.
BleuTokenizer usual_bleu_tokenizer(std::span<const ScoredCaption> sentences,
                                   TokenizerKind kind = TokenizerKind::kWord);

}  // namespace limn
