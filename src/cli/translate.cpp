#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "limn/core/error.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/report/progress_display.h"
#include "limn/runtime/pipeline.h"
#include "line_source.h"
#include "output.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

/// The decoding settings that suit a translator, with their own help.
Fields translation_fields(DecodeOptions& options) {
  const std::map<std::string, std::string> help{
      {"beam_size", "Translations kept while searching; 1 is greedy (default 5)"},
      {"n_best",
       "List this many translations of each line, each as the line's number, a tab, its text, a "
       "tab and its score"},
      {"length_penalty",
       "A translation's score is its log-probability over its length to this power; higher is "
       "longer (default: as the model was trained)"},
      {"max_length",
       "The most tokens in a sentence's translation (default: 3 times its source's, and 10)"},
      {"no_repeat_trigrams", "Never say the same three tokens twice"},
      {"batch_size", "Sentences translated together (default 32, or 128 on a GPU)"}};
  Fields fields = options.all_fields();
  std::erase_if(fields, [&](const Field& field) { return !help.contains(field.name); });
  for (Field& field : fields) field.help = help.at(field.name);
  return fields;
}

class TranslationPrinter {
 public:
  struct Layout {
    bool json = false;
    bool scores = false;
    bool lists = false;
  };

  TranslationPrinter(const Tokenizer& tokenizer, const DecodeOptions& options, const Layout& layout)
      : tokenizer_(tokenizer), options_(options), layout_(layout) {}

  void print(std::span<const Pipeline::Result> results) {
    std::string text;
    for (const Pipeline::Result& result : results) {
      ++line_;
      if (result.parts > 1) split_.push_back(line_);
      if (result.is_cut && options_.max_length == 0) cut_.push_back(line_);
      text += layout_.json ? as_json(result).dump() + '\n' : as_lines(result);
    }
    if (!text.empty()) print_line(std::string_view(text).substr(0, text.size() - 1));
  }

  int64_t lines() const { return line_; }

  void warn() const {
    if (!split_.empty()) {
      log_warning(fmt::format(
          "{} of the lines, such as line {}, are longer than any that the model learnt from, and "
          "were translated a sentence at a time",
          split_.size(), split_[0]));
    }
    if (!cut_.empty()) {
      log_warning(fmt::format(
          "{} of the translations, such as line {}, were cut off at their longest length; they may "
          "be caught in a loop, which --no_repeat_trigrams prevents",
          cut_.size(), cut_[0]));
    }
  }

 private:
  nlohmann::json as_json(const Hypothesis& hypothesis) const {
    return {{"translation", tokenizer_.decode(hypothesis.tokens)},
            {"logprob", hypothesis.log_prob},
            {"score", hypothesis.score(options_.length_penalty)}};
  }

  nlohmann::json as_json(const Pipeline::Result& result) const {
    nlohmann::json object = as_json(result.hypotheses[0]);
    object["line"] = line_;
    if (result.is_cut) object["cut"] = true;
    if (!layout_.lists) return object;
    for (const Hypothesis& each : result.hypotheses) object["n_best"].push_back(as_json(each));
    return object;
  }

  std::string as_lines(const Pipeline::Result& result) const {
    if (!layout_.lists && !layout_.scores) return result.text + '\n';
    std::string text;
    for (const Hypothesis& each : result.hypotheses) {
      text += fmt::format("{}{}\t{:.4f}\n", layout_.lists ? fmt::format("{}\t", line_) : "",
                          tokenizer_.decode(each.tokens), each.score(options_.length_penalty));
    }
    return text;
  }

  const Tokenizer& tokenizer_;
  const DecodeOptions& options_;
  Layout layout_;
  int64_t line_ = 0;
  std::vector<int64_t> split_;
  std::vector<int64_t> cut_;
};

}  // namespace

void translate(const Arguments& arguments) {
  std::vector<std::string> files;
  std::vector<std::string> models;
  std::string encoding;
  TranslationPrinter::Layout layout;
  DecodeOptions given;
  DeviceSettings device;

  Flags flags("translate", "Translates text. Prints one line for each line that it reads.");
  flags.add("FILE", &files, "A sentence on each line, gzipped or not (default: standard input)")
      .positional();
  flags
      .add("model", &models,
           "A translator that limn train wrote. Give it more than once for an ensemble")
      .repeated()
      .required();
  flags.add("scores", &layout.scores, "Add a tab and the translation's score to each line");
  flags.add("json", &layout.json, "Print one JSON object for each line");
  add_encoding_flag(flags, encoding);
  flags.group("Decoding");
  const Fields decoding = translation_fields(given);
  add_fields(flags, decoding);
  flags.group("Device");
  add_fields(flags, device.fields());
  flags.most_used({"model", "beam_size", "n_best", "json"});
  flags.example("limn translate --model model_id.safetensors test.en > test.de");
  flags.example("echo 'A dog runs.' | limn translate --model model_id.safetensors --n_best 3");
  if (!flags.parse(arguments)) return;
  if (files.size() > 1) throw UsageError("translate takes one file, and prints its translation");
  layout.lists = flags.given("n_best");

  LineSource source(files.empty() ? "-" : files[0], encoding);
  const std::shared_ptr<Progress> progress = make_progress_display();
  Pipeline pipeline = Pipeline::load({models.begin(), models.end()}, device, progress);
  pipeline.require_task(TaskKind::kTranslate);
  const DecodeOptions options = pipeline.options_with(given_values(flags, decoding));

  TranslationPrinter printer(pipeline.tokenizer(), options, layout);
  // A bar would only be in the way of somebody who is typing.
  std::optional<ProgressScope> task;
  if (const auto total = source.total())
    task.emplace(*progress, Progress::Task{"translating", "lines", *total});
  constexpr int64_t kBatchesAtOnce = 32;
  while (true) {
    const std::vector<std::string> lines = source.next(kBatchesAtOnce * options.batch_size);
    if (lines.empty()) break;
    printer.print(pipeline.translate(lines, options));
    if (task) task->update(printer.lines());
    throw_if_interrupted();
  }
  printer.warn();
}

}  // namespace limn::cli
