#include "limn/train/model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "limn/core/error.h"
#include "limn/nn/transfer.h"
#include "limn/process/log.h"
#include "limn/train/checkpoint.h"
#include "limn/train/held_out.h"
#include "pretrained.h"

namespace limn {
namespace {

constexpr const char* kNeuralTalkWeights = "model/VGG_ILSVRC_16_layers.caffemodel";

/// Of each word and END in the train split. One more of each keeps the logarithms finite.
std::vector<float> log_frequencies(const Dataset& dataset) {
  std::vector<int64_t> counts(dataset.vocabulary().size() + 1, 1);
  for (const int64_t image : dataset.images_in(Split::kTrain)) {
    for (int64_t i = 0; i < dataset.caption_count(image); ++i) {
      for (const int32_t word : dataset.caption(image, i)) ++counts[word];
      ++counts.back();
    }
  }
  const double total = std::accumulate(counts.begin(), counts.end(), 0.0);
  std::vector<float> logs(counts.size());
  std::ranges::transform(counts, logs.begin(),
                         [&](int64_t count) { return std::log(count / total); });
  return logs;
}

Blueprint blueprint_for(Architecture architecture, const Dataset& dataset,
                        const TrainSettings& settings) {
  require_fit(dataset, architecture);
  architecture.preprocessing.image_size = dataset.image_size();
  architecture.decoder.classes = dataset.vocabulary().size() + 1;
  architecture.decoder.forget_bias = static_cast<float>(settings.forget_bias);
  if (settings.frequency_bias) architecture.decoder.output_bias = log_frequencies(dataset);
  return {.architecture = architecture,
          .dropout = {.encoder = static_cast<float>(settings.cnn_dropout),
                      .decoder = static_cast<float>(settings.drop_prob_lm),
                      .embedding = static_cast<float>(settings.embedding_dropout),
                      .transformer = static_cast<float>(settings.transformer_dropout)},
          .vocabulary = dataset.vocabulary(),
          .max_length = dataset.max_length(),
          .trained_on = TrainingImages(dataset)};
}

/// For each class of `wanted`, the same word's class in `saved`. The last is START and END.
using ClassMap = std::vector<std::optional<int32_t>>;

ClassMap match_words(const Vocabulary& wanted, const Vocabulary& saved) {
  ClassMap sources;
  for (const std::string& word : wanted.words()) sources.push_back(saved.find(word));
  sources.emplace_back(saved.size());
  return sources;
}

/// New words keep the values that they were initialised with.
void load_class_rows(Backend& backend, const Checkpoint& checkpoint, const nn::Parameter& parameter,
                     const ClassMap& sources) {
  const Shape saved_shape =
      parameter.file_shape.with(0, checkpoint.header().architecture.decoder.classes);
  const std::vector<float> saved = checkpoint.read(parameter.name, saved_shape);
  const int64_t width = saved_shape.with(0, 1).elements();
  for (int64_t row = 0; row < std::ssize(sources); ++row) {
    if (const std::optional<int32_t> source = sources[row]) {
      backend.upload(std::span(saved).subspan(*source * width, width),
                     parameter.master.slice(row, 1));
    }
  }
}

/// Empty `sources` means that the vocabularies are the same.
void load_weights(Captioner& captioner, const Checkpoint& checkpoint,
                  const ClassMap& sources = {}) {
  Backend& backend = captioner.device().backend();
  for (nn::ParameterGroup* group : captioner.groups()) {
    for (nn::Parameter& parameter : group->parameters()) {
      if (!sources.empty() && has_row_per_class(parameter)) {
        load_class_rows(backend, checkpoint, parameter, sources);
      } else {
        checkpoint.load_weights(*group, parameter);
      }
    }
    group->round_weights();
  }
}

/// The encoder that "random" or "random:resnet18" asks for. Nothing for weights.
std::optional<std::string> random_encoder_name(const std::string& cnn_model) {
  constexpr std::string_view kPrefix = "random:";
  if (cnn_model == "random") return "vgg16";
  if (!cnn_model.starts_with(kPrefix)) return std::nullopt;
  return cnn_model.substr(kPrefix.size());
}

DecoderSpec new_decoder(const TrainSettings& s, int max_length) {
  constexpr int kUsualPositions = 64;
  const auto given_or = [](int64_t given, int64_t usual) { return given > 0 ? given : usual; };
  DecoderSpec spec{.name = s.decoder,
                   .input_encoding_size = s.input_encoding_size,
                   .rnn_size = s.rnn_size,
                   .layers = given_or(s.num_layers, 1)};
  if (s.decoder == "lstm") return spec;
  spec.grid_size = s.grid_size;
  if (s.decoder == "attention") {
    spec.layers = 2;
    if (given_or(s.num_layers, 2) == 2) return spec;
    throw UsageError("``decoder`` attention always has two layers; leave ``num_layers`` out");
  }
  if (s.input_encoding_size % s.num_heads != 0) {
    throw UsageError(fmt::format("``num_heads`` {} must divide ``input_encoding_size`` {}",
                                 s.num_heads, s.input_encoding_size));
  }
  spec.layers = given_or(s.num_layers, 3);
  spec.heads = s.num_heads;
  spec.feedforward_size = given_or(s.feedforward_size, 4 * s.input_encoding_size);
  spec.positions = given_or(s.max_positions, std::max(kUsualPositions, max_length + 1));
  return spec;
}

/// Makes the settings say what the decoder is.
void describe_decoder(const DecoderSpec& spec, TrainSettings& settings) {
  settings.decoder = spec.name;
  settings.rnn_size = spec.rnn_size;
  settings.input_encoding_size = spec.input_encoding_size;
  settings.num_layers = spec.layers;
  if (spec.grid_size > 0) settings.grid_size = spec.grid_size;
  if (spec.heads == 0) return;
  settings.num_heads = spec.heads;
  settings.feedforward_size = spec.feedforward_size;
  settings.max_positions = spec.positions;
}

}  // namespace

Model Blueprint::build_blank(nn::Device& device) const {
  return {std::make_unique<Captioner>(device, architecture, dropout), vocabulary, max_length,
          trained_on};
}

Model Blueprint::build(nn::Device& device) const {
  Model model = build_blank(device);
  fill_weights(*model.captioner);
  return model;
}

Model load_model(nn::Device& device, const Checkpoint& checkpoint) {
  const CheckpointHeader& header = checkpoint.header();
  Model model{std::make_unique<Captioner>(device, header.architecture), header.vocabulary,
              header.max_length, header.trained_on};
  load_weights(*model.captioner, checkpoint);
  return model;
}

void replace_weights(Model& model, const Checkpoint& checkpoint) {
  load_weights(*model.captioner, checkpoint);
}

void describe_model(const Checkpoint& checkpoint, TrainSettings& settings) {
  const CheckpointHeader& header = checkpoint.header();
  const TrainSettings saved = settings_from(header.settings);
  settings.cnn_model = saved.cnn_model;
  settings.cnn_width = saved.cnn_width;
  settings.crop_size = header.architecture.preprocessing.crop_size;
  describe_decoder(header.architecture.decoder, settings);
}

Blueprint adapt_model(const std::shared_ptr<const Checkpoint>& checkpoint, const Dataset& dataset,
                      TrainSettings& settings) {
  const CheckpointHeader& header = checkpoint->header();
  const Architecture& architecture = header.architecture;
  describe_model(*checkpoint, settings);
  if (architecture.preprocessing.image_size != dataset.image_size()) {
    log_warning(fmt::format("the model learnt from images of {} pixels, and goes on with {}",
                            architecture.preprocessing.image_size, dataset.image_size()));
  }

  if (header.vocabulary.tokenizer() != dataset.vocabulary().tokenizer()) {
    log_warning(fmt::format(
        "the model learnt with the {} tokenizer, and goes on with the data's, {}",
        to_string(header.vocabulary.tokenizer()), to_string(dataset.vocabulary().tokenizer())));
  }

  ClassMap sources;
  if (dataset.vocabulary().words() != header.vocabulary.words()) {
    log_info("vocabulary matched by word: " +
             compare_vocabularies(dataset.vocabulary(), header.vocabulary));
    sources = match_words(dataset.vocabulary(), header.vocabulary);
  }
  Blueprint blueprint = blueprint_for(architecture, dataset, settings);
  blueprint.trained_on.add(recall_training_images(*checkpoint));
  blueprint.fill_weights = [checkpoint, sources, seed = settings.seed](Captioner& captioner) {
    if (!sources.empty()) nn::initialize(captioner.decoder_group(), seed);
    load_weights(captioner, *checkpoint, sources);
  };
  return blueprint;
}

Blueprint new_model(const Dataset& dataset, TrainSettings& settings, Progress& progress) {
  if (settings.cnn_model.empty()) settings.cnn_model = default_cnn_model();
  const std::optional<std::string> random = random_encoder_name(settings.cnn_model);
  if (!random && settings.cnn_width != 1) {
    throw UsageError(
        "``cnn_width`` needs ``cnn_model`` random: pretrained weights have their own width");
  }
  const int crop_size = static_cast<int>(settings.crop_size);
  Architecture architecture{.preprocessing = {.crop_size = crop_size},
                            .decoder = new_decoder(settings, dataset.max_length())};
  describe_decoder(architecture.decoder, settings);
  // Now, so that a mistake does not cost a download.
  require_fit(dataset, architecture);
  const auto pretrained = random ? nullptr : open_cnn_model(settings.cnn_model, progress);
  architecture.encoder =
      random ? random_encoder(*random, settings.cnn_width, crop_size) : pretrained->spec();
  if (pretrained) pretrained->set_normalization(architecture.preprocessing);

  Blueprint blueprint = blueprint_for(architecture, dataset, settings);
  blueprint.fill_weights = [pretrained, seed = settings.seed](Captioner& captioner) {
    if (pretrained) {
      pretrained->load_into(captioner.encoder_group());
    } else {
      nn::initialize(captioner.encoder_group(), seed);
    }
    nn::initialize(captioner.projection_group(), seed);
    nn::initialize(captioner.decoder_group(), seed);
  };
  return blueprint;
}

std::string default_cnn_model() {
  return std::filesystem::exists(kNeuralTalkWeights) ? kNeuralTalkWeights : kHubWeights;
}

std::string compare_vocabularies(const Vocabulary& wanted, const Vocabulary& saved) {
  const int64_t kept = std::ranges::count_if(
      wanted.words(), [&](const std::string& word) { return saved.find(word).has_value(); });
  return fmt::format("{} kept, {} new, {} dropped", kept, wanted.size() - kept,
                     saved.size() - kept);
}

void require_fit(const Dataset& dataset, const Architecture& architecture) {
  const Preprocessing& of_model = architecture.preprocessing;
  if (of_model.crop_size > dataset.image_size()) {
    throw Error(fmt::format(
        "the images in {0} have {1} pixels a side, too few for the model's crop of {2}; run prepro "
        "with an ``image_size`` of {2} or more, or train a new model with a smaller ``crop_size``",
        dataset.h5_file().string(), dataset.image_size(), of_model.crop_size));
  }
  require_positions(architecture.decoder, dataset.max_length(), dataset.h5_file().string());
}

}  // namespace limn
