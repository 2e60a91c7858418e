#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/models/model_info.h"
#include "limn/models/open_model.h"
#include "limn/report/progress_display.h"
#include "output.h"

namespace limn::cli {
namespace {

std::string plain_text(const nlohmann::json& value) {
  if (value.is_null()) return "";
  if (!value.is_object()) return value.is_string() ? value.get<std::string>() : value.dump();
  std::vector<std::string> parts;
  for (const auto& item : value.items())
    parts.push_back(item.key() + " " + plain_text(item.value()));
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// A line without a value is left out.
void print_fact(std::string_view name, const std::string& value) {
  if (!value.empty()) print_line(fmt::format("{:<15}{}", name, escape_controls(value)));
}

void print_training(const nlohmann::json& info) {
  const nlohmann::json& data = info["trained_on"];
  const std::string file = plain_text(data[data["captions"].is_null() ? "input_json" : "captions"]);
  const std::string images = plain_text(data["images"]);
  print_fact("trained on", images.empty() ? file
                                          : fmt::format("{} images{}{}", images,
                                                        file.empty() ? "" : " of ", file));
  print_fact("started from", plain_text(data["start_from"]));
  if (info["iter"] == 0) return;
  print_fact("step", plain_text(info["iter"]) +
                         (info["resumable"] == true ? ", and it can be resumed" : ""));
  if (info["best_score"].is_null()) return print_fact("best score", "not recorded");
  print_fact("best score", fmt::format("{:.4f} ({} held out){}{}", info["best_score"].get<double>(),
                                       plain_text(info["best_measure"]),
                                       info["best_iter"].is_null() ? "" : ", at step ",
                                       plain_text(info["best_iter"])));
}

void print_settings(const nlohmann::json& settings) {
  constexpr size_t kWidth = 85;
  std::string name = "settings";
  std::string line;
  for (const auto& item : settings.items()) {
    const std::string value = plain_text(item.value());
    if (value.empty()) continue;
    const std::string flag = fmt::format("--{} {}", item.key(), shell_quoted(value));
    if (!line.empty() && line.size() + flag.size() >= kWidth)
      print_fact(std::exchange(name, ""), std::exchange(line, ""));
    line += (line.empty() ? "" : " ") + flag;
  }
  print_fact(name, line);
}

}  // namespace

void info(const Arguments& arguments) {
  std::vector<std::string> models;
  std::string base_model;
  bool json = false;
  Flags flags("info", "Says what a model is, what it was trained on, and how well it did.");
  flags.add("MODEL", &models, "Anything that caption's --model takes").positional();
  flags.add("model", &models, "The same").repeated();
  flags.add("base_model", &base_model, "Where a PEFT adapter's base is, if that has moved");
  flags.add("json", &json, "Print the result as one JSON object");
  flags.example("limn info model_id.safetensors");
  if (!flags.parse(arguments)) return;
  if (models.size() != 1) throw UsageError("info takes one model");

  const nlohmann::json facts = model_info(
      *open_model({.setting = "model", .name = models[0], .base = base_model, .wants_base = false},
                  *make_progress_display()));
  if (json) return print_json(facts);
  print_fact("model", plain_text(facts["model"]));
  print_fact("type", fmt::format("{}, with {} parameters in its own files",
                                 plain_text(facts["model_type"]), plain_text(facts["parameters"])));
  print_fact("architecture", plain_text(facts["architecture"]));
  if (const nlohmann::json& base = facts["base"]; !base.is_null()) {
    const std::string revision = base.value("revision", "");
    print_fact("base", base.value("name", "") + (revision.empty() ? "" : "@" + revision));
  }
  print_fact("prompt", plain_text(facts["prompt"]));
  print_fact("pictures", plain_text(facts["preprocessing"]));
  const bool translates = facts["task"] == "translate";
  const bool transcribes = facts["task"] == "transcribe";
  print_fact(
      translates    ? "sentences"
      : transcribes ? "transcripts"
                    : "captions",
      facts["vocab_size"].is_null()
          ? fmt::format("up to {} tokens", plain_text(facts["max_length"]))
          : fmt::format("up to {} {}, from a vocabulary of {}", plain_text(facts["max_length"]),
                        translates    ? "subwords"
                        : transcribes ? "symbols"
                                      : "words",
                        plain_text(facts["vocab_size"])));
  print_training(facts);
  print_settings(facts["settings"]);
}

}  // namespace limn::cli
