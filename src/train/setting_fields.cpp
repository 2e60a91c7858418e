#include "limn/data/dataset.h"
#include "limn/models/decoder.h"
#include "limn/train/optimizer.h"
#include "limn/train/settings.h"

namespace limn {
namespace {

using S = TrainSettings;

constexpr double kBelowOne = 0.999999;
constexpr double kLargestSize = 65536;

SettingField choice(std::string name, std::string S::*member, std::string help,
                    std::vector<std::string> choices) {
  return {.name = std::move(name),
          .member = member,
          .help = std::move(help),
          .choices = std::move(choices)};
}

std::vector<SettingField> data_fields() {
  return {
      {"input_h5", &S::input_h5, "Images and labels, from limn prepro or NeuralTalk2"},
      {"input_json", &S::input_json, "The vocabulary and splits that go with it"},
      {"feature_cache", &S::feature_cache,
       "While the CNN is frozen, compute each image's features once and keep them in this file"},
      {"augment", &S::augment,
       "Some of crop, flip and distort, with commas between; or none. Without crop, the evaluation "
       "crop is used"},
  };
}

std::vector<SettingField> model_fields() {
  return {
      {"cnn_model", &S::cnn_model,
       "The weights of a VGG, ResNet, ViT or DINOv2: a file, a folder or a Hugging Face name; or "
       "random, a VGG-16, or such as random:resnet50 (default "
       "model/VGG_ILSVRC_16_layers.caffemodel if it exists, else timm/vgg16.tv_in1k)"},
      {"cnn_proto", &S::cnn_proto, "Ignored: the weights' shapes define the CNN"},
      {"start_from", &S::start_from,
       "Take the architecture and weights from this model, and train afresh"},
      {"cnn_width", &S::cnn_width, "Scales the channels of a random CNN", 0.001, 4},
      {"crop_size", &S::crop_size, "The side of the CNN's input", 1, kLargestSize},
      choice("decoder", &S::decoder, "The language model", decoder_names()),
      {"rnn_size", &S::rnn_size, "The LSTM's units", 1, kLargestSize},
      {"input_encoding_size", &S::input_encoding_size, "The size of word and image vectors", 1,
       kLargestSize},
      {"num_layers", &S::num_layers,
       "The decoder's layers (default 1 for lstm, 2 for attention, 3 for transformer)", 0,
       kMostLayers},
      {"grid_size", &S::grid_size,
       "For attention and transformer: pool the encoder's grid to at most this many cells a side",
       1, kLargestSize},
      {"num_heads", &S::num_heads, "The Transformer's heads, which share ``input_encoding_size``",
       1, kLargestSize},
      {"feedforward_size", &S::feedforward_size,
       "The Transformer's inner width (default 4 x ``input_encoding_size``)", 0, 4 * kLargestSize},
      {"max_positions", &S::max_positions,
       "The rows of the Transformer's position table (default 64, or as the data needs)", 0,
       kMaxCaptionLength + 1},
      {"forget_bias", &S::forget_bias,
       "Added to the forget gates' first biases, so that the LSTM holds on to the image", -100,
       100},
      {"frequency_bias", &S::frequency_bias,
       "Start the output layer's biases at the words' log frequencies, so that the LSTM is not "
       "spent on learning those"},
      {"drop_prob_lm", &S::drop_prob_lm,
       "Dropout before the output layer, and between the layers of lstm", 0, kBelowOne},
      {"embedding_dropout", &S::embedding_dropout, "Dropout on the words that the decoder reads", 0,
       kBelowOne},
      {"cnn_dropout", &S::cnn_dropout,
       "Dropout on the encoder's features and after VGG's fc6, frozen or not", 0, kBelowOne},
      {"transformer_dropout", &S::transformer_dropout, "Dropout on each branch of the Transformer",
       0, kBelowOne},
  };
}

std::vector<SettingField> step_fields() {
  return {
      {"max_iters", &S::max_iters, "Stop after this many steps; -1 is no end", -1},
      {"max_epochs", &S::max_epochs, "Stop after this many epochs; -1 is no end", -1},
      {"batch_size", &S::batch_size, "Images in a step", 1, kLargestSize},
      {"min_epoch_steps", &S::min_epoch_steps,
       "Halve a ``config``'s batch until an epoch has this many steps"},
      {"micro_batch", &S::micro_batch,
       "Save memory by running a step in parts of this many images; 0 is as many as fit"},
      {"seq_per_img", &S::seq_per_img, "Captions for each image in a step", 1, 1024},
      {"label_smoothing", &S::label_smoothing,
       "Spread this share of each target over all words; losses are reported without it", 0,
       kBelowOne},
      {"grad_clip", &S::grad_clip, "Clamp each element of the gradient to this size", 1e-30, 1e30},
      {"grad_clip_norm", &S::grad_clip_norm,
       "Before that, shorten the whole gradient to this length; 0 is off"},
      {"finetune_cnn_after", &S::finetune_cnn_after,
       "Train the CNN from this iteration on; -1 is never", -1},
      {"freeze_projection", &S::freeze_projection,
       "Treat the image projection as part of the CNN, as NeuralTalk2 does"},
      {"seed", &S::seed, "For first weights, data order, crops and dropout", 0, 9e15},
  };
}

std::vector<SettingField> optimizer_fields() {
  return {
      choice("optim", &S::optim, "The language model's optimiser", optimizer_names()),
      {"learning_rate", &S::learning_rate, "The language model's rate", 0, 1e38},
      {"projection_rate_scale", &S::projection_rate_scale,
       "Multiplies the image projection's rate"},
      {"learning_rate_decay_start", &S::learning_rate_decay_start,
       "Both rates decay from this iteration on; -1 is never", -1},
      {"learning_rate_decay_every", &S::learning_rate_decay_every,
       "The iterations over which they halve", 1},
      {"warmup_iters", &S::warmup_iters, "Both rates rise from 0 over this many steps"},
      {"max_warmup_share", &S::max_warmup_share,
       "Shorten a ``config``'s warm-up to this share of the run, or of its shorter stage", 0, 1},
      {"cosine_decay", &S::cosine_decay, "Both rates fall along half a cosine, to 0 at the end"},
      {"optim_alpha", &S::optim_alpha, "Momentum; Adam's first decay; RMSprop's decay", 0,
       kBelowOne},
      {"optim_beta", &S::optim_beta, "Adam's second decay", 0, kBelowOne},
      {"optim_epsilon", &S::optim_epsilon, "Added to the denominator, for the CNN too", 1e-30},
      {"weight_decay", &S::weight_decay,
       "L2 decay of the language model's weights; decoupled in adamw"},
      {"l1_decay", &S::l1_decay, "L1 decay of the language model's weights"},
      choice("cnn_optim", &S::cnn_optim, "The CNN's optimiser", optimizer_names()),
      {"cnn_learning_rate", &S::cnn_learning_rate, "The CNN's rate", 0, 1e38},
      {"cnn_optim_alpha", &S::cnn_optim_alpha, "As optim_alpha, for the CNN", 0, kBelowOne},
      {"cnn_optim_beta", &S::cnn_optim_beta, "As optim_beta, for the CNN", 0, kBelowOne},
      {"cnn_weight_decay", &S::cnn_weight_decay, "As weight_decay, for the CNN"},
      {"cnn_l1_decay", &S::cnn_l1_decay, "As l1_decay, for the CNN"},
  };
}

std::vector<SettingField> self_critical_fields() {
  return {
      {"self_critical_after", &S::self_critical_after,
       "After this many epochs, learn from the CIDEr-D of the model's own samples; -1 is never. "
       "Implies ``language_eval``",
       -1},
      {"self_critical_samples", &S::self_critical_samples,
       "For each image; the others' mean reward is each one's baseline", 2, 1024},
      {"self_critical_learning_rate", &S::self_critical_learning_rate,
       "Takes ``learning_rate``'s place, with a warm-up and a decay of its own", 0, 1e38},
  };
}

std::vector<SettingField> report_fields() {
  return {
      {"val_images_use", &S::val_images_use, "Images to validate on; -1 is all, 0 is none", -1},
      {"save_checkpoint_every", &S::save_checkpoint_every,
       "Steps between validating and saving (default: an epoch's, and at most 2500)", 1},
      {"patience", &S::patience,
       "Stop after this many validations without a better model; 0 is never. It waits for "
       "self-critical training"},
      {"language_eval", &S::language_eval,
       "Score the validation captions, and pick the best model by CIDEr, not loss"},
      {"references", &S::references,
       "Captions to score against, if not the data's own; implies ``language_eval``"},
      {"image_column", &S::image_column, "The field of ``references`` that names the images"},
      {"caption_column", &S::caption_column, "The field of ``references`` that holds the captions"},
      {"prompt_column", &S::prompt_column, "The field of ``references`` that holds the prompts"},
      {"encoding", &S::encoding, "The encoding of ``references``, if it is not UTF-8"},
      {"meteor_jar", &S::meteor_jar,
       "meteor-1.5.jar, to report METEOR too; implies ``language_eval``"},
      {"losses_log_every", &S::losses_log_every, "Steps between losses in the report; 0 is off"},
      {"checkpoint_path", &S::checkpoint_path, "The folder for checkpoints and the report"},
      {"id", &S::id, "Names this run's files: model_id<id>.safetensors"},
  };
}

}  // namespace

std::vector<SettingField> decoding_fields() {
  return {
      {"length_penalty", &S::length_penalty,
       "Rank a beam's captions by log-probability over length to this power; higher is longer", 0,
       10},
      {"no_repeat_trigrams", &S::no_repeat_trigrams, "Never say the same three words twice"},
      {"no_unk", &S::no_unk, "Never say UNK; 0 allows it"},
  };
}

std::vector<SettingField> device_fields() {
  return {
      {"gpuid", &S::gpuid, "Which GPU; -1 is the CPU (default: a GPU if usable, else the CPU)", -1},
      choice("backend", &S::backend, "Ignored: a GPU always uses cuDNN", {"cudnn", "nn"}),
      choice("precision", &S::precision, "auto is bf16 on a GPU that has it, else fp32",
             {"auto", "fp32", "bf16"}),
      {"threads", &S::threads, "CPU threads; 0 is all cores", 0, 1024},
      {"cuda_graphs", &S::cuda_graphs, "On a GPU, replay each training step as one CUDA graph"},
      {"autotune", &S::autotune,
       "On a GPU, time the libraries' first few kernels and keep the fastest; runs then differ in "
       "rounding, so resuming is no longer exact"},
      {"debug_sync", &S::debug_sync,
       "On a GPU, wait for each operation and check its indices, to find which one fails; slow"},
  };
}

const std::vector<SettingGroup>& setting_fields() {
  static const std::vector<SettingGroup> groups{
      {"Data", data_fields()},
      {"Model", model_fields()},
      {"Steps", step_fields()},
      {"Optimisers", optimizer_fields()},
      {"Self-critical training", self_critical_fields()},
      {"Validation and checkpoints", report_fields()},
      {"Decoding, in validation and as the model's defaults", decoding_fields()},
      {"Device", device_fields()},
  };
  return groups;
}

}  // namespace limn
