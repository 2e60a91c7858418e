#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

namespace limn {

/// As `gpuid`: the first GPU if it can be used, else the CPU.
constexpr int64_t kAnyDevice = -2;

/// The flags of every command that runs a model.
struct DeviceSettings {
  int64_t gpuid = kAnyDevice;
  std::string backend = "cudnn";
  std::string precision = "auto";
  int64_t threads = 0;
  bool cuda_graphs = true;
  bool autotune = false;
  bool debug_sync = false;
};

/// Flags of train, eval and caption. A model's own are the defaults for the last two.
struct DecodingSettings {
  double length_penalty = 0;
  bool no_repeat_trigrams = false;
  bool no_unk = true;
};

/// `train`'s flags. `setting_fields` says what each one means.
struct TrainSettings : DeviceSettings, DecodingSettings {
  std::string input_h5 = "coco/data.h5";
  std::string input_json = "coco/data.json";
  std::string feature_cache;
  std::string augment = "crop";

  std::string cnn_model;
  std::string cnn_proto = "model/VGG_ILSVRC_16_layers_deploy.prototxt";
  std::string start_from;
  double cnn_width = 1;
  int64_t crop_size = 224;
  std::string decoder = "lstm";
  int64_t rnn_size = 512;
  int64_t input_encoding_size = 512;
  int64_t num_layers = 0;
  int64_t grid_size = 7;
  int64_t num_heads = 8;
  int64_t feedforward_size = 0;
  int64_t max_positions = 0;
  double forget_bias = 0;
  bool frequency_bias = true;
  double drop_prob_lm = 0.5;
  double embedding_dropout = 0;
  double cnn_dropout = 0.5;
  double transformer_dropout = 0.1;

  int64_t max_iters = -1;
  int64_t max_epochs = -1;
  int64_t batch_size = 16;
  int64_t min_epoch_steps = 0;
  int64_t micro_batch = 0;
  int64_t seq_per_img = 5;
  double label_smoothing = 0;
  double grad_clip = 0.1;
  double grad_clip_norm = 0;
  int64_t finetune_cnn_after = -1;
  bool freeze_projection = false;
  int64_t seed = 123;

  std::string optim = "adam";
  double learning_rate = 4e-4;
  double projection_rate_scale = 1;
  int64_t learning_rate_decay_start = -1;
  int64_t learning_rate_decay_every = 50000;
  int64_t warmup_iters = 0;
  double max_warmup_share = 1;
  bool cosine_decay = false;
  double optim_alpha = 0.8;
  double optim_beta = 0.999;
  double optim_epsilon = 1e-8;
  double weight_decay = 0;
  double l1_decay = 0;

  std::string cnn_optim = "adam";
  double cnn_learning_rate = 1e-5;
  double cnn_optim_alpha = 0.8;
  double cnn_optim_beta = 0.999;
  double cnn_weight_decay = 0;
  double cnn_l1_decay = 0;

  int64_t self_critical_after = -1;
  int64_t self_critical_samples = 5;
  double self_critical_learning_rate = 5e-5;

  int64_t val_images_use = 3200;
  int64_t save_checkpoint_every = 2500;
  int64_t patience = 0;
  bool language_eval = false;
  std::string references;
  std::string image_column;
  std::string caption_column;
  std::string prompt_column;
  std::string encoding;
  std::string meteor_jar;
  int64_t losses_log_every = 25;
  std::string checkpoint_path;
  std::string id;

  int64_t ranks = 1;  ///< No flag: the launcher decides, and it is not saved.

  bool fine_tunes_at(int64_t iteration) const {
    return finetune_cnn_after >= 0 && iteration >= finetune_cnn_after;
  }
  /// Whether the run will get that far, as far as `max_iters` tells.
  bool fine_tunes_at_all() const {
    return finetune_cnn_after >= 0 && (max_iters < 0 || finetune_cnn_after <= max_iters);
  }
  /// The most images that one rank has of a batch.
  int64_t largest_share() const { return (batch_size + ranks - 1) / ranks; }
  /// The most images that are on the device together.
  int64_t images_at_once() const {
    return micro_batch > 0 && micro_batch < largest_share() ? micro_batch : largest_share();
  }
};

/// Throws a UsageError for settings that do not go together.
void require_consistent(const TrainSettings& settings);

struct SettingField {
  std::string name;
  std::variant<bool TrainSettings::*, int64_t TrainSettings::*, double TrainSettings::*,
               std::string TrainSettings::*>
      member;
  std::string help;
  double lowest = 0;
  double highest = 2147483647;
  std::vector<std::string> choices;
};

struct SettingGroup {
  std::string title;
  std::vector<SettingField> fields;
};

/// The one list behind the flags, the help text, checkpoints and the report.
const std::vector<SettingGroup>& setting_fields();
/// Two of its groups, which other commands have too.
std::vector<SettingField> decoding_fields();
std::vector<SettingField> device_fields();

/// Takes each of a model's DecodingSettings, unless it is among the `given` flags.
void inherit_decoding(TrainSettings& settings, const TrainSettings& of_model,
                      const std::set<std::string>& given);

/// Settings as files hold them. Switches are 0 or 1, as in NeuralTalk2.
using SettingValue = std::variant<int64_t, double, std::string>;
using SettingValues = std::map<std::string, SettingValue>;

std::string to_string(const SettingValue& value);
SettingValues values_of(const TrainSettings& settings);
/// Whether there is such a flag, and it takes such a value.
bool is_valid_setting(const std::string& name, const SettingValue& value);
/// A name that is missing keeps its default.
TrainSettings settings_from(const SettingValues& values);

/// For --resume: `saved`, with each of the `given` flags taken from `typed`. Logs every change.
TrainSettings resumed_settings(const SettingValues& saved, const TrainSettings& typed,
                               const std::set<std::string>& given);

}  // namespace limn
