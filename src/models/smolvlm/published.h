#pragma once

#include "language/llama.h"
#include "limn/models/preprocessing.h"
#include "limn/weights/base_model.h"
#include "vision/siglip.h"

namespace limn {

/// What the publisher's files say of a SmolVLM.
struct PublishedSmolVlm {
  SiglipSizes tower;
  int64_t scale_factor =
      0;  ///< A square of this many patches a side becomes one row of the prompt.
  LlamaSizes decoder;
  int64_t context = 0;  ///< The most tokens that the decoder was trained to read.
  bool ties_embeddings = false;
  Preprocessing pixels;
  int longest_edge = 0;  ///< Every picture is first scaled to this.

  int64_t rows_per_square() const {
    return tower.side * tower.side / (scale_factor * scale_factor);
  }
};

/// Refuses, by name, any option that limn does not carry out.
PublishedSmolVlm read_smolvlm(const BaseModel& base);

}  // namespace limn
