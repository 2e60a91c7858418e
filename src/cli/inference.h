// What eval and caption share: the flags for a pipeline, and the ways to print its hypotheses.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "flags.h"
#include "limn/runtime/pipeline.h"

namespace limn::cli {

class InferenceFlags {
 public:
  /// Adds --model to the current group, and then groups of its own. Without a `default_model`, that
  /// flag is required.
  explicit InferenceFlags(Flags& flags, const std::string& default_model = "");
  InferenceFlags(const InferenceFlags&) = delete;
  InferenceFlags& operator=(const InferenceFlags&) = delete;

  /// Loads what --model names.
  Pipeline load();
  /// Loads another model, to which --base_model applies only if its own base cannot be had.
  Pipeline load_rival(const Path& model);
  const std::vector<std::string>& models() const { return models_; }
  /// The pipeline's default options, with those that were given.
  DecodeOptions options(const Pipeline& pipeline) { return pipeline.options_with(given()); }
  int threads() const { return static_cast<int>(device_.threads); }
  bool wants_lists() const { return flags_.given("n_best"); }

  FieldValues given();

 private:
  const Flags& flags_;
  std::vector<std::string> models_;
  std::string base_model_;
  DecodeOptions given_;
  DeviceSettings device_;
};

/// Runs the pipeline on image files. A signal stops it after the batch that is under way.
void caption_files(Pipeline& pipeline, const std::vector<Path>& files, const DecodeOptions& options,
                   const std::function<void(size_t index, Pipeline::Result)>& report);

/// For the key "n_best".
nlohmann::json list_as_json(const std::vector<Hypothesis>& hypotheses, const Tokenizer& tokenizer);
/// The caption, a tab, its log-probability, a tab, and those of its words and END.
std::string as_text(const Hypothesis& hypothesis, const Tokenizer& tokenizer);

}  // namespace limn::cli
