#include "config.h"

#include <fmt/format.h>

#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/weights/checkpoint.h"

namespace limn {
namespace {

using nlohmann::json;

/// docs/results.md says how this was chosen.
constexpr const char* kDefaultPrompt =
    "What is happening in this image? Answer in one short sentence.";

/// Scales the longer side to `longest`, as transformers does.
Image scale_to(const Image& image, int longest) {
  const double aspect = static_cast<double>(image.width) / image.height;
  const auto even = [](double side) {
    return std::max(1, static_cast<int>(side) + static_cast<int>(side) % 2);
  };
  return aspect >= 1 ? resize(image, longest, even(longest / aspect), Filter::kLanczos)
                     : resize(image, even(longest * aspect), longest, Filter::kLanczos);
}

Image stretch_to_tiles(const Image& image, int tile) {
  const double aspect = static_cast<double>(image.width) / image.height;
  const auto whole = [tile](double side) {
    return static_cast<int>(round_up(std::max(1, static_cast<int>(side)), tile));
  };
  const int longer = whole(std::max(image.width, image.height));
  return aspect >= 1 ? resize(image, longer, whole(longer / aspect), Filter::kLanczos)
                     : resize(image, whole(longer * aspect), longer, Filter::kLanczos);
}

/// A digest of all that shapes the model's answers, apart from its weights.
std::string definition_of(const PublishedSmolVlm& model, const ByteLevelBpe& tokenizer) {
  uint64_t digest = hash_text(fmt::format(
      "{} {} {} {} {} {} {} {} {}", model.tower.heads, model.tower.epsilon, model.decoder.heads,
      model.decoder.epsilon, model.decoder.rope_theta, model.longest_edge, model.pixels.crop_size,
      fmt::join(model.pixels.mean, " "), fmt::join(model.pixels.deviation, " ")));
  for (const std::string& token : tokenizer.tokens()) digest = hash_text(token, digest);
  return to_hex(digest);
}

}  // namespace

Fields SmolVlmConfig::fields() {
  return {Field{"lora_rank", &lora_rank,
                "For a pretrained model: the rank of the adapters on its decoder; 0 trains the "
                "decoder's weights themselves",
                0, kLargestSize}
              .fixed_in("architecture"),
          Field{"lora_alpha", &lora_alpha,
                "An adapter's output is multiplied by this over its rank (default: the rank)"}
              .fixed_in("architecture"),
          {"prompt", &prompt,
           "For a pretrained model: the instruction, for rows that have none and as the model's "
           "default (default: the model's own, or the commonest if every row has one)"}};
}

ModelOutline SmolVlmConfig::outline() const {
  return {
      .encoder = "siglip",
      .decoder = adapters.layers.empty() ? "llama" : fmt::format("llama (LoRA rank {})", lora_rank),
      .input = fmt::format("squares of {} pixels", image_size),
      .context = published.context,
      .decoder_pattern = adapters.layers.empty() ? "*" : "*.lora_?.weight",
      .takes_prompts = true,
      .takes_tiles = true,
      .beam_size = is_fine_tuned_ || has_trained_ ? 3 : 1,
      .cpu_batch_size = 8};
}

Squares SmolVlmConfig::cut_into_squares(const Image& image, bool with_tiles) const {
  Image scaled = scale_to(image, published.longest_edge);
  Squares squares;
  if (with_tiles && published.longest_edge > image_size) {
    scaled = stretch_to_tiles(scaled, image_size);
    squares.tile_columns = scaled.width / image_size;
    for (int top = 0; top < scaled.height; top += image_size) {
      for (int left = 0; left < scaled.width; left += image_size)
        squares.tiles.push_back(crop(scaled, left, top, image_size, image_size));
    }
  }
  squares.whole = resize(scaled, image_size, image_size, Filter::kLanczos);
  return squares;
}

std::string SmolVlmConfig::published_name(const std::string& parameter) const {
  const std::string name = ModelConfig::published_name(parameter);
  const bool is_tied =
      published.ties_embeddings && name == "lm_head.weight" && base->file_of(name) == nullptr;
  return is_tied ? fmt::format("{}embed_tokens.weight", kDecoderRoot) : name;
}

void SmolVlmConfig::resolve(const DataSummary& /*data*/, Progress& /*progress*/) {
  throw UsageError(
      "``model_type`` smolvlm is only ever fine-tuned; name a model with ``start_from``");
}

void SmolVlmConfig::require_fit(const DataSummary& data) const {
  if (data.for_each_caption) return;
  throw Error(
      fmt::format("{} has only labels, and a pretrained model reads captions as they were written; "
                  "prepare the data with limn prepro, or train with ``captions``",
                  data.name));
}

void SmolVlmConfig::adopt(const DataSummary& data) {
  use_tokenizer(data.vocabulary.tokenizer());
  std::map<std::string, int64_t> uses_of_prompt;
  data.for_each_caption(
      [&](const std::string& /*caption*/, const std::string& asked) { ++uses_of_prompt[asked]; });
  // Rows without a prompt are plain captions, which another row's question would not fit.
  if (prompt.empty() && !uses_of_prompt.empty() && !uses_of_prompt.contains(""))
    prompt = std::ranges::max_element(uses_of_prompt, {}, [](const auto& entry) {
               return entry.second;
             })->first;
  if (prompt.empty()) prompt = own_prompt;
  own_prompt = prompt;

  int64_t longest_caption = 0;
  const int64_t usual_prompt = std::ssize(chat->prompt(own_prompt));
  const int64_t bare_prompt = std::ssize(chat->prompt(""));
  data.for_each_caption([&](const std::string& caption, const std::string& asked) {
    const int64_t tokens = std::ssize(chat->encode(caption));
    const int64_t before = asked.empty() ? usual_prompt : std::ssize(chat->prompt(asked));
    if (before + tokens > published.context) {
      throw Error(fmt::format(
          "the caption \"{:.60}...\" takes {} tokens with its picture and its prompt, and the "
          "model reads at most {}; limn cuts no caption, so shorten it or leave it out",
          caption, before + tokens, published.context));
    }
    longest_caption = std::max(longest_caption, tokens);
    // A prompt of its own is not shared with the picture's other captions.
    const int64_t own_rows = uses_of_prompt.size() > 1 ? before - bare_prompt : 0;
    longest_target_ = std::max(longest_target_, static_cast<int>(tokens + own_rows));
  });
  constexpr int64_t kLeastLength = 64;
  max_length =
      static_cast<int>(std::min(published.context, std::max(kLeastLength, 2 * longest_caption)));

  if (is_fine_tuned_ || lora_rank == 0) return;
  const std::vector<std::string> layers =
      Llama::linear_layers(fmt::format("decoder.{}", kDecoderRoot), published.decoder);
  if (lora_alpha == 0) lora_alpha = static_cast<double>(lora_rank);
  adapt({layers.begin(), layers.end()});
}

void SmolVlmConfig::read(const json& metadata, const Checkpoint& checkpoint) {
  if (!base) throw Error("is damaged: it names no base model");
  published = read_smolvlm(*base);
  if (const json own = metadata.value("base", json::object());
      own.contains("definition") &&
      own["definition"] != definition_of(published, base->tokenizer())) {
    throw Error(
        fmt::format("was fine-tuned from a model with another config, image processor or tokenizer "
                    "than {} has, so that is a different base; give the original as ``base_model``",
                    base->name()));
  }
  image_size = static_cast<int>(published.pixels.crop_size);
  use_tokenizer(read_tokenizer_kind(metadata));
  own_prompt = metadata.value("prompt", kDefaultPrompt);
  max_length = metadata.value(
      "max_length", static_cast<int>(std::min<int64_t>(kOpenEndedLength, published.context)));
  if (max_length < 1 || max_length > published.context)
    throw Error("is damaged: its max_length is out of range");
  read_fields(metadata);

  constexpr std::string_view kFirstMatrix = "lora_A.weight";
  std::set<std::string> layers;
  for (const auto& entry : checkpoint.tensors().shapes()) {
    const std::string& name = entry.first;
    if (name.ends_with(kFirstMatrix) && !name.starts_with("optimizer."))
      layers.insert(name.substr(0, name.size() - kFirstMatrix.size()));
  }
  has_trained_ = checkpoint.iteration() > 0;
  is_fine_tuned_ = !checkpoint.tensors().shapes().empty();
  if (!layers.empty()) adapt(std::move(layers));
}

void SmolVlmConfig::write(json& metadata) const {
  write_fields(metadata);
  metadata["prompt"] = own_prompt;
  metadata["base"] = {{"name", base->name()},
                      {"revision", base->revision()},
                      {"hash", base->hash()},
                      {"definition", definition_of(published, base->tokenizer())}};
}

void SmolVlmConfig::use_tokenizer(TokenizerKind kind) {
  tokenizer = chat = std::make_shared<ChatTokenizer>(base, published.rows_per_square(), kind);
}

void SmolVlmConfig::adapt(std::set<std::string> layers) {
  adapters = {std::move(layers), lora_rank,
              static_cast<float>(lora_alpha / static_cast<double>(lora_rank))};
}

}  // namespace limn
