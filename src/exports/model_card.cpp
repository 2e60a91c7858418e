#include "model_card.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "limn/core/error.h"

namespace limn {
namespace {

/// The licence in the header of the base's own card. It is empty if that cannot be read.
std::string licence_of(const Snapshot& base, Progress& progress) try {
  constexpr std::string_view kKey = "license:";
  const std::optional<Path> card = base.find("README.md");
  std::istringstream lines(card ? read_file(*card) : "");
  for (std::string key, licence; std::getline(lines, key);) {
    if (key.starts_with(kKey) && std::istringstream(key.substr(kKey.size())) >> licence)
      return licence;
  }
  return "";
} catch (const Cancelled&) {
  throw;
} catch (const Error&) {
  progress.log(LogLevel::kWarning,
               "the base model's card cannot be fetched, so this card does not name its licence");
  return "";
}

/// Markdown shows an indented block as it is, whatever it holds.
std::string indented(const std::string& text) {
  std::string block = "    ";
  for (const char c : text) block += c == '\n' || c == '\r' ? "\n    " : std::string(1, c);
  return block + "\n";
}

std::string usage_of(const std::string& format, const nlohmann::json& info) {
  if (format == "gguf") {
    return indented(fmt::format(
        "llama-mtmd-cli -m model.gguf --mmproj mmproj.gguf --jinja --image photo.jpg -p {}\n"
        "llama-server -m model.gguf --mmproj mmproj.gguf",
        shell_quoted(info["prompt"])));
  }
  return indented(fmt::format(R"(from transformers import AutoModelForImageTextToText, AutoProcessor

folder = "."  # This one.
processor = AutoProcessor.from_pretrained(folder)
model = AutoModelForImageTextToText.from_pretrained(folder, dtype="float32")
prompt = {}
content = [{{"type": "image", "path": "photo.jpg"}}, {{"type": "text", "text": prompt}}]
inputs = processor.apply_chat_template(
    [{{"role": "user", "content": content}}],
    add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt",
)
tokens = model.generate(**inputs, max_new_tokens={})[0, inputs["input_ids"].shape[1]:]
print(processor.decode(tokens, skip_special_tokens=True).strip()))",
                              info["prompt"].dump(), info["max_length"].dump()));
}

std::string training_of(const nlohmann::json& info) {
  if (info["iter"] == 0) return "";
  const nlohmann::json& images = info["trained_on"]["images"];
  std::string text =
      fmt::format("- Training: {} steps{}\n", info["iter"].dump(),
                  images.is_null() ? "" : fmt::format(" on {} pictures", images.dump()));
  // The last checkpoint of a run knows the score of the best one, which may be another.
  if (info["best_score"].is_null() || info["best_iter"] != info["iter"])
    return text + "- Score: not recorded\n";
  return text + fmt::format("- Score: {:.3f} ({} that were held out, and that chose this model)\n",
                            info["best_score"].get<double>(),
                            info["best_measure"].get<std::string>());
}

}  // namespace

std::string model_card(const std::string& format, const nlohmann::json& info, const Snapshot& base,
                       Progress& progress) {
  const std::string revision = info["base"]["revision"];
  const std::string full_name = info["base"]["name"];
  const std::string name = revision.empty() ? Path(full_name).filename().string() : full_name;
  const std::string licence = licence_of(base, progress);

  std::string card =
      fmt::format("---\npipeline_tag: image-text-to-text\nlibrary_name: {}\n", format);
  if (!revision.empty()) card += fmt::format("base_model: {}\n", name);
  if (!licence.empty()) card += fmt::format("license: {}\n", licence);
  card += fmt::format("---\n\n# An image captioner, exported by limn\n\n- Base model: `{}`{}\n",
                      name, revision.empty() ? "" : fmt::format(", revision `{}`", revision));
  card += fmt::format("- Licence: the base model's, {}. Any terms of the training data apply too\n",
                      licence.empty() ? "which is not known here" : licence);
  card += training_of(info);
  card += fmt::format("- Pictures: squashed to one square of {} pixels, without tiles\n",
                      info["preprocessing"]["image_size"].dump());
  return fmt::format("{}\nIts prompt is:\n\n{}\nTo use it:\n\n{}", card, indented(info["prompt"]),
                     usage_of(format, info));
}

}  // namespace limn
