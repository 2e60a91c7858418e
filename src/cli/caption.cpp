#include <fmt/format.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include <fmt/ranges.h>
#include "commands.h"
#include "inference.h"
#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/image/image.h"
#include "limn/models/open_model.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"
#include "limn/report/progress_display.h"
#include "output.h"
#include "sidecars.h"

namespace limn::cli {
namespace {

void read_paths(const std::function<void(const std::string&)>& take) {
  for (std::string line; pending_interrupt() == 0 && std::getline(std::cin, line);) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty()) take(line);
  }
  throw_if_interrupted();
}

/// Standard input is read to its end first, since every picture is checked before any is captioned.
Sidecars plan_sidecars(std::vector<std::string> names, bool overwrite, const Arguments& arguments,
                       const std::vector<std::string>& models) {
  if (std::erase(names, "-") > 0)
    read_paths([&](const std::string& path) { names.push_back(path); });
  // The same words are another job once a model has been trained anew.
  std::string job = fmt::format("{}", fmt::join(arguments, "\n"));
  for (std::error_code on_the_hub; const Path model : models)
    job += fmt::format("\n{}", last_write_time(model, on_the_hub).time_since_epoch().count());
  return {std::move(names), overwrite, job};
}

/// Returns why the sidecar could not be written, or nothing. Only a full disk ends the run.
std::string try_to_write(const Sidecars& sidecars, const Path& picture,
                         const std::string& caption) try {
  sidecars.write(picture, caption);
  return "";
} catch (const Error& error) {
  if (std::error_code unknown; space(picture, unknown).available == 0) throw;
  return error.what();
}

/// Captions what the user names, prints each result at once, and counts the failures.
class CaptionPrinter {
 public:
  CaptionPrinter(Pipeline& pipeline, const DecodeOptions& options, bool json, bool lists)
      : pipeline_(pipeline), options_(options), json_(json), lists_(lists) {}

  void caption(const std::vector<std::string>& names) {
    std::vector<Path> files;
    for (const std::string& name : names) {
      std::error_code ignored;
      const std::vector<Path> found = std::filesystem::is_directory(name, ignored)
                                          ? list_images(name, ProcessProgress())
                                          : std::vector<Path>{name};
      if (found.empty()) print(name, {.error = "the folder has no images"});
      files.insert(files.end(), found.begin(), found.end());
    }
    ProgressScope task(*progress_, {"captioning", "images", std::ssize(files)});
    run(files, [&](size_t index, const Pipeline::Result& /*result*/) {
      task.update(static_cast<int64_t>(index) + 1);
    });
  }

  void write_sidecars(const Sidecars& sidecars) {
    for (const std::string& folder : sidecars.empty_folders())
      print(folder, {.error = "the folder has no images"});
    int64_t done = sidecars.kept();
    ProgressScope task(*progress_, {"captioning", "images", done + sidecars.wanted(), done});
    constexpr size_t kBatchesInAGroup = 32;
    sidecars.for_each_group(kBatchesInAGroup * options_.batch_size,
                            [&](const std::vector<Path>& files) {
                              run(files, [&](size_t index, Pipeline::Result& result) {
                                if (result.error.empty())
                                  result.error = try_to_write(sidecars, files[index], result.text);
                                task.update(++done);
                              });
                            });
    log_info(fmt::format(
        "wrote {} sidecars{}", total_ - failed_,
        sidecars.kept() == 0
            ? ""
            : fmt::format(", and kept the {} that {}", sidecars.kept(),
                          sidecars.resumes() ? "this command wrote before it was stopped"
                                             : "were there; --overwrite replaces those")));
  }

  void caption_standard_input() {
    read_paths([&](const std::string& path) { caption({path}); });
  }

  void throw_if_any_failed() const {
    if (failed_ > 0) throw Error(fmt::format("{} of {} could not be captioned", failed_, total_));
  }

 private:
  /// Calls `first` with each result, and then prints it.
  void run(const std::vector<Path>& files,
           const std::function<void(size_t, Pipeline::Result&)>& first) {
    options_.first_source = total_ - failed_;
    caption_files(pipeline_, files, options_, [&](size_t index, Pipeline::Result result) {
      first(index, result);
      print(files[index], result);
    });
  }

  void print(const std::string& file, const Pipeline::Result& result) {
    ++total_;
    if (!result.error.empty()) {
      ++failed_;
      if (json_) return print_json({{"file", file}, {"error", result.error}});
      return log_warning(escape_controls(file + ": " + result.error));
    }
    const std::string& caption = result.text;
    const std::vector<Hypothesis>& hypotheses = result.hypotheses;
    if (json_) {
      nlohmann::json line{
          {"file", file}, {"caption", caption}, {"logprob", hypotheses[0].log_prob}};
      if (result.is_cut) line["cut"] = true;
      if (lists_) line["n_best"] = list_as_json(hypotheses, pipeline_.tokenizer());
      return print_json(line);
    }
    const std::string name = escape_controls(file);
    if (!lists_) return print_line(fmt::format("{}\t{}", name, escape_controls(caption)));
    for (const Hypothesis& each : hypotheses)
      print_line(fmt::format("{}\t{}", name, as_text(each, pipeline_.tokenizer())));
  }

  Pipeline& pipeline_;
  DecodeOptions options_;
  bool json_;
  bool lists_;
  std::unique_ptr<Progress> progress_ = make_progress_display();
  int64_t total_ = 0;
  int64_t failed_ = 0;
};

}  // namespace

void caption(const Arguments& arguments) {
  std::vector<std::string> paths;
  int64_t batch_size = 16;
  bool json = false;
  bool sidecar = false;
  bool overwrite = false;

  Flags flags("caption", "Captions images. Prints each file's name, a tab and its caption.");
  flags.add("PATH", &paths, "Image files and folders; - reads paths from standard input")
      .positional()
      .required();
  flags
      .add("batch_size", &batch_size,
           "Images captioned together (default 16, or 8 for a pretrained model on a CPU)")
      .between(1, 65536);
  flags.add("json", &json, "Print one JSON object for each image");
  flags.add("sidecar", &sidecar,
            "Write each caption to a.txt beside a.jpg, and skip the pictures that have one");
  flags.add("overwrite", &overwrite, "With --sidecar, replace the .txt files that are there");
  InferenceFlags inference(flags, kDefaultModel);
  flags.most_used({"model", "prompt", "sidecar", "overwrite", "json"});
  flags.example("limn caption photo.jpg");
  flags.example("limn caption --model model_id.safetensors --sidecar photos/");
  flags.example(
      "limn caption --model a.safetensors --model b.safetensors --n_best 3 --json dog.jpg");
  if (!flags.parse(arguments)) return;

  if (overwrite && !sidecar) throw UsageError("--overwrite is for --sidecar, which is missing");
  if (sidecar && inference.wants_lists())
    throw UsageError("a sidecar holds one caption; leave --n_best out");

  const std::optional<Sidecars> sidecars =
      sidecar ? std::optional(plan_sidecars(paths, overwrite, arguments, inference.models()))
              : std::nullopt;
  Pipeline pipeline = inference.load();
  pipeline.require_task(TaskKind::kCaption);
  DecodeOptions options = inference.options(pipeline);
  if (flags.given("batch_size")) options.batch_size = batch_size;
  CaptionPrinter printer(pipeline, options, json, inference.wants_lists());
  if (sidecars) {
    printer.write_sidecars(*sidecars);
    return printer.throw_if_any_failed();
  }
  std::vector<std::string> waiting;
  for (const std::string& path : paths) {
    if (path == "-") {
      printer.caption(std::exchange(waiting, {}));
      printer.caption_standard_input();
    } else {
      waiting.push_back(path);
    }
  }
  printer.caption(waiting);
  printer.throw_if_any_failed();
}

}  // namespace limn::cli
