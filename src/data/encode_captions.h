// Raw captions to a vocabulary and the label arrays.
#pragma once

#include <cstdint>
#include <span>

#include "limn/data/prepare.h"
#include "limn/formats/hdf5.h"
#include "limn/text/word_choice.h"
#include "skip_list.h"

namespace limn {

/// Removes the captions that have no words or are not UTF-8.
void drop_bad_captions(CaptionedImage& image, Tokenizer tokenizer, SkipList& skipped);

/// Warns if the captions look as if they need another tokenizer.
void check_tokenizer(std::span<const CaptionedImage> images, Tokenizer tokenizer);

/// Throws if so few words pass the threshold that a model would learn to say only UNK.
WordChoice choose_vocabulary(std::span<const CaptionedImage> images,
                             const PrepareSettings& settings);

/// Adds /labels and the three arrays that describe it. Returns the number of captions.
int64_t write_labels(Hdf5Writer& writer, std::span<const CaptionedImage> images,
                     const WordChoice& choice, int64_t max_length);

}  // namespace limn
