// What `score` and `eval` do for translations.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "limn/data/caption_file.h"
#include "limn/runtime/pipeline.h"

namespace limn::cli {

struct TranslationFiles {
  std::vector<std::string> references;
  std::string predictions;
  std::string encoding;
  std::string bleu_tokenizer;  ///< If this is empty, it follows from the references.
  bool lowercase = false;
};

void score_translation_files(const TranslationFiles& files, bool json);

struct SplitEval {
  std::string title;
  Path input_h5;
  Path input_json;
  std::string split;   ///< If this is empty, test if there is one, and else val.
  int64_t limit = -1;  ///< Of the sentences.
  DecodeOptions decoding;
  Path page;  ///< Empty for none.
  bool json = false;
};

void eval_translator(Pipeline& pipeline, const SplitEval& request);

}  // namespace limn::cli
