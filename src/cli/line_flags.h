// The flags that `transcribe` and `eval` have for a line reader's search.
#pragma once

#include "flags.h"
#include "limn/runtime/pipeline.h"

namespace limn::cli {

class LanguageModelFlags {
 public:
  /// Adds those of `DecodeOptions::line_fields` that the command does not have already.
  LanguageModelFlags(Flags& flags, const std::vector<std::string>& except = {});
  LanguageModelFlags(const LanguageModelFlags&) = delete;
  LanguageModelFlags& operator=(const LanguageModelFlags&) = delete;

  static std::vector<std::string> names();
  /// Reads or builds the language model. `more` has the values of the fields that were excepted.
  DecodeOptions options(const Pipeline& pipeline, const std::string& encoding,
                        FieldValues more = {}) const;

 private:
  const Flags& flags_;
  DecodeOptions given_;
  Fields fields_;
  std::string source_;
  int64_t order_;
};

}  // namespace limn::cli
