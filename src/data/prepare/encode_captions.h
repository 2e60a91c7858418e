// Turns raw captions into a vocabulary and the label arrays.
#pragma once

#include <cstdint>
#include <span>

#include "limn/data/hdf5.h"
#include "limn/data/prepare.h"
#include "limn/text/word_choice.h"
#include "skip_list.h"

namespace limn {

/// Removes the captions that have no words or are not UTF-8.
void drop_bad_captions(CaptionedImage& image, TokenizerKind tokenizer, SkipList& skipped);

/// Returns `given` if it is set. Otherwise it chooses characters if most captions have no spaces
/// between words, and words if they do.
TokenizerKind choose_tokenizer(std::span<const CaptionedImage> images,
                               std::optional<TokenizerKind> given);

struct Encoding {
  WordChoice words;
  int64_t word_count_threshold = 0;
  int64_t max_length = 0;
  int64_t cut_captions = 0;
};

/// Chooses the vocabulary and the maximum length. A setting that is not given starts at
/// NeuralTalk2's default, and moves only until under 5% of the words are UNK and under 5% of the
/// captions are truncated. Throws if a given threshold leaves nothing to learn.
Encoding choose_encoding(std::span<const CaptionedImage> images, const PrepareSettings& settings);
void report_encoding(const Encoding& encoding, int64_t captions, const PrepareSettings& settings);

/// Adds /labels and the three arrays that describe it. Returns the number of captions.
int64_t write_labels(Hdf5Writer& writer, std::span<const CaptionedImage> images,
                     const WordChoice& choice, int64_t max_length);

}  // namespace limn
