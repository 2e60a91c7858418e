#include "published.h"

#include <fmt/format.h>

#include "limn/core/limits.h"
#include "vision/publisher_config.h"

namespace limn {
namespace {

/// Older versions of transformers wrote all their defaults into each section. None of these keys
/// changes the logits.
void require_known(const ConfigFile& config, std::vector<std::string> known) {
  known.insert(known.end(), {"_*",
                             "*_token_id",
                             "*dtype",
                             "*_version",
                             "architectures",
                             "model_type",
                             "transformers.js_config",
                             "use_cache",
                             "use_bfloat16",
                             "initializer_range",
                             "attention_dropout",
                             "id2label",
                             "label2id",
                             "return_dict",
                             "tie_word_embeddings",
                             "max_length",
                             "*_penalty",
                             "num_beam*",
                             "num_return_sequences",
                             "temperature",
                             "top_[kp]",
                             "typical_p"});
  config.require_known(known);
}

float read_epsilon(const ConfigFile& config, const std::string& key) {
  const auto epsilon = static_cast<float>(config.number(key, 1e-6));
  if (epsilon <= 0) config.refuse(key, "and must be positive");
  return epsilon;
}

void require_divisor(const ConfigFile& config, const std::string& key, int64_t part,
                     int64_t whole) {
  if (whole % part != 0) config.refuse(key, fmt::format("which does not divide {}", whole));
}

// The sizes that a file leaves out are transformers' defaults.

SiglipSizes read_tower(const ConfigFile& config) {
  config.require_agreement({{"hidden_act", {R"("gelu_pytorch_tanh")"}}, {"num_channels", {"3"}}});
  require_known(config, {"hidden_act", "num_channels", "patch_size", "image_size", "hidden_size",
                         "intermediate_size", "num_hidden_layers", "num_attention_heads",
                         "layer_norm_eps", "size", "max_image_size", "use_base_siglip"});
  const int64_t patch = config.size("patch_size", 32);
  const SiglipSizes sizes{.patch = patch,
                          .side = config.size("image_size", 224) / patch,
                          .width = config.size("hidden_size", 1152),
                          .hidden = config.size("intermediate_size", 3072),
                          .layers = config.size("num_hidden_layers", 12),
                          .heads = config.size("num_attention_heads", 16),
                          .epsilon = read_epsilon(config, "layer_norm_eps")};
  require_divisor(config, "num_attention_heads", sizes.heads, sizes.width);
  return sizes;
}

double read_rope_theta(const ConfigFile& config) {
  double theta = config.number("rope_theta", 10000);
  if (config.has("rope_parameters")) {
    const ConfigFile rope = config.section("rope_parameters");
    rope.require_agreement({{"rope_type", {R"("default")"}}});
    rope.require_known({"rope_type", "rope_theta"});
    theta = rope.number("rope_theta", theta);
  }
  if (theta <= 0) config.refuse("rope_theta", "and must be positive");
  return theta;
}

LlamaSizes read_decoder(const ConfigFile& config) {
  config.require_agreement({{"model_type", {R"("llama")"}}, {"hidden_act", {R"("silu")"}}});
  require_known(config, {"hidden_act", "vocab_size", "hidden_size", "intermediate_size",
                         "num_hidden_layers", "num_attention_heads", "num_key_value_heads",
                         "head_dim", "rms_norm_eps", "rope_theta", "rope_parameters",
                         "max_position_embeddings", "pretraining_tp", "is_llama_config",
                         "neftune_noise_alpha", "perceiver_config", "pixel_shuffle_factor"});
  const int64_t heads = config.size("num_attention_heads", 32);
  const LlamaSizes sizes{.vocabulary = config.size("vocab_size", 32000),
                         .width = config.size("hidden_size", 4096),
                         .hidden = config.size("intermediate_size", 11008),
                         .layers = config.size("num_hidden_layers", 32),
                         .heads = heads,
                         .kv_heads = config.size("num_key_value_heads", heads),
                         .epsilon = read_epsilon(config, "rms_norm_eps"),
                         .rope_theta = read_rope_theta(config)};
  require_divisor(config, "num_attention_heads", 2 * heads, sizes.width);
  require_divisor(config, "num_key_value_heads", sizes.kv_heads, heads);
  config.require_agreement({{"head_dim", {std::to_string(sizes.width / heads)}}});
  return sizes;
}

void read_image_processor(const ConfigFile& file, PublishedSmolVlm& model) {
  constexpr const char* kLanczos = "1";
  const std::string type = file.text("image_processor_type");
  if (!type.starts_with("Idefics3ImageProcessor") && !type.starts_with("SmolVLMImageProcessor"))
    file.refuse("image_processor_type", "and limn has only SmolVLM's");
  file.require_agreement({{"do_resize", {"true"}},
                          {"resample", {kLanczos}},
                          {"data_format", {R"("channels_first")"}}});
  file.require_known({"image_processor_type", "processor_class", "do_resize", "resample",
                      "data_format", "size", "max_image_size", "do_convert_rgb",
                      "do_image_splitting", "do_pad", "do_rescale", "rescale_factor",
                      "do_normalize", "image_mean", "image_std", "video_sampling",
                      "default_to_square", "return_row_col_info"});
  read_pixel_scale(file, model.pixels);
  const int64_t longest_edge = file.section("size").size("longest_edge", 0);
  if (longest_edge > kMaxImageSize)
    file.refuse("size", fmt::format("and limn's limit is {}", kMaxImageSize));
  model.longest_edge = static_cast<int>(longest_edge);
  model.pixels.crop_size = file.section("max_image_size").size("longest_edge", 0);
  if (model.pixels.crop_size / model.tower.patch != model.tower.side || model.tower.side == 0 ||
      model.pixels.crop_size > kMaxImageSize)
    file.refuse("max_image_size", "and limn runs a tower only at its own image_size");
}

}  // namespace

PublishedSmolVlm read_smolvlm(const BaseModel& base) {
  const ConfigFile& config = base.config();
  require_known(config, {"vision_config", "text_config", "scale_factor", "vocab_size"});
  const ConfigFile text = config.section("text_config");
  PublishedSmolVlm model{.tower = read_tower(config.section("vision_config")),
                         .scale_factor = config.size("scale_factor", 2),
                         .decoder = read_decoder(text),
                         .context = text.size("max_position_embeddings", 2048),
                         .ties_embeddings = config.number("tie_word_embeddings", 0) != 0};
  require_divisor(config, "scale_factor", model.scale_factor, model.tower.side);
  if (model.decoder.vocabulary < std::ssize(base.tokenizer().tokens()))
    text.refuse("vocab_size",
                fmt::format("but its tokenizer has {} tokens", base.tokenizer().tokens().size()));
  read_image_processor(base.image_processor(), model);
  return model;
}

}  // namespace limn
