#include "limn/runtime/decode_options.h"

#include <fmt/format.h>

#include <algorithm>
#include "limn/core/error.h"
#include "limn/text/symbol_ngram.h"

namespace limn {

namespace {

/// Prose may run to hundreds of tokens, so an exact search would rarely end early.
constexpr int kProseLookahead = 4;

}  // namespace

Fields DecodeOptions::search_fields() {
  return {
      {"beam_size", &beam_size,
       "Captions kept while searching; 1 is greedy (default 2; for a pretrained model 1, or 3 once "
       "fine-tuned; at least ``n_best``)",
       1, 100000},
      {"n_best", &n_best, "List this many captions or samples, with their words' log-probabilities",
       1, 10000},
      {"sample_max", &sample_max, "1 searches for the likeliest caption, 0 samples one"},
      {"temperature", &temperature, "For sampling: lower is safer, higher more varied", 1e-6},
      {"top_k", &top_k, "Sample from this many of the likeliest words; 0 is all"},
      {"top_p", &top_p, "Sample from the likeliest words that hold this much probability", 1e-6, 1},
      {"seed", &seed, "For sampling", 0, 9e15},
      {"max_length", &max_length,
       "The most tokens in a caption (default: as the model was trained, or 512 for a new prompt)",
       0, kLargestSize},
      {"prompt", &prompt, "The instruction for a pretrained model (default: the model's own)"},
      {"split_image", &split_image,
       "Show a pretrained model up to 16 tiles of each picture too; it reads small print better, "
       "and is that much slower"},
  };
}

Fields DecodeOptions::line_fields() {
  return {
      {"beam_size", &beam_size,
       "Transcripts kept while searching; 1 is greedy (default 1, or 16 with a language model)", 1,
       100000},
      {"language_model_weight", &language_model_weight,
       "Multiplies the language model's log-probabilities", 0, 100},
      {"insertion_bonus", &insertion_bonus,
       "With a language model, each symbol gains this, so that short transcripts do not win", -100,
       100},
      {"batch_size", &batch_size, "Lines read together (default 4, or 32 on a GPU)", 1,
       kLargestSize},
  };
}

Fields DecodeOptions::saved_fields() {
  return {
      {"length_penalty", &length_penalty,
       "Rank a beam's captions by log-probability over length to this power; higher is longer", 0,
       10},
      {"no_repeat_trigrams", &no_repeat_trigrams, "Never say the same three words twice"},
      {"no_unk", &no_unk, "Never say UNK; 0 allows it"},
  };
}

Fields DecodeOptions::all_fields() {
  Fields all = search_fields();
  std::ranges::move(saved_fields(), std::back_inserter(all));
  all.push_back({"batch_size", &batch_size, "Images captioned together", 1, kLargestSize});
  return all;
}

void DecodeOptions::change(const FieldValues& given) {
  assign(all_fields(), given);
  const bool filters = top_k > 0 || top_p < 1;
  if (filters && sample_max && given.contains("sample_max"))
    throw UsageError("``top_k`` and ``top_p`` are for sampling, which ``sample_max`` 1 turns off");
  if (filters && given.contains("beam_size") && beam_size > 1)
    throw UsageError(
        "``top_k`` and ``top_p`` are for sampling, which has no beam; leave ``beam_size`` out");
  if (samples() && given.contains("length_penalty") && length_penalty != 0)
    throw UsageError("``length_penalty`` ranks a beam's captions, and sampling has no beam");
  if (!samples() && given.contains("beam_size") && n_best > beam_size)
    throw UsageError(fmt::format("``n_best`` {} needs a ``beam_size`` at least as large, not {}",
                                 n_best, beam_size));
}

SearchOptions DecodeOptions::to_search(const Tokenizer& tokenizer, int length) const {
  DecodeOptions checked = *this;
  for (const Fields& fields : {checked.search_fields(), checked.saved_fields()}) {
    for (const Field& field : fields) field.set(field.value());
  }
  return {.max_length = length,
          .beam_size = static_cast<int>(std::max(beam_size, n_best)),
          .sample = samples(),
          .temperature = static_cast<float>(temperature),
          .n_best = static_cast<int>(n_best),
          .length_penalty = length_penalty,
          .top_k = static_cast<int>(top_k),
          .top_p = static_cast<float>(top_p),
          .no_repeat_trigrams = no_repeat_trigrams,
          .banned_token = no_unk ? tokenizer.special_tokens().unk.value_or(ops::kNone) : ops::kNone,
          .lookahead = tokenizer.is_subword() ? kProseLookahead : 0};
}

std::string DecodeOptions::describe(const Tokenizer& tokenizer) const {
  const SearchOptions how = to_search(tokenizer, 0);
  std::string text = how.beam_size > 1 ? fmt::format("beam {}", how.beam_size) : "greedy";
  if (how.sample) {
    text = fmt::format("sampling at temperature {}", how.temperature);
    if (how.top_k > 0) text += fmt::format(", top-k {}", how.top_k);
    if (how.top_p < 1) text += fmt::format(", top-p {}", how.top_p);
  } else if (how.beam_size > 1 && how.length_penalty != 0) {
    text += fmt::format(", length penalty {}", how.length_penalty);
  }
  if (language_model)
    text += fmt::format(", a {}-gram at weight {}", language_model->order(), language_model_weight);
  if (how.no_repeat_trigrams) text += ", no repeated trigrams";
  if (how.banned_token != ops::kNone) text += ", no UNK";
  return text;
}

}  // namespace limn
