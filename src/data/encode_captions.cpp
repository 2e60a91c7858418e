#include "encode_captions.h"

#include <fmt/format.h>

#include <algorithm>

#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "limn/core/log.h"

namespace limn {
namespace {

constexpr double kMaxUnknownRate = 0.9;

/// Empty if the caption can be used.
std::string fault_of(const std::string& caption, Tokenizer tokenizer) {
  try {
    return training_words(caption, tokenizer).empty()
               ? fmt::format(R"(("{}") has no words)", caption)
               : "";
  } catch (const Error& error) {
    return fmt::format("cannot be read: {}", error.what());
  }
}

WordCounts count_words(std::span<const CaptionedImage> images, Tokenizer tokenizer) {
  WordCounts counts;
  for (const CaptionedImage& image : images) {
    throw_if_interrupted();
    for (const std::string& caption : image.captions) {
      for (const std::string& word : training_words(caption, tokenizer)) ++counts[word];
    }
  }
  return counts;
}

}  // namespace

void drop_bad_captions(CaptionedImage& image, Tokenizer tokenizer, SkipList& skipped) {
  std::vector<std::string> good;
  for (size_t i = 0; i < image.captions.size(); ++i) {
    const std::string fault = fault_of(image.captions[i], tokenizer);
    if (fault.empty()) {
      good.push_back(std::move(image.captions[i]));
    } else {
      skipped.add(image, fmt::format("caption {} {}", i + 1, fault));
    }
  }
  image.captions = std::move(good);
}

void check_tokenizer(std::span<const CaptionedImage> images, Tokenizer tokenizer) {
  const int64_t unspaced = std::ranges::count_if(
      images, [](const CaptionedImage& image) { return is_unspaced(image.captions.front()); });
  if (tokenizer == Tokenizer::kChar || 2 * unspaced <= std::ssize(images)) return;
  log_warning(
      "the captions have no spaces between words; use --tokenizer char, or segment them and use "
      "--tokenizer pretokenized");
}

WordChoice choose_vocabulary(std::span<const CaptionedImage> images,
                             const PrepareSettings& settings) {
  WordChoice words = choose_words(count_words(images, settings.tokenizer),
                                  settings.word_count_threshold, settings.tokenizer);
  if (words.unknown_rate <= kMaxUnknownRate) return words;
  throw Error(fmt::format(
      "{:.0f}% of the captions' words would become UNK, leaving no vocabulary to learn; "
      "lower --word_count_threshold from {} (0 keeps every word)",
      100 * words.unknown_rate, settings.word_count_threshold));
}

int64_t write_labels(Hdf5Writer& writer, std::span<const CaptionedImage> images,
                     const WordChoice& choice, int64_t max_length) {
  std::vector<uint32_t> labels;
  std::vector<uint32_t> lengths;
  std::vector<uint32_t> first_rows;
  std::vector<uint32_t> last_rows;
  int64_t cut = 0;
  for (const CaptionedImage& image : images) {
    throw_if_interrupted();
    first_rows.push_back(lengths.size() + 1);
    for (const std::string& caption : image.captions) {
      std::vector<std::string> words = training_words(caption, choice.vocabulary.tokenizer());
      if (std::ssize(words) > max_length) {
        words.resize(max_length);
        ++cut;
      }
      // From 1, because 0 is the padding.
      for (const std::string& word : words) labels.push_back(1 + choice.index_of.at(word));
      lengths.push_back(words.size());
      labels.resize(lengths.size() * max_length);
    }
    last_rows.push_back(lengths.size());
  }
  const int64_t rows = std::ssize(lengths);
  const std::string cuts =
      fmt::format("{} of {} captions are cut to {} words", cut, rows, max_length);
  if (2 * cut > rows) {
    log_warning(cuts + ", so a model will stop in mid-sentence; raise --max_length");
  } else if (cut > 0) {
    log_info(cuts);
  }
  writer.add("/labels", {rows, max_length}, labels);
  writer.add("/label_start_ix", {std::ssize(images)}, first_rows);
  writer.add("/label_end_ix", {std::ssize(images)}, last_rows);
  writer.add("/label_length", {rows}, lengths);
  return rows;
}

}  // namespace limn
