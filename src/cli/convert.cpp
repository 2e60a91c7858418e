#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "limn/core/error.h"
#include "limn/models/model_builder.h"
#include "limn/process/log.h"
#include "output.h"
#include "run_flags.h"

namespace limn::cli {

void convert(const Arguments& arguments) {
  std::vector<std::string> files;
  std::string model;
  std::string output;
  bool json = false;
  Flags flags("convert", "Rewrites a NeuralTalk2 checkpoint as a limn model in safetensors.");
  flags.add("FILE", &files, "The same as --model, then --output").positional();
  flags.add("model", &model, "The .t7 file").alias("input");
  flags.add("output", &output, "The new file (default: the same name, ending in .safetensors)");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.example("limn convert model_id1.t7");
  if (!flags.parse(arguments)) return;
  if (!model.empty()) files.insert(files.begin(), model);
  if (!output.empty() && !files.empty()) files.push_back(output);
  if (files.empty() || files.size() > 2) {
    throw UsageError("convert takes a model, and may take the name of the new file");
  }

  const Checkpoint checkpoint(find_checkpoint("model", files.front()), log_message);
  if (checkpoint.needs_base())
    throw Error(fmt::format("{} is in limn's own format already", checkpoint.path().string()));
  const std::shared_ptr<const ModelConfig> config = read_config(checkpoint);
  const Path target = files.size() == 2 ? Path(files.back())
                                        : Path(files.front()).replace_extension(".safetensors");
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
  if (json) {
    return print_json(
        {{"output", target.string()}, {"vocab_size", words}, {"iter", checkpoint.iteration()}});
  }
  print_line(fmt::format("Wrote {}: {} into {}, {} words, iteration {}", target.string(),
                         config->outline().encoder, config->outline().decoder, words,
                         checkpoint.iteration()));
}

}  // namespace limn::cli
