#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "limn/core/error.h"
#include "limn/data/dataset.h"
#include "limn/data/prepare_lines.h"
#include "limn/report/progress_display.h"
#include "output.h"
#include "prepro_translation.h"
#include "shared_flags.h"
#include "spelling.h"

namespace limn::cli {
namespace {

/// The flags whose types are not yet the settings' own, beside the settings.
struct Options {
  PrepareSettings settings;
  std::string task;
  std::vector<std::string> caption_files;
  std::string images_root;
  std::string output_h5 = settings.output_h5;
  std::string output_json = settings.output_json;
  std::map<Split, std::string> lists;
  double num_val = 0;
  std::string tokenizer;
  std::string symbols;
  int64_t max_length = 0;
  int64_t word_count_threshold = 0;
  bool json = false;
};

void declare(Flags& flags, Options& options) {
  PrepareSettings& settings = options.settings;
  flags.group("Input");
  add_task_flag(flags, options.task);
  flags
      .add("input_json", &options.caption_files,
           "Captions: JSON, JSON Lines or CSV files and their relatives, or a folder with a .txt "
           "file beside each image (default: --images_root as such a folder). Or transcripts: "
           "tables of an id and its text, or folders of PAGE, ALTO or .gt.txt files")
      .alias("captions");
  flags.add("images_root", &options.images_root,
            "The folder that the images' paths start from (default: each caption file's own)");
  add_reading_flags(flags, settings.reading);
  flags.add(
      "symbols", &options.symbols,
      "For --task transcribe: Laia's or PyLaia's symbol table (default: the train lines' symbols)");
  flags.add("strict", &settings.strict, "Fail on any bad image or record instead of skipping it");

  flags.group("Splits");
  flags
      .add("num_val", &options.num_val,
           "Validation images or pairs: a count, drawn by NeuralTalk2's shuffle, or a fraction "
           "such as 0.1, "
           "drawn by name (default: none; it is required unless splits are given)")
      .at_least(0);
  flags.add("num_test", &settings.splits.num_test, "Test images or pairs, or a fraction")
      .at_least(0);
  for (const Split split : {Split::kTrain, Split::kVal, Split::kTest}) {
    flags.add(to_string(split) + "_list", &options.lists[split],
              fmt::format("A file that names the {} images, one on each line", to_string(split)));
  }

  flags.group("Output");
  flags.add("output_h5", &options.output_h5, "The file for pixels and labels");
  flags.add("output_json", &options.output_json, "The file for words, splits and raw captions");
  flags.add("image_size", &settings.image_size, "The side of the stored squares, in pixels")
      .between(1, kMaxImageSize);
  flags
      .add("tokenizer", &options.tokenizer,
           "Cut captions into words, into characters, or at spaces alone (default: char for "
           "scripts without spaces, else word). For translation, pretokenized says that the text "
           "is tokenised already")
      .one_of(tokenizer_names());
  flags
      .add("max_length", &options.max_length,
           "Longer captions are cut to this many words (default: 16, or 64 characters, or as many "
           "more as it takes to cut under 5%). Longer sentence pairs are left out of training "
           "(default 256 tokens)")
      .between(1, kMaxCaptionLength);
  flags
      .add("word_count_threshold", &options.word_count_threshold,
           "Words that occur no more often than this become UNK (default: 5, or as much less as it "
           "takes "
           "to lose under 5% of the words)")
      .at_least(0);
  flags.add("threads", &settings.threads, "Threads that decode images; 0 is all cores")
      .between(0, 1024);
  flags.add("json", &options.json, "Print the result as JSON");
  flags.example(
      "limn prepro --captions captions.csv --images_root photos --num_val 0.1 --num_test 0.1");
  flags.example(
      "limn prepro --input_json captions_val2014.json captions_train2014.json --images_root coco "
      "--num_val 5000 --num_test 5000");
}

void require_whole_or_fraction(const Options& options) {
  for (const double amount : {options.num_val, options.settings.splits.num_test}) {
    if (amount < 1 || amount == std::floor(amount)) continue;
    throw UsageError(fmt::format(
        "--num_val and --num_test take a whole number or a fraction below 1, not {}", amount));
  }
}

/// What the flags that both tasks share say of parallel text.
ParallelSettings to_parallel_settings(const Options& options, const Flags& flags) {
  refuse_flags(flags,
               {"input_json", "images_root", "image_column", "caption_column", "prompt_column",
                "train_list", "val_list", "test_list", "image_size", "word_count_threshold"},
               "captions; --task translate reads --source and --target");
  const PrepareSettings& shared = options.settings;
  ParallelSettings settings{
      .encoding = shared.reading.encoding,
      .output_h5 = options.output_h5,
      .output_json = options.output_json,
      .tokenizer = parse_tokenizer(options.tokenizer).value_or(TokenizerKind::kWord),
      .strict = shared.strict,
      .threads = shared.threads};
  if (flags.given("num_val")) settings.hold_out[Split::kVal] = options.num_val;
  if (flags.given("num_test")) settings.hold_out[Split::kTest] = shared.splits.num_test;
  if (flags.given("max_length")) settings.max_length = options.max_length;
  return settings;
}

PrepareSettings to_settings(const Options& options, const Flags& flags) {
  PrepareSettings settings = options.settings;
  settings.caption_files = {options.caption_files.begin(), options.caption_files.end()};
  if (settings.caption_files.empty()) {
    if (options.images_root.empty())
      throw UsageError("--input_json is required; see 'limn prepro --help'");
    settings.caption_files = {options.images_root};
  }
  settings.tokenizer = parse_tokenizer(options.tokenizer);
  if (flags.given("max_length")) settings.max_length = options.max_length;
  if (flags.given("word_count_threshold"))
    settings.word_count_threshold = options.word_count_threshold;
  settings.images_root = options.images_root;
  settings.output_h5 = options.output_h5;
  settings.output_json = options.output_json;
  if (flags.given("num_val")) settings.splits.num_val = options.num_val;
  for (const auto& [split, file] : options.lists) {
    if (!file.empty()) settings.splits.lists[split] = file;
  }
  return settings;
}

nlohmann::json to_json(const std::vector<Skipped>& skipped) {
  nlohmann::json list = nlohmann::json::array();
  for (const Skipped& entry : skipped)
    list.push_back({{"file", entry.file}, {"reason", spell_flags(entry.reason)}});
  return list;
}

void prepare_transcripts(const Options& options, const Flags& flags) {
  refuse_flags(flags, {"image_size", "tokenizer", "max_length", "word_count_threshold"},
               "captions; lines keep their shapes and their whole transcripts");
  const LinesSummary summary =
      prepare_lines(to_settings(options, flags), options.symbols, *make_progress_display());
  if (!options.json) {
    return print_line(
        fmt::format("Wrote {} and {}: {} train, {} val and {} test lines, {} symbols, {} skipped",
                    options.output_h5, options.output_json, summary.splits.at(Split::kTrain),
                    summary.splits.at(Split::kVal), summary.splits.at(Split::kTest),
                    summary.alphabet_size, summary.skipped.size()));
  }
  nlohmann::json result{{"task", "transcribe"},
                        {"vocab_size", summary.alphabet_size},
                        {"unseen_symbols", summary.unseen_symbols},
                        {"unlisted", summary.unlisted},
                        {"longest", summary.longest},
                        {"skipped", to_json(summary.skipped)},
                        {"output_h5", options.output_h5},
                        {"output_json", options.output_json}};
  for (const auto& [split, count] : summary.splits) result["splits"][to_string(split)] = count;
  print_json(result);
}

nlohmann::json to_json(const PrepareSummary& summary, const Options& options) {
  nlohmann::json result{{"images", summary.images},
                        {"captions", summary.captions},
                        {"vocab_size", summary.vocabulary_size},
                        {"unk_rate", summary.unknown_rate},
                        {"word_count_threshold", summary.word_count_threshold},
                        {"max_length", summary.max_length},
                        {"cut_rate", summary.cut_rate},
                        {"tokenizer", to_string(summary.tokenizer)},
                        {"conversions", summary.conversions},
                        {"skipped", to_json(summary.skipped)},
                        {"output_h5", options.output_h5},
                        {"output_json", options.output_json}};
  for (const auto& [split, count] : summary.splits) result["splits"][to_string(split)] = count;
  return result;
}

std::string to_line(const PrepareSummary& summary, const Options& options) {
  return fmt::format(
      "Wrote {} and {}: {} images ({} train, {} val, {} test), {} captions, {} words, {} skipped",
      options.output_h5, options.output_json, summary.images, summary.splits.at(Split::kTrain),
      summary.splits.at(Split::kVal), summary.splits.at(Split::kTest), summary.captions,
      summary.vocabulary_size, summary.skipped.size());
}

}  // namespace

void prepro(const Arguments& arguments) {
  Options options;
  Flags flags("prepro",
              "Turns captions and images, parallel text, or transcribed lines into the HDF5 and "
              "JSON files that "
              "train reads.");
  declare(flags, options);
  ParallelFlags parallel(flags);
  flags.example("limn prepro --task translate --source train.en --target train.de --num_val 1000");
  flags.example("limn prepro --task transcribe --captions pages --num_val 0.1");
  flags.most_used({"input_json", "images_root", "num_val", "num_test"});
  if (!flags.parse(arguments)) return;
  require_whole_or_fraction(options);
  if (options.task != "transcribe") refuse_flags(flags, {"symbols"}, "--task transcribe");
  if (options.task == "translate")
    return parallel.prepare(to_parallel_settings(options, flags), options.json);
  refuse_flags(flags, ParallelFlags::names(), "--task translate");
  if (options.task == "transcribe") return prepare_transcripts(options, flags);

  const PrepareSummary summary = prepare(to_settings(options, flags), *make_progress_display());
  if (options.json) {
    print_json(to_json(summary, options));
  } else {
    print_line(to_line(summary, options));
  }
}

}  // namespace limn::cli
