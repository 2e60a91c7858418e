#include "prepro_translation.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "limn/core/error.h"
#include "limn/models/model_builder.h"
#include "limn/text/sentence_piece.h"
#include "output.h"

namespace limn::cli {
namespace {

std::string flag_for(Split split, const std::string& side) {
  return split == Split::kTrain ? side : to_string(split) + "_" + side;
}

std::string read_sentencepiece_model(const Path& file) {
  if (file.extension() == ".safetensors") {
    const auto tokenizer = read_config(Checkpoint(file))->tokenizer;
    if (const auto* pieces = dynamic_cast<const SentencePieceTokenizer*>(tokenizer.get()))
      return pieces->model();
    throw UsageError(fmt::format("--sentencepiece_model: {} is not a translator", file.string()));
  }
  std::string model = read_file(file);
  try {
    return SentencePieceTokenizer(std::move(model), TokenizerKind::kWord).model();
  } catch (const Error& error) {
    throw Error(fmt::format("--sentencepiece_model: {} {}", file.string(), error.what()));
  }
}

void print_summary(const ParallelSummary& summary, const ParallelSettings& settings, bool json) {
  const auto& splits = summary.splits;
  if (!json) {
    return print_line(fmt::format(
        "Wrote {} and {}: {} train, {} val and {} test pairs, {} subwords; left out of training: "
        "{} empty, {} overlong, {} lopsided",
        settings.output_h5.string(), settings.output_json.string(), splits.at(Split::kTrain),
        splits.at(Split::kVal), splits.at(Split::kTest), summary.vocab_size,
        summary.left_out.at("empty"), summary.left_out.at("overlong"),
        summary.left_out.at("lopsided")));
  }
  nlohmann::json result{{"task", "translate"},
                        {"left_out", summary.left_out},
                        {"also_in_train", summary.also_in_train},
                        {"vocab_size", summary.vocab_size},
                        {"source_tokens", summary.source_tokens},
                        {"target_tokens", summary.target_tokens},
                        {"longest", summary.longest},
                        {"output_h5", settings.output_h5},
                        {"output_json", settings.output_json}};
  for (const auto& [split, count] : splits) result["splits"][to_string(split)] = count;
  print_json(result);
}

}  // namespace

ParallelFlags::ParallelFlags(Flags& flags) : flags_(flags) {
  flags.group("Parallel text, for --task translate");
  flags.add("source", &sources_[Split::kTrain],
            "The sentences to translate from, one on each line, gzipped or not; or a table");
  flags.add("target", &targets_[Split::kTrain], "Their translations, line for line");
  for (const Split split : {Split::kVal, Split::kTest}) {
    flags.add(flag_for(split, "source"), &sources_[split],
              fmt::format("The same for the {} split", to_string(split)));
    flags.add(flag_for(split, "target"), &targets_[split], "Their translations");
  }
  flags.add("source_column", &columns_.source,
            "For a table: a name in its header or, if it has none, a number from 1");
  flags.add("target_column", &columns_.target, "The same for the translations");
  flags
      .add("vocab_size", &vocab_size_,
           "The most subwords, for both languages together (default: chosen for the amount of "
           "text)")
      .between(1, 1'000'000);
  flags.add("sentencepiece_model", &sentencepiece_model_,
            "Take the subwords from this SentencePiece model or translator, and learn none");
  flags
      .add("max_ratio", &max_ratio_,
           "Leave a pair out of training if one side is this many times longer than is usual")
      .at_least(1);
}

std::vector<std::string> ParallelFlags::names() {
  return {"source",      "target",      "val_source",         "val_target",
          "test_source", "test_target", "source_column",      "target_column",
          "vocab_size",  "max_ratio",   "sentencepiece_model"};
}

ParallelFiles ParallelFlags::files_of(Split split) const {
  const std::string& source = sources_.at(split);
  const std::string& target = targets_.at(split);
  if (source.empty()) throw UsageError(fmt::format("--{} is required", flag_for(split, "source")));
  std::error_code absent;
  if (!target.empty() && !std::filesystem::equivalent(source, target, absent))
    return {source, target};
  if (columns_.source.empty() || columns_.target.empty() || columns_.source == columns_.target) {
    throw UsageError(fmt::format(
        "--{} needs another file as its --{} or, if it is a table, two different columns as "
        "--source_column and --target_column",
        flag_for(split, "source"), flag_for(split, "target")));
  }
  return {source};
}

void ParallelFlags::prepare(ParallelSettings settings, bool json) const {
  for (const Split split : {Split::kTrain, Split::kVal, Split::kTest}) {
    if (split != Split::kTrain && sources_.at(split).empty() && targets_.at(split).empty())
      continue;
    settings.files[split] = files_of(split);
    if (settings.hold_out.contains(split))
      throw UsageError(fmt::format("give --num_{0} or --{0}_source, not both", to_string(split)));
  }
  if (!settings.files.contains(Split::kVal) && !settings.hold_out.contains(Split::kVal)) {
    throw UsageError(
        "training picks its best model on held-out pairs: give --val_source and --val_target, or "
        "--num_val");
  }
  if (!columns_.source.empty() && !settings.files.at(Split::kTrain).target.empty())
    throw UsageError(
        "--source_column is for one table that has both languages; leave out --target");
  if (flags_.given("vocab_size") && !sentencepiece_model_.empty())
    throw UsageError("--sentencepiece_model has its own size; leave out --vocab_size");
  if (settings.tokenizer == TokenizerKind::kChar)
    throw UsageError("subwords suit every script, so translation needs no --tokenizer char");

  settings.columns = columns_;
  settings.max_ratio = max_ratio_;
  if (flags_.given("vocab_size")) settings.vocab_size = vocab_size_;
  if (!sentencepiece_model_.empty())
    settings.sentencepiece_model = read_sentencepiece_model(sentencepiece_model_);
  print_summary(prepare_parallel(settings), settings, json);
}

}  // namespace limn::cli
