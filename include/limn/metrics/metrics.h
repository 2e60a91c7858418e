#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "limn/core/progress.h"
#include "limn/core/task_kind.h"
#include "limn/text/tokenizer.h"

namespace limn {

/// One image's caption and what people wrote about it, all as raw text.
struct ScoredCaption {
  std::string candidate;
  std::vector<std::string> references;
};

/// Scores under the official scorer's keys: Bleu_1 to Bleu_4, METEOR, ROUGE_L and CIDEr (which is
/// CIDEr-D).
using Metrics = std::map<std::string, double>;

struct Scores {
  Metrics metrics;
  std::vector<double> cider;  ///< Each image's CIDEr. The metric is their mean.
};

/// Scores the captions; with the word tokenizer the results equal the official COCO scorer's.
/// CIDEr's document frequencies come from `corpus`, or from the scored images' references if that
/// is empty.
Scores score_captions(std::span<const ScoredCaption> captions,
                      TokenizerKind tokenizer = TokenizerKind::kWord,
                      std::span<const std::vector<std::string>> corpus = {},
                      const Progress& progress = {});

/// Whether most of the references are in a script that has no spaces between words.
bool lack_spaces(std::span<const ScoredCaption> captions);

/// "Bleu_1 0.608  Bleu_2 0.424 ..."
std::string to_string(const Metrics& metrics);

/// The conditions that a score was measured under, which are printed with it.
struct ScoreBasis {
  std::string split;     ///< A split's or a folder's name. Empty if it is not known.
  int64_t count = 0;     ///< Of the examples.
  std::string decoding;  ///< Empty if it is not known.
  TokenizerKind tokenizer = TokenizerKind::kWord;
  TaskKind task = TaskKind::kCaption;
};

/// "1000 images of test, beam 3"
std::string to_string(const ScoreBasis& basis);

}  // namespace limn
