#include "inference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/report/progress_display.h"
#include "shared_flags.h"

namespace limn::cli {

InferenceFlags::InferenceFlags(Flags& flags, const std::string& default_model) : flags_(flags) {
  Flag& model = flags
                    .add("model", &models_,
                         "A checkpoint that limn train wrote, a Hugging Face name, the folder of a "
                         "transformers model or a PEFT adapter, or NeuralTalk2's .t7. Give it more "
                         "than once for an ensemble")
                    .repeated();
  if (default_model.empty()) {
    model.required();
  } else {
    models_ = {default_model};
  }
  flags.add("base_model", &base_model_,
            "Where the model that it was fine-tuned from is, if that has moved");
  flags.group("Decoding");
  add_fields(flags, given_.search_fields());
  Fields saved = given_.saved_fields();
  for (Field& field : saved) field.help += " (default: as the model was trained)";
  add_fields(flags, saved);
  flags.group("Device");
  add_fields(flags, device_.fields());
}

FieldValues InferenceFlags::given() {
  FieldValues values = given_values(flags_, given_.search_fields());
  values.merge(given_values(flags_, given_.saved_fields()));
  return values;
}

Pipeline InferenceFlags::load() {
  // Flags that contradict each other are reported before any time is spent on loading.
  DecodeOptions().change(given());
  return Pipeline::load({models_.begin(), models_.end()}, device_, make_progress_display(),
                        base_model_);
}

Pipeline InferenceFlags::load_rival(const Path& model) try {
  return Pipeline::load({model}, device_, make_progress_display(), "");
} catch (const Error&) {
  throw_if_interrupted();
  if (base_model_.empty()) throw;
  return Pipeline::load({model}, device_, make_progress_display(), base_model_);
}

void caption_files(Pipeline& pipeline, const std::vector<Path>& files, const DecodeOptions& options,
                   const std::function<void(size_t, Pipeline::Result)>& report) {
  throw_if_interrupted();
  std::stop_source stop;
  const auto report_one = [&](size_t index, Pipeline::Result result) {
    if (result.is_cut && options.max_length == 0) {
      log_warning(fmt::format(
          "{}: the caption had not ended after {} tokens, so any unfinished sentence after a whole "
          "one is dropped; --max_length allows more, and --no_repeat_trigrams stops a loop",
          escape_controls(files[index].native()), result.hypotheses[0].tokens.size()));
    }
    report(index, std::move(result));

    if (pending_interrupt() != 0) stop.request_stop();
  };
  pipeline.run(std::vector<Pipeline::Request>(files.begin(), files.end()), options, report_one,
               stop.get_token());
}

nlohmann::json list_as_json(const std::vector<Hypothesis>& hypotheses, const Tokenizer& tokenizer) {
  nlohmann::json list = nlohmann::json::array();
  for (const Hypothesis& each : hypotheses) {
    std::vector<std::string> words;
    words.reserve(each.tokens.size());
    for (const int32_t word : each.tokens) words.push_back(tokenizer.tokens()[word]);
    list.push_back(
        {{"caption", tokenizer.decode(each.tokens)},
         {"logprob", each.log_prob},
         {"words", words},
         {"word_logprobs",
          std::vector(each.log_probs.begin(), each.log_probs.begin() + std::ssize(words))},
         {"end_logprob", each.ended() ? nlohmann::json(each.log_probs.back()) : nullptr}});
  }
  return list;
}

std::string as_text(const Hypothesis& hypothesis, const Tokenizer& tokenizer) {
  return fmt::format("{}\t{:.4f}\t{:.4f}", escape_controls(tokenizer.decode(hypothesis.tokens)),
                     hypothesis.log_prob, fmt::join(hypothesis.log_probs, " "));
}

}  // namespace limn::cli
