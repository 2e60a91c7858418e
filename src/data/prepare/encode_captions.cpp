#include "encode_captions.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/data/dataset.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr double kMaxUnknownRate = 0.9;
/// The default settings turn less than this share of the words into UNK, and truncate less than
/// this share of the captions.
constexpr int64_t kLossLimitPercent = 5;
/// NeuralTalk2's defaults, which meet both limits on COCO.
constexpr int64_t kUsualThreshold = 5;
constexpr int64_t kUsualWords = 16;
constexpr int64_t kUsualCharacters = 64;

/// Returns why the caption cannot be used, or an empty string if it can.
std::string fault_of(const std::string& caption, TokenizerKind tokenizer) {
  try {
    return training_words(caption, tokenizer).empty()
               ? fmt::format(R"(("{}") has no words)", caption)
               : "";
  } catch (const Error& error) {
    return fmt::format("cannot be read: {}", error.what());
  }
}

struct CaptionCounts {
  WordCounts words;
  std::vector<int64_t> lengths;  ///< Sorted.
};

CaptionCounts count_captions(std::span<const CaptionedImage> images, TokenizerKind tokenizer) {
  CaptionCounts counts;
  for (const CaptionedImage& image : images) {
    throw_if_interrupted();
    for (const std::string& caption : image.captions) {
      const std::vector<std::string> words = training_words(caption, tokenizer);
      for (const std::string& word : words) ++counts.words[word];
      counts.lengths.push_back(std::ssize(words));
    }
  }
  std::ranges::sort(counts.lengths);
  return counts;
}

int64_t choose_max_length(std::span<const int64_t> sorted_lengths, TokenizerKind tokenizer) {
  const int64_t count = std::ssize(sorted_lengths);
  const int64_t may_be_cut = (count * kLossLimitPercent - 1) / 100;
  return std::clamp<int64_t>(sorted_lengths[count - 1 - may_be_cut],
                             tokenizer == TokenizerKind::kChar ? kUsualCharacters : kUsualWords,
                             kMaxCaptionLength);
}

}  // namespace

void drop_bad_captions(CaptionedImage& image, TokenizerKind tokenizer, SkipList& skipped) {
  std::vector<std::string> good;
  std::vector<std::string> prompts;
  for (size_t i = 0; i < image.captions.size(); ++i) {
    const std::string fault = fault_of(image.captions[i], tokenizer);
    if (fault.empty()) {
      good.push_back(std::move(image.captions[i]));
      if (!image.prompts.empty()) prompts.push_back(std::move(image.prompts[i]));
    } else {
      skipped.add(image, fmt::format("caption {} {}", i + 1, fault));
    }
  }
  image.captions = std::move(good);
  image.prompts = std::move(prompts);
}

TokenizerKind choose_tokenizer(std::span<const CaptionedImage> images,
                               std::optional<TokenizerKind> given) {
  int64_t balance = 0;
  for (const CaptionedImage& image : images) {
    if (!image.captions.empty()) balance += is_unspaced(image.captions.front()) ? 1 : -1;
  }
  if (balance <= 0) return given.value_or(TokenizerKind::kWord);
  if (!given) {
    log_info("chose ``tokenizer`` char, since the captions have no spaces between words");
  } else if (given != TokenizerKind::kChar) {
    log_warning(
        "the captions have no spaces between words; use ``tokenizer`` char, or segment them and "
        "use "
        "``tokenizer`` pretokenized");
  }
  return given.value_or(TokenizerKind::kChar);
}

Encoding choose_encoding(std::span<const CaptionedImage> images, const PrepareSettings& settings) {
  const TokenizerKind tokenizer = settings.tokenizer.value();
  const CaptionCounts counts = count_captions(images, tokenizer);
  const int64_t max_length =
      settings.max_length.value_or(choose_max_length(counts.lengths, tokenizer));

  int64_t threshold = settings.word_count_threshold.value_or(kUsualThreshold);
  WordChoice words = choose_words(counts.words, threshold, tokenizer);
  while (!settings.word_count_threshold && threshold > 0 &&
         100 * words.unknown_rate >= kLossLimitPercent)
    words = choose_words(counts.words, --threshold, tokenizer);
  if (words.unknown_rate > kMaxUnknownRate) {
    throw Error(fmt::format(
        "{:.0f}% of the captions' words would become UNK, leaving no vocabulary to learn; "
        "lower ``word_count_threshold`` from {} (0 keeps every word)",
        100 * words.unknown_rate, threshold));
  }
  return {std::move(words), threshold, max_length,
          counts.lengths.end() - std::ranges::upper_bound(counts.lengths, max_length)};
}

void report_encoding(const Encoding& encoding, int64_t captions, const PrepareSettings& settings) {
  const auto verb = [](const std::optional<int64_t>& given) { return given ? "with" : "chose"; };
  log_info(fmt::format(
      "{} ``word_count_threshold`` {}: the vocabulary has {} words; {:.2f}% of the captions' words "
      "became UNK",
      verb(settings.word_count_threshold), encoding.word_count_threshold,
      encoding.words.vocabulary.size(), 100 * encoding.words.unknown_rate));
  if (encoding.words.unknown_rate > kHighUnknownRate) {
    log_warning(
        "with so much UNK, a model will lack many of the words that it needs; leave "
        "``word_count_threshold`` out, and it is chosen to fit");
  }
  const std::string cuts =
      fmt::format("{} ``max_length`` {}: {} of {} captions are cut to that many {}",
                  verb(settings.max_length), encoding.max_length, encoding.cut_captions, captions,
                  settings.tokenizer == TokenizerKind::kChar ? "characters" : "words");
  if (2 * encoding.cut_captions <= captions) return log_info(cuts);
  log_warning(fmt::format(
      "{}, so a model will stop in mid-sentence; {}", cuts,
      encoding.max_length < kMaxCaptionLength ? "raise ``max_length``" : "that is limn's limit"));
}

int64_t write_labels(Hdf5Writer& writer, std::span<const CaptionedImage> images,
                     const WordChoice& choice, int64_t max_length) {
  std::vector<uint32_t> labels;
  std::vector<uint32_t> lengths;
  std::vector<uint32_t> first_rows;
  std::vector<uint32_t> last_rows;
  size_t captions = 0;
  for (const CaptionedImage& image : images) captions += image.captions.size();
  labels.reserve(captions * max_length);
  for (const CaptionedImage& image : images) {
    throw_if_interrupted();
    first_rows.push_back(lengths.size() + 1);
    for (const std::string& caption : image.captions) {
      std::vector<std::string> words = training_words(caption, choice.vocabulary.tokenizer());
      if (std::ssize(words) > max_length) words.resize(max_length);
      // Labels count from 1, because 0 is the padding.
      for (const std::string& word : words) labels.push_back(1 + choice.index_of.at(word));
      lengths.push_back(words.size());
      labels.resize(lengths.size() * max_length);
    }
    last_rows.push_back(lengths.size());
  }
  const int64_t rows = std::ssize(lengths);
  writer.add("/labels", {rows, max_length}, labels);
  writer.add("/label_start_ix", {std::ssize(images)}, first_rows);
  writer.add("/label_end_ix", {std::ssize(images)}, last_rows);
  writer.add("/label_length", {rows}, lengths);
  return rows;
}

}  // namespace limn
