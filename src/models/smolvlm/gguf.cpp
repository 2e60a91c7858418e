// SmolVLM as llama.cpp names it: a Llama in one file, and the tower with its connector in another.
#include <fmt/format.h>

#include <algorithm>

#include "config.h"
#include "limn/weights/merged_weights.h"

namespace limn {
namespace {

using Names = std::initializer_list<std::pair<const char*, const char*>>;

/// llama.cpp's values of general.file_type: all in fp32, or the matrices in fp16.
constexpr uint32_t kAllFloat = 0;
constexpr uint32_t kMostlyHalf = 1;

uint32_t count(int64_t value) { return static_cast<uint32_t>(value); }

/// Adds the weight of a layer, and its bias if it has one.
void add_layer(GgufFile& file, const MergedWeights& weights, const std::string& from,
               const std::string& to) {
  for (const char* part : {".weight", ".bias"}) {
    const auto found = weights.shapes().find(from + part);
    if (found == weights.shapes().end()) continue;
    file.tensors.push_back({.name = to + part,
                            .shape = found->second,
                            .read = std::bind_front(&MergedWeights::read, &weights, found->first)});
  }
}

/// transformers turns channels i and i + size / 2 of a head together, and llama.cpp 2i and 2i + 1.
void interleave_halves(GgufFile::Entry& matrix, int64_t head_size) {
  matrix.read = [read = matrix.read, shape = matrix.shape, head_size] {
    const std::vector<float> rows = read();
    std::vector<float> moved(rows.size());
    const int64_t width = shape[1];
    for (int64_t row = 0; row < shape[0]; ++row) {
      const int64_t channel = row % head_size;
      const int64_t from = row - channel + channel / 2 + (channel % 2) * (head_size / 2);
      std::copy_n(&rows[from * width], width, &moved[row * width]);
    }
    return moved;
  };
}

/// llama.cpp puts a marker for each picture into a message's text, and always puts two line breaks
/// before a picture's tokens. Like the publisher's template, this one has no space before a
/// picture. A message that is only a picture gets the model's prompt.
std::string chat_template(const std::string& prompt) {
  std::string quoted;
  for (const char c : prompt)
    quoted += c == '\n' ? "\\n" : c == '\\' || c == '\'' ? std::string{'\\', c} : std::string{c};
  return fmt::format(
      "<|im_start|>{{% for message in messages %}}{{% set text = message['content'] %}}"
      "{{% set has_picture = text.startswith('<__media') %}}"
      "{{{{ message['role'] | capitalize }}}}:{{{{ '' if has_picture else ' ' }}}}{{{{ text }}}}"
      "{{% if has_picture and (text | trim).endswith('__>') %}}{{{{ '{}' }}}}{{% endif %}}"
      "<end_of_utterance>\n{{% endfor %}}{{% if add_generation_prompt %}}Assistant:{{% endif %}}",
      quoted);
}

void add_tokenizer(GgufFile& file, const SmolVlmConfig& config) {
  enum TokenType : uint8_t { kNormal = 1, kControl = 3, kUnused = 5 };
  ByteLevelBpe::Tables tables = read_tokenizer_tables(config.base->tokenizer_file());
  tables.tokens.resize(config.published.decoder.vocabulary);
  std::vector<int32_t> types;
  for (std::string& token : tables.tokens) {
    types.push_back(token.empty()                           ? kUnused
                    : tables.special_tokens.contains(token) ? kControl
                                                            : kNormal);
    if (token.empty()) token = fmt::format("[PAD{}]", types.size() - 1);
  }
  std::vector<std::string> merges;
  merges.reserve(tables.merges.size());
  for (const auto& [left, right] : tables.merges)
    merges.push_back(fmt::format("{} {}", left, right));
  file.keys.insert(
      file.keys.end(),
      {{"tokenizer.ggml.model", std::string("gpt2")},
       {"tokenizer.ggml.pre", std::string(tables.isolates_digits ? "smollm" : "gpt-2")},
       {"tokenizer.ggml.tokens", tables.tokens},
       {"tokenizer.ggml.token_type", types},
       {"tokenizer.ggml.merges", merges},
       {"tokenizer.ggml.bos_token_id", count(tables.special_tokens.at("<|im_start|>"))},
       {"tokenizer.ggml.eos_token_id", count(config.chat->special_tokens().eos)},
       {"tokenizer.ggml.add_bos_token", false},
       {"tokenizer.chat_template", chat_template(config.own_prompt)}});
}

GgufFile decoder_file(const SmolVlmConfig& config, const MergedWeights& weights) {
  const LlamaSizes& sizes = config.published.decoder;
  const int64_t head_size = sizes.width / sizes.heads;
  GgufFile file{{{"general.architecture", std::string("llama")},
                 {"general.file_type", kMostlyHalf},
                 // llama.cpp samples at a temperature of 0.8 unless the file or the caller says
                 // otherwise.
                 {"general.sampling.temp", 0.0F},
                 {"limn.prompt", config.own_prompt},
                 {"llama.vocab_size", count(sizes.vocabulary)},
                 {"llama.context_length", count(config.published.context)},
                 {"llama.embedding_length", count(sizes.width)},
                 {"llama.feed_forward_length", count(sizes.hidden)},
                 {"llama.block_count", count(sizes.layers)},
                 {"llama.attention.head_count", count(sizes.heads)},
                 {"llama.attention.head_count_kv", count(sizes.kv_heads)},
                 {"llama.attention.layer_norm_rms_epsilon", sizes.epsilon},
                 {"llama.rope.dimension_count", count(head_size)},
                 {"llama.rope.freq_base", static_cast<float>(sizes.rope_theta)}}};
  add_tokenizer(file, config);

  const std::string root = SmolVlmConfig::kDecoderRoot;
  add_layer(file, weights, root + "embed_tokens", "token_embd");
  for (int64_t i = 0; i < sizes.layers; ++i) {
    for (const auto& [from, to] : Names{{"input_layernorm", "attn_norm"},
                                        {"self_attn.q_proj", "attn_q"},
                                        {"self_attn.k_proj", "attn_k"},
                                        {"self_attn.v_proj", "attn_v"},
                                        {"self_attn.o_proj", "attn_output"},
                                        {"post_attention_layernorm", "ffn_norm"},
                                        {"mlp.gate_proj", "ffn_gate"},
                                        {"mlp.up_proj", "ffn_up"},
                                        {"mlp.down_proj", "ffn_down"}}) {
      add_layer(file, weights, fmt::format("{}layers.{}.{}", root, i, from),
                fmt::format("blk.{}.{}", i, to));
      if (const std::string_view name = to; name == "attn_q" || name == "attn_k")
        interleave_halves(file.tensors.back(), head_size);
    }
  }
  add_layer(file, weights, root + "norm", "output_norm");
  add_layer(file, weights, "lm_head", "output");
  for (GgufFile::Entry& tensor : file.tensors)
    tensor.is_half = std::distance(tensor.shape.begin(), tensor.shape.end()) == 2;
  return file;
}

/// The tower stays in fp32, which conda-forge's llama.cpp runs four times as fast as fp16.
GgufFile tower_file(const PublishedSmolVlm& model, const MergedWeights& weights) {
  const SiglipSizes& sizes = model.tower;
  const auto from_bytes = [](const std::array<double, 3>& channels) {
    std::vector<float> shares(channels.size());
    std::ranges::transform(channels, shares.begin(), [](double value) { return value / 255; });
    return shares;
  };
  // Without clip.vision.preproc_image_size, llama.cpp cuts no tiles, and so sees what training saw.
  GgufFile file{{{"general.architecture", std::string("clip")},
                 {"general.type", std::string("mmproj")},
                 {"general.file_type", kAllFloat},
                 {"clip.projector_type", std::string("idefics3")},
                 {"clip.has_vision_encoder", true},
                 {"clip.use_gelu", true},
                 {"clip.vision.image_size", count(model.pixels.crop_size)},
                 {"clip.vision.patch_size", count(sizes.patch)},
                 {"clip.vision.embedding_length", count(sizes.width)},
                 {"clip.vision.feed_forward_length", count(sizes.hidden)},
                 {"clip.vision.projection_dim", count(model.decoder.width)},
                 {"clip.vision.block_count", count(sizes.layers)},
                 {"clip.vision.attention.head_count", count(sizes.heads)},
                 {"clip.vision.attention.layer_norm_epsilon", sizes.epsilon},
                 {"clip.vision.projector.scale_factor", count(model.scale_factor)},
                 {"clip.vision.image_mean", from_bytes(model.pixels.mean)},
                 {"clip.vision.image_std", from_bytes(model.pixels.deviation)}}};

  const std::string root = "model.vision_model.";
  add_layer(file, weights, root + "embeddings.patch_embedding", "v.patch_embd");
  add_layer(file, weights, root + "embeddings.position_embedding", "v.position_embd");
  for (int64_t i = 0; i < sizes.layers; ++i) {
    for (const auto& [from, to] : Names{{"layer_norm1", "ln1"},
                                        {"self_attn.q_proj", "attn_q"},
                                        {"self_attn.k_proj", "attn_k"},
                                        {"self_attn.v_proj", "attn_v"},
                                        {"self_attn.out_proj", "attn_out"},
                                        {"layer_norm2", "ln2"},
                                        {"mlp.fc1", "ffn_up"},
                                        {"mlp.fc2", "ffn_down"}})
      add_layer(file, weights, fmt::format("{}encoder.layers.{}.{}", root, i, from),
                fmt::format("v.blk.{}.{}", i, to));
  }
  add_layer(file, weights, root + "post_layernorm", "v.post_ln");
  add_layer(file, weights, "model.connector.modality_projection.proj", "mm.model.fc");
  return file;
}

}  // namespace

std::map<std::string, GgufFile> SmolVlmConfig::as_gguf(const MergedWeights& weights) const {
  return {{"model.gguf", decoder_file(*this, weights)},
          {"mmproj.gguf", tower_file(published, weights)}};
}

}  // namespace limn
