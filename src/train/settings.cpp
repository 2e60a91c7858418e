#include "limn/train/settings.h"

#include "limn/core/limits.h"
#include "limn/train/optimizer.h"

namespace limn {

Fields DataSettings::fields() {
  return {
      {"captions", &captions,
       "A file of captions in any layout that prepro reads, or a folder with a .txt beside each "
       "image. The run prepares the data itself and, unless another model is named, fine-tunes "
       "SmolVLM by the recipe finetune"},
      {"images_root", &images_root,
       "The folder that the images' paths start from (default: that of ``captions``)"},
      {"num_val", &num_val,
       "How many of those images to hold out, or a fraction (default: a tenth, and at most 200)"},
      {"num_test", &num_test, "The same for a test split, which only limn eval uses"},
      {"train_list", &train_list, "A file that names the train images, one on each line"},
      {"val_list", &val_list, "The same for the val images"},
      {"test_list", &test_list, "The same for the test images"},
      {"image_size", &image_size, "The side of the prepared squares (default: the model's, or 256)",
       0, kMaxImageSize},
      {"strict", &strict,
       "Fail on any bad image or record of ``captions``, instead of skipping it"},
      {"input_h5", &input_h5,
       "Images and labels, parallel text or lines, from limn prepro or NeuralTalk2"},
      {"input_json", &input_json, "The vocabulary and splits that go with it"},
      {"feature_cache", &feature_cache,
       "While the CNN is frozen, compute each image's features once and keep them in this file "
       "(default, with ``captions`` or a pretrained model: beside the checkpoints)"},
      {"augment", &augment,
       "Some of crop, flip and distort, with commas between; or none. Without crop, the evaluation "
       "crop is used"},
  };
}

Fields StepSettings::fields() {
  return {
      {"batch_size", &batch_size,
       "Images or lines in a step; in translation, tokens with their padding", 1, kLargestSize},
      {"micro_batch", &micro_batch,
       "Save memory by running a step in parts of this many images or tokens; 0 is as many as fit, "
       "or for a translator on a CPU 1024"},
      {"seq_per_img", &seq_per_img, "Captions for each image in a step", 1, 1024},
      {"repeat_captions", &repeat_captions,
       "Repeat an image's captions if it has fewer, as NeuralTalk2 does"},
      {"self_critical_samples", &self_critical_samples,
       "Samples for each image in a self-critical step; the others' mean reward is each one's "
       "baseline",
       2, 1024},
      {"label_smoothing", &label_smoothing,
       "Spread this share of each target over all words; losses are reported without it", 0,
       kBelowOne},
      {"seed", &seed, "For first weights, data order, crops and dropout", 0, 9e15},
  };
}

Fields OptimizerSettings::fields() {
  return {
      Field{"optim", &optim, "The language model's optimiser"}.one_of(optimizer_names()),
      {"learning_rate", &learning_rate, "The language model's rate", 0, 1e38},
      {"self_critical_learning_rate", &self_critical_learning_rate,
       "The rate in self-critical training, which has a warm-up and a decay of its own", 0, 1e38},
      {"projection_rate_scale", &projection_rate_scale, "Multiplies the image projection's rate"},
      {"optim_alpha", &optim_alpha, "Momentum; Adam's first decay; RMSprop's decay", 0, kBelowOne},
      {"optim_beta", &optim_beta, "Adam's second decay", 0, kBelowOne},
      {"optim_epsilon", &optim_epsilon, "Added to the denominator, for the CNN too", 1e-30},
      {"weight_decay", &weight_decay,
       "L2 decay of the language model's weights; decoupled in adamw"},
      {"l1_decay", &l1_decay, "L1 decay of the language model's weights"},
      {"weight_l1_decay", &weight_l1_decay,
       "More L1 decay, divided by the number of those weights as in Laia"},
      {"weight_l2_decay", &weight_l2_decay, "The same for L2 decay"},
      {"grad_clip", &grad_clip, "Clamp each element of the gradient to this size", 1e-30, 1e30},
      {"grad_clip_norm", &grad_clip_norm,
       "Before that, shorten the whole gradient to this length; 0 is off"},
      {"average_decay", &average_decay,
       "Validate and keep a moving average of the weights, with this decay for each step; 0 is off",
       0, kBelowOne},
      {"finetune_cnn_after", &finetune_cnn_after,
       "Train the CNN from this iteration on; -1 is never", -1},
      {"freeze_projection", &freeze_projection,
       "Treat the image projection as part of the CNN, as NeuralTalk2 does"},
      Field{"cnn_optim", &cnn_optim, "The CNN's optimiser"}.one_of(optimizer_names()),
      {"cnn_learning_rate", &cnn_learning_rate, "The CNN's rate", 0, 1e38},
      {"cnn_optim_alpha", &cnn_optim_alpha, "As optim_alpha, for the CNN", 0, kBelowOne},
      {"cnn_optim_beta", &cnn_optim_beta, "As optim_beta, for the CNN", 0, kBelowOne},
      {"cnn_weight_decay", &cnn_weight_decay, "As weight_decay, for the CNN"},
      {"cnn_l1_decay", &cnn_l1_decay, "As l1_decay, for the CNN"},
  };
}

Fields ScheduleSettings::fields() {
  return {
      {"max_iters", &max_iters, "Stop after this many steps; -1 is no end", -1},
      {"max_epochs", &max_epochs, "Stop after this many epochs; -1 is no end", -1},
      {"min_epoch_steps", &min_epoch_steps,
       "Halve a ``config``'s batch until an epoch has this many steps"},
      {"learning_rate_decay_start", &learning_rate_decay_start,
       "Both rates decay from this iteration on; -1 is never", -1},
      {"learning_rate_decay_every", &learning_rate_decay_every,
       "The iterations over which they halve", 1},
      {"warmup_iters", &warmup_iters, "Both rates rise from 0 over this many steps"},
      {"max_warmup_share", &max_warmup_share,
       "Shorten a ``config``'s warm-up to this share of the run, or of its shorter stage", 0, 1},
      {"cosine_decay", &cosine_decay, "Both rates fall along half a cosine, to 0 at the end"},
      {"inverse_sqrt_decay", &inverse_sqrt_decay,
       "After the warm-up, both rates fall as 1 over the square root of the step"},
      {"self_critical_after", &self_critical_after,
       "After this many epochs, learn from the CIDEr-D of the model's own samples; -1 is never. "
       "Implies ``language_eval``",
       -1},
  };
}

Fields ValidationSettings::fields() {
  return {
      {"val_images_use", &val_images_use,
       "Images, sentences or lines to validate on; -1 is all, 0 is none", -1},
      {"save_checkpoint_every", &save_checkpoint_every,
       "Steps between validating and saving (default: an epoch's, and at most 2500)", 1},
      {"patience", &patience,
       "Stop after this many validations without a better model; 0 is never. It waits for "
       "self-critical training"},
      {"validate_first", &validate_first,
       "Also validate before the first step, to show what training has changed"},
      {"language_eval", &language_eval,
       "Score validation's outputs, and pick the best model by CIDEr, BLEU or CER, not loss"},
      {"references", &references,
       "Captions to score against, if not the data's own; implies ``language_eval``"},
      {"image_column", &reading.image_column,
       "The field of ``captions`` or ``references`` that names the images"},
      {"caption_column", &reading.caption_column,
       "The field of ``captions`` or ``references`` that holds the captions"},
      {"prompt_column", &reading.prompt_column,
       "The field of ``captions`` or ``references`` that holds the prompts"},
      {"encoding", &reading.encoding, "Their encoding, if it is not UTF-8"},
      {"meteor_jar", &meteor_jar,
       "meteor-1.5.jar, to report METEOR too; implies ``language_eval``"},
  };
}

Fields OutputSettings::fields() {
  return {
      {"losses_log_every", &losses_log_every, "Steps between losses in the report; 0 is off"},
      {"checkpoint_path", &checkpoint_path, "The folder for checkpoints and the report"},
      {"id", &id, "Names this run's files: model_id<id>.safetensors"},
  };
}

}  // namespace limn
