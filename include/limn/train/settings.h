// The settings of a run, by owner. Each struct's table says what its members mean.
#pragma once

#include <cstdint>
#include <limits>
#include <string>

#include "limn/core/fields.h"
#include "limn/eval/scoring.h"

namespace limn {

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();

struct DataSettings {
  std::string input_h5 = "coco/data.h5";
  std::string input_json = "coco/data.json";
  std::string feature_cache;
  std::string augment = "crop";
  // With `captions`, the run prepares its own data.
  std::string captions;
  std::string images_root;
  double num_val = -1;
  double num_test = 0;
  std::string train_list;
  std::string val_list;
  std::string test_list;
  int64_t image_size = 0;
  bool strict = false;

  Fields fields();
};

struct StepSettings {
  int64_t batch_size = 16;
  int64_t micro_batch = 0;
  int64_t seq_per_img = 5;
  bool repeat_captions = true;
  int64_t self_critical_samples = 5;
  double label_smoothing = 0;
  int64_t seed = 123;
  int64_t ranks = 1;  ///< The launcher decides this, so it is not a field and is not saved.
  /// What suits the model and the device, unless `micro_batch` is set. It is not saved either.
  int64_t usual_micro_batch = 0;

  Fields fields();

  // These count in the unit of `batch_size`, which is images or tokens.

  /// The most that one rank has of a batch.
  int64_t largest_share() const { return (batch_size + ranks - 1) / ranks; }
  /// The most that is on the device together.
  int64_t at_once() const {
    const int64_t part = micro_batch > 0 ? micro_batch : usual_micro_batch;
    return part > 0 && part < largest_share() ? part : largest_share();
  }
  /// How many examples that is, if each has this cost. Rounding up keeps a rank's share whole.
  int64_t examples_at_once(int64_t cost) const { return (at_once() + cost - 1) / cost; }
  /// All runs with batches of 16 or more use one size, so that their features are equal to the bit.
  int64_t feature_batch_size() const { return at_once() < 16 ? at_once() : 16; }
};

struct OptimizerSettings {
  std::string optim = "adam";
  double learning_rate = 4e-4;
  double self_critical_learning_rate = 5e-5;
  double projection_rate_scale = 1;
  double optim_alpha = 0.8;
  double optim_beta = 0.999;
  double optim_epsilon = 1e-8;
  double weight_decay = 0;
  double l1_decay = 0;
  double weight_l1_decay = 0;
  double weight_l2_decay = 0;
  double grad_clip = 0.1;
  double grad_clip_norm = 0;
  double average_decay = 0;

  int64_t finetune_cnn_after = -1;
  bool freeze_projection = false;
  std::string cnn_optim = "adam";
  double cnn_learning_rate = 1e-5;
  double cnn_optim_alpha = 0.8;
  double cnn_optim_beta = 0.999;
  double cnn_weight_decay = 0;
  double cnn_l1_decay = 0;

  Fields fields();

  int64_t fine_tunes_from() const { return finetune_cnn_after >= 0 ? finetune_cnn_after : kNever; }
  bool fine_tunes_at(int64_t iteration) const { return iteration >= fine_tunes_from(); }
};

struct ScheduleSettings {
  int64_t max_iters = -1;
  int64_t max_epochs = -1;
  int64_t min_epoch_steps = 0;
  int64_t learning_rate_decay_start = -1;
  int64_t learning_rate_decay_every = 50000;
  int64_t warmup_iters = 0;
  double max_warmup_share = 1;
  bool cosine_decay = false;
  bool inverse_sqrt_decay = false;
  int64_t self_critical_after = -1;

  Fields fields();
};

struct ValidationSettings {
  int64_t val_images_use = 3200;
  int64_t save_checkpoint_every = 2500;
  int64_t patience = 0;
  bool validate_first = false;
  bool language_eval = false;
  std::string references;
  ReadOptions reading;
  std::string meteor_jar;

  Fields fields();

  ReferenceFile reference_file() const { return {references, reading}; }
};

struct OutputSettings {
  int64_t losses_log_every = 25;
  std::string checkpoint_path;
  std::string id;

  Fields fields();
};

}  // namespace limn
