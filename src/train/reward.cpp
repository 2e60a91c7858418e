#include "limn/train/reward.h"

#include <algorithm>
#include <string>
#include <unordered_map>

#include "limn/process/interrupt.h"

namespace limn {

int32_t Reward::Numbering::operator()(const std::string& word) {
  const std::optional<int32_t> known = vocabulary_->find(word);
  if (known && word != Vocabulary::kUnknown) return *known;
  return others_.try_emplace(word, vocabulary_->size() + 1 + others_.size()).first->second;
}

Sentence Reward::Numbering::of_text(const std::string& text) {
  Sentence sentence;
  for (const std::string& word : training_words(text, vocabulary_->tokenizer()))
    sentence.push_back((*this)(word));
  return sentence;
}

Reward::Reward(const Dataset& dataset, const Tokenizer* tokenizer)
    : tokenizer_(tokenizer),
      number_(dataset.vocabulary()),
      end_(dataset.vocabulary().size()),
      references_(dataset.image_count()) {
  const Vocabulary& vocabulary = dataset.vocabulary();
  const std::vector<int64_t>& images = dataset.images_in(Split::kTrain);
  std::vector<std::vector<std::string>> raw(images.size());
  if (dataset.has_raw_captions()) raw = dataset.read_references(images);

  for (size_t i = 0; i < images.size(); ++i) {
    throw_if_interrupted();
    std::vector<Sentence>& sentences = references_[images[i]];
    for (const std::string& text : raw[i]) sentences.push_back(number_.of_text(text));
    for (int64_t k = 0; raw[i].empty() && k < dataset.caption_count(images[i]); ++k) {
      Sentence& sentence = sentences.emplace_back();
      for (const int32_t word : dataset.caption(images[i], k))
        sentence.push_back(number_(vocabulary.words()[word]));
    }
    for (Sentence& sentence : sentences) sentence.push_back(end_);
    frequencies_.add_image(sentences);
  }
}

std::vector<double> Reward::operator()(int64_t image, std::span<const Hypothesis> samples) const {
  std::vector<Sentence> candidates;
  for (const Hypothesis& sample : samples) {
    const bool is_text = tokenizer_ != nullptr && tokenizer_->is_subword();
    candidates.push_back(is_text ? number_.of_text(tokenizer_->decode(sample.tokens))
                                 : sample.tokens);
    if (sample.ended()) candidates.back().push_back(end_);
  }
  return cider_d_of_each(candidates, references_.at(image), frequencies_);
}

}  // namespace limn
