#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include <fmt/ranges.h>
#include "commands.h"
#include "flags.h"
#include "limn/core/error.h"
#include "limn/exports/export_model.h"
#include "limn/models/model_builder.h"
#include "limn/models/open_model.h"
#include "limn/process/log.h"
#include "limn/report/progress_display.h"
#include "limn/runtime/pipeline.h"
#include "output.h"
#include "run_flags.h"

namespace limn::cli {

namespace {

struct Conversion {
  std::string model;
  std::string output;
  std::string to;
  std::string base_model;
  bool json = false;
};

void export_to_folder(const Conversion& asked) {
  if (asked.output.empty()) throw UsageError("--to needs --output, the folder to write");
  const std::shared_ptr<Progress> progress = make_progress_display();
  const Pipeline pipeline =
      Pipeline::load({asked.model}, {.gpuid = DeviceSettings::kCpu}, progress, asked.base_model);
  const std::vector<std::string> files =
      export_model(pipeline.checkpoints()[0], asked.to, asked.output, *progress);
  if (asked.json) return print_json({{"output", asked.output}, {"to", asked.to}, {"files", files}});
  print_line(fmt::format("Wrote {}: {}", asked.output, fmt::join(files, ", ")));
}

void rewrite_checkpoint(const Conversion& asked) {
  if (is_pretrained(asked.model))
    throw UsageError(
        fmt::format("{} needs no converting for limn; to export it, add --to and one of {}",
                    asked.model, fmt::join(export_formats(), ", ")));
  const Checkpoint checkpoint(find_checkpoint("model", asked.model), log_message);

  const std::shared_ptr<const ModelConfig> config = read_config(checkpoint);
  const Path target = !asked.output.empty() ? Path(asked.output)
                                            : Path(asked.model).replace_extension(".safetensors");
  if (std::error_code ignored; exists(target, ignored)) {
    throw Error(fmt::format("{} exists; remove it, or choose another --output", target.string()));
  }
  make_folder(target.parent_path());
  // NeuralTalk2's options that limn lacks are dropped, and limn's own get their defaults.
  RunFields settings;
  assign_accepted(settings.fields(), checkpoint.settings());
  nlohmann::json metadata{{"settings", fields_to_json(values_of(settings.fields()))}};
  config->write(metadata);
  checkpoint.save_as(target, metadata);

  const size_t words = config->tokenizer->tokens().size();
  if (asked.json) {
    return print_json(
        {{"output", target.string()}, {"vocab_size", words}, {"iter", checkpoint.iteration()}});
  }
  print_line(fmt::format("Wrote {}: {} into {}, a vocabulary of {}, iteration {}", target.string(),
                         config->outline().encoder, config->outline().decoder, words,
                         checkpoint.iteration()));
}

}  // namespace

void convert(const Arguments& arguments) {
  std::vector<std::string> files;
  Conversion asked;
  Flags flags("convert",
              "Exports a model for other programs, or rewrites a NeuralTalk2 checkpoint as a limn "
              "model in safetensors.");
  flags.add("FILE", &files, "The same as --model, then --output").positional();
  flags.add("model", &asked.model, "The model to export, or the .t7 file").alias("input");
  flags.add("to", &asked.to, "Export a merged folder, a LoRA adapter, or llama.cpp's two files")
      .one_of(export_formats());
  flags.add(
      "output", &asked.output,
      "The new folder, or the new file (default for a .t7: the same name, ending in .safetensors)");
  flags.add("base_model", &asked.base_model,
            "Where the model that it was fine-tuned from is, if that has moved");
  flags.add("json", &asked.json, "Print the result as one JSON object");
  flags.most_used({"to", "output"});
  flags.example("limn convert model_id.safetensors --to gguf --output served");
  flags.example("limn convert model_id1.t7");
  if (!flags.parse(arguments)) return;
  if (!asked.model.empty()) files.insert(files.begin(), asked.model);
  if (!asked.output.empty() && !files.empty()) files.push_back(asked.output);
  if (files.empty() || files.size() > 2)
    throw UsageError("convert takes a model, and may take the name of the new file or folder");
  asked.model = files.front();
  if (files.size() == 2) asked.output = files.back();
  (asked.to.empty() ? rewrite_checkpoint : export_to_folder)(asked);
}

}  // namespace limn::cli
