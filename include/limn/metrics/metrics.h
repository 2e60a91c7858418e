#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "limn/text/tokenizer.h"

namespace limn {

/// One image's caption and what people wrote about it, all as raw text.
struct ScoredCaption {
  std::string candidate;
  std::vector<std::string> references;
};

/// By the official scorer's keys: Bleu_1 to Bleu_4, METEOR, ROUGE_L and CIDEr (which is CIDEr-D).
using Metrics = std::map<std::string, double>;

struct Scores {
  Metrics metrics;
  std::vector<double> cider;  ///< Of each image. The metric is their mean.
};

/// With the word tokenizer, as the official COCO scorer does. CIDEr weighs n-grams by how many of
/// the scored images have them in their references, or else how many of `corpus`.
Scores score_captions(std::span<const ScoredCaption> captions,
                      TokenizerKind tokenizer = TokenizerKind::kWord,
                      std::span<const std::vector<std::string>> corpus = {});

/// "Bleu_1 0.608  Bleu_2 0.424 ..."
std::string to_string(const Metrics& metrics);

/// What a score must be quoted with.
struct ScoreBasis {
  std::string split;  ///< Or a folder. Empty if it is not known.
  int64_t images = 0;
  std::string decoding;  ///< Empty if it is not known.
  TokenizerKind tokenizer = TokenizerKind::kWord;
};

/// "1000 images of test, beam 3"
std::string to_string(const ScoreBasis& basis);

}  // namespace limn
