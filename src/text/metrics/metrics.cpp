#include "limn/metrics/metrics.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "limn/core/error.h"
#include "limn/metrics/sentence_metrics.h"
#include "limn/text/ptb_tokenizer.h"

namespace limn {
namespace {

/// Gives each word an index when it is first seen.
class Numbering {
 public:
  Numbering(TokenizerKind tokenizer, const Progress& progress)
      : tokenizer_(tokenizer), progress_(progress) {}

  /// The official scorer's ROUGE-L takes "2 1/2" for one word, and its other metrics for two.
  struct Readings {
    std::vector<Sentence> whole;
    std::vector<Sentence> parted;
  };

  Readings read(std::span<const std::string> texts) {
    progress_.throw_if_cancelled();
    Readings readings;
    for (const std::string& text : texts) {
      Sentence& whole = readings.whole.emplace_back();
      Sentence& parted = readings.parted.emplace_back();
      for (const std::string& word : scoring_words(text, tokenizer_)) {
        whole.push_back(number_of(word));
        const size_t gap = word.find(kNoBreakSpace);
        parted.push_back(number_of(word.substr(0, gap)));
        if (gap != std::string::npos)
          parted.push_back(number_of(word.substr(gap + kNoBreakSpace.size())));
      }
    }
    return readings;
  }

 private:
  int32_t number_of(const std::string& word) {
    return numbers_.try_emplace(word, std::ssize(numbers_)).first->second;
  }

  TokenizerKind tokenizer_;
  const Progress& progress_;
  std::unordered_map<std::string, int32_t> numbers_;
};

}  // namespace

Scores score_captions(std::span<const ScoredCaption> captions, TokenizerKind tokenizer,
                      std::span<const std::vector<std::string>> corpus, const Progress& progress) {
  Numbering numbering(tokenizer, progress);
  DocumentFrequencies frequencies;
  for (const auto& texts : corpus) frequencies.add_image(numbering.read(texts).parted);
  std::vector<Numbering::Readings> references;
  for (const ScoredCaption& caption : captions) {
    if (caption.references.empty()) {
      throw Error(
          fmt::format("cannot score \"{}\": its image has no references", caption.candidate));
    }
    references.push_back(numbering.read(caption.references));
    if (corpus.empty()) frequencies.add_image(references.back().parted);
  }

  Scores scores;
  CorpusBleu bleu;
  double rouge_sum = 0;
  for (size_t i = 0; i < captions.size(); ++i) {
    const Numbering::Readings candidate = numbering.read({&captions[i].candidate, 1});
    bleu.add(candidate.parted[0], references[i].parted);
    rouge_sum += rouge_l(candidate.whole[0], references[i].whole);
    scores.cider.push_back(cider_d(candidate.parted[0], references[i].parted, frequencies));
  }

  const double count = std::max(1.0, static_cast<double>(captions.size()));
  scores.metrics = {
      {"ROUGE_L", rouge_sum / count},
      {"CIDEr", std::accumulate(scores.cider.begin(), scores.cider.end(), 0.0) / count}};
  int order = 0;
  for (const double score : bleu.scores()) scores.metrics[fmt::format("Bleu_{}", ++order)] = score;
  return scores;
}

bool lack_spaces(std::span<const ScoredCaption> captions) {
  const auto has_none = [](const ScoredCaption& caption) {
    return !caption.references.empty() && is_unspaced(caption.references.front());
  };
  return 2 * std::ranges::count_if(captions, has_none) > std::ssize(captions);
}

std::string to_string(const ScoreBasis& basis) {
  return fmt::format(
      "{} {} of {}, {}{}", basis.count, terms_of(basis.task).examples,
      basis.split.empty() ? "an unnamed split" : basis.split,
      basis.decoding.empty() ? "decoding not recorded" : basis.decoding,
      basis.tokenizer == TokenizerKind::kWord ? "" : ", " + to_string(basis.tokenizer) + " tokens");
}

std::string to_string(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : metrics) {
    text += fmt::format("{}{} {:.3f}", text.empty() ? "" : "  ", name, value);
  }
  return text;
}

}  // namespace limn
