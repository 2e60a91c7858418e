// Convolutions, bidirectional recurrent layers and CTC (Puigcerver, 2017). Every layer knows where
// each line ends, so a line's result is the same in any batch.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <stdexcept>

#include "limn/nn/line_layers.h"
#include "limn/nn/pointwise.h"
#include "limn/nn/shaping.h"
#include "strip.h"

namespace limn {
namespace {

/// Tanh and softplus rise everywhere, so they can come after the pool, where the map is smaller.
float slope_of(const std::string& activation) {
  const std::map<std::string, float> slopes{
      {"relu", 0}, {"leakyrelu", 0.01F}, {"prelu", 0.25F}, {"rrelu", (1.0F / 8 + 1.0F / 3) / 2}};
  return slopes.contains(activation) ? slopes.at(activation) : 1;
}

/// [1, columns, height, channels] as a row for each column.
nn::Value as_columns(nn::Tape& tape, const nn::Value& map) {
  return nn::reshape(tape, map, {map.shape()[1], map.shape()[2] * map.shape()[3]});
}

nn::Value with_empty_gaps(nn::Tape& tape, const nn::Value& map, const Tensor& inside) {
  return nn::reshape(tape, nn::reorder_rows(tape, as_columns(tape, map), inside, inside),
                     map.shape());
}

class LineReader final : public Model {
 public:
  LineReader(nn::Device& device, const LineReaderConfig& config)
      : Model(device, config), config_(config), channels_(device.info().is_gpu ? 8 : 1) {
    int64_t inputs = 1;
    int64_t rows = config.line_height;
    for (const LineReaderConfig::Block& block : config.blocks()) {
      blocks_.push_back({{parameters(), "cnn."},
                         fmt::format("{}.", blocks_.size()),
                         {.inputs = inputs,
                          .outputs = block.features,
                          .window = block.kernel_size,
                          .normalizes = config.cnn_batch_norm,
                          .slope = slope_of(config.cnn_type),
                          .learns_slopes = config.cnn_type == "prelu",
                          .pool_columns = block.pool_columns,
                          .pool_rows = block.pool_rows,
                          .padded_inputs = blocks_.empty() ? channels_ : inputs}});
      inputs = block.features;
      rows /= block.pool_rows;
    }
    inputs *= rows;
    if (config.ctc_shortcut > 0) shortcut_.emplace(output_layer("shortcut.", inputs));
    for (int64_t i = 0; i < config.rnn_num_layers; ++i, inputs = 2 * config.rnn_num_units) {
      layers_.push_back(recurrent_layer(inputs, fmt::format("_l{}", i)));
    }
    output_.emplace(output_layer("linear.", inputs));
    all_parameters_ = nn::Scope(parameters(), "").parameters();
  }

  Batch collate_sources(std::span<const Example> examples,
                        const Augmentation& augmentation) const override {
    return lay_out_strip(config_, examples, augmentation, device().info());
  }

  /// The loss has a row for each line.
  Batch collate_targets(std::span<const TargetRow> targets) const override {
    int64_t most = 1;
    for (const TargetRow& target : targets) most = std::max(most, std::ssize(target.tokens));
    if (device().info().pads_sequences) most = round_up(most, 64);
    Batch batch;
    const std::span<int32_t> labels = batch.add<int32_t>("labels", {std::ssize(targets), most});
    std::ranges::fill(labels, ops::kNone);
    for (const TargetRow& target : targets) {
      if (target.source != batch.tokens++)
        throw std::logic_error("a line reader takes one target for each line, in order");
      std::ranges::copy(target.tokens, &labels[target.source * most]);
      batch.loss_weights.push_back(target.weight);
    }
    return batch;
  }

  Temporary loss(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                 float /*label_smoothing*/) const override {
    return add_losses(tape, encoded, targets, 1 - config_.adversarial_weight);
  }

  std::unique_ptr<DecoderState> start_decoding(const Encoded& /*encoded*/,
                                               const DecodeLimits& /*limits*/) const override {
    throw std::logic_error("a line reader labels frames, and has no next token");
  }

 private:
  /// Takes and gives a row for each frame of the strip.
  using Layer = std::function<nn::Value(nn::Tape&, const nn::Value&, const DeviceBatch&)>;

  /// Most frames are blank. Unless the bias says so at first, the layers below saturate to say it.
  nn::Linear output_layer(const std::string& name, int64_t inputs) {
    const int32_t classes = config_.tokenizer->size();
    nn::Linear::Options options{
        .inputs = inputs, .outputs = classes, .output_multiple = device().info().tile};
    options.bias.shift = [classes](int64_t c) {
      return c == 0 ? std::log(2 * static_cast<float>(classes)) : 0;
    };
    return {{parameters(), name}, "", options};
  }

  Layer recurrent_layer(int64_t inputs, const std::string& suffix) {
    const nn::Scope scope(parameters(), "rnn.");
    const int64_t units = config_.rnn_num_units;
    if (config_.rnn_type == "blstm") {
      return [lstm = nn::Lstm::Bidirectional(scope, "", {inputs, units, 1, suffix})](
                 nn::Tape& tape, const nn::Value& frames, const DeviceBatch& batch) {
        return lstm(tape, frames, {batch["spans"], batch["owners"]});
      };
    }
    const nn::Gru forward(scope, "", {inputs, units, 0, suffix});
    const nn::Gru backward(scope, "", {inputs, units, 0, suffix + "_reverse"});
    return [=](nn::Tape& tape, const nn::Value& frames, const DeviceBatch& batch) {
      const auto reversed = [&](const nn::Value& rows) {
        return nn::reorder_rows(tape, rows, batch["reverse"], batch["reverse"]);
      };
      const nn::Value rows = nn::reorder_rows(tape, frames, batch["pack"], batch["unpack"]);
      const nn::Value both =
          nn::concat_columns(tape, {forward(tape, rows, batch.host_values()),
                                    reversed(backward(tape, reversed(rows), batch.host_values()))});
      return nn::reorder_rows(tape, both, batch["unpack"], batch["pack"]);
    };
  }

  Encoded run_encoder(nn::Tape& tape, const DeviceBatch& sources) const override {
    const nn::Value ink = read_ink(sources["ink"]);
    if (tape.training() && config_.adversarial_weight > 0) {
      // The second pass writes every gradient again, so none may be sent to other ranks before it.
      tape.record(ink, all_parameters_, [this, &tape, &sources, ink](const Temporary& gradient) {
        learn_from_nudged(tape, ink, gradient, sources);
      });
    }
    return label_frames(tape, ink, sources, 0);
  }

  nn::Value read_ink(const Temporary& ink) const {
    const Shape shape{1, ink.shape[0], ink.shape[1], channels_};
    if (channels_ == 1) return nn::Value({ink.reshape(shape), ink.lease});
    const Temporary column = device().activation({ink.elements(), 1});
    device().run(ops::Copy{.in = ink, .out = column});
    const Temporary padded = device().zeros(device().precision(), shape);
    device().run(ops::CopyColumns{
        .in = column, .out = padded.reshape({ink.elements(), channels_}), .count = 1});
    return nn::Value(padded);
  }

  /// Adds the gradient of the lines after a step along the sign of their own gradient (Goodfellow
  /// et al., 2015). A training step's batch has the targets too.
  void learn_from_nudged(const nn::Tape& first, const nn::Value& ink, const Temporary& gradient,
                         const DeviceBatch& batch) const {
    // The tanh of a huge multiple is the sign.
    const Temporary nudged = device().activation(ink.shape());
    device().run(ops::ScaleColumns{.in = gradient, .out = gradient, .scale = 1e30F});
    device().run(ops::Activation{gradient, nudged, ops::ActivationFunction::kTanh});
    device().run(ops::ScaleColumns{.in = nudged,
                                   .residual = ink.tensor(),
                                   .out = nudged,
                                   .scale = static_cast<float>(config_.adversarial_epsilon)});
    constexpr uint32_t kSecondPassSites = 1 << 16;
    nn::Tape tape(device(), first.random_key(), first.drops());
    const nn::Value input = with_empty_gaps(tape, nn::Value(nudged), batch["inside0"]);
    add_losses(tape, label_frames(tape, input, batch, kSecondPassSites), batch,
               config_.adversarial_weight);
    tape.backward();
  }

  /// Only the gradient sees the shortcut (Retsinas et al., 2022).
  Temporary add_losses(nn::Tape& tape, const Encoded& encoded, const DeviceBatch& targets,
                       double share) const {
    const auto ctc = [&](const nn::Value& logits, double weight) {
      const Temporary weights = device().temporary(DType::kFloat32, {encoded.count});
      device().run(ops::ScaleColumns{
          .in = targets.loss_weights(), .out = weights, .scale = static_cast<float>(weight)});
      return nn::ctc_loss(
          tape, logits,
          {{encoded.spans, encoded.owners}, targets["labels"], weights, config_.tokenizer->size()});
    };
    if (encoded.pooled) ctc(encoded.pooled, share * config_.ctc_shortcut);
    return ctc(encoded.sequence, share);
  }

  nn::Value convolve(nn::Tape& tape, nn::Value map, const DeviceBatch& batch,
                     uint32_t& site) const {
    for (int64_t i = 0; i < std::ssize(blocks_); ++i) {
      if (drops_before(config_, i)) {
        const Tensor& ids = batch[fmt::format("dropout_ids{}", i)];
        const Shape shape = map.shape();
        map = nn::reshape(tape, map, {ids.elements(), shape.elements() / ids.elements()});
        map = nn::dropout(tape, map, static_cast<float>(config_.cnn_dropout), site++, ids);
        map = nn::reshape(tape, map, shape);
      }
      map = blocks_[i](tape, map, {batch["spans"], batch["owners"]});
      if (config_.cnn_type == "tanh") map = nn::tanh(tape, map);
      if (config_.cnn_type == "softplus") {
        map = with_empty_gaps(tape, nn::activate(tape, map, ops::ActivationFunction::kSoftplus),
                              batch[fmt::format("inside{}", i + 1)]);
      }
    }
    return as_columns(tape, map);
  }

  /// In training, `pooled` has the shortcut's logits.
  Encoded label_frames(nn::Tape& tape, const nn::Value& ink, const DeviceBatch& batch,
                       uint32_t site) const {
    nn::Value frames = convolve(tape, ink, batch, site);
    const nn::Value shortcut =
        shortcut_ && tape.training() ? (*shortcut_)(tape, frames) : nn::Value();
    for (const Layer& layer : layers_) {
      const double dropout =
          &layer == &layers_.back() ? config_.linear_dropout : config_.rnn_dropout;
      frames = nn::dropout(tape, layer(tape, frames, batch), static_cast<float>(dropout), site++,
                           batch["frame_ids"]);
    }
    return {.count = batch["spans"].shape[0],
            .pooled = shortcut,
            .sequence = (*output_)(tape, frames),
            .spans = batch["spans"],
            .owners = batch["owners"]};
  }

  const LineReaderConfig& config_;
  int64_t channels_;  ///< Of the ink. Tensor cores want eight.
  std::vector<nn::LineBlock> blocks_;
  std::vector<Layer> layers_;
  std::optional<nn::Linear> output_;
  std::optional<nn::Linear> shortcut_;
  std::vector<nn::Parameter*> all_parameters_;
};

}  // namespace

std::unique_ptr<Model> LineReaderConfig::declare(nn::Device& device) const {
  return std::make_unique<LineReader>(device, *this);
}

}  // namespace limn
