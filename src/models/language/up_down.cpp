// The Up-Down decoder (Anderson et al., 2018), over a grid. The attention LSTM decides where to
// attend, and the language LSTM turns the result into the next word.
#include "limn/core/error.h"
#include "limn/models/decoder.h"

#include "limn/nn/lstm.h"
#include "limn/nn/shaping.h"

namespace limn {
namespace {

/// The matrices of a state.
enum Part : uint8_t { kImage, kAttentionHidden, kAttentionCell, kLanguageHidden, kLanguageCell };

/// The attention LSTM reads the language LSTM's last output, the image and the word. The language
/// LSTM reads what was attended to, and the attention LSTM's output.
struct Layers {
  Layers(const DecoderConfig& c, const nn::Scope& scope)
      : units(c.rnn_size),
        width(c.input_encoding_size),
        attention_lstm(scope, "attention_lstm.",
                       {units + 2 * width, units, static_cast<float>(c.forget_bias)}),
        query(scope, "attention.query.", {units, width}),
        key(scope, "attention.key.", {width, width}),
        scorer(scope.add_fp32({"attention.scorer", {width}, nn::torch_uniform(width)})),
        language_lstm(scope, "language_lstm.",
                      {width + units, units, static_cast<float>(c.forget_bias)}) {}

  int64_t image_column() const { return units; }
  int64_t word_column() const { return units + width; }

  int64_t units;
  int64_t width;
  nn::Lstm attention_lstm;
  nn::Linear query;
  nn::Linear key;
  nn::Parameter& scorer;
  nn::Lstm language_lstm;
};

/// What additive attention (Bahdanau et al., 2015) reads. Its values are the cells themselves.
struct Grid {
  Grid(nn::Tape& tape, const Layers& layers, const Encoded& images)
      : keys(layers.key(tape, images.sequence)),
        values(images.sequence),
        shape{images.count, images.length, layers.width},
        scorer(layers.scorer.master) {}

  ops::AdditiveAttentionInputs for_queries(const Tensor& queries, const Tensor& images) const {
    return {queries, keys.tensor().reshape(shape), values.tensor().reshape(shape), images, scorer};
  }

  nn::Value keys;
  nn::Value values;
  Shape shape;
  Tensor scorer;
};

/// Teacher forcing. Only what depends on the step before is inside the time loop: the image's and
/// the words' products come before it, and the weights' and the grid's gradients after it.
class TimeLoop {
 public:
  /// `output` receives the language LSTM's states, packed as `words` are.
  TimeLoop(nn::Tape& tape, const Layers& layers, const Encoded& images, const nn::Value& words,
           const CaptionTensors& captions, const Temporary& output)
      : tape_(tape),
        device_(tape.device()),
        layers_(layers),
        steps_(std::span(captions.step_rows).subspan(1)),
        images_(images.pooled),
        words_(words),
        image_of_rows_(captions.word_images),
        grid_(tape, layers, images),
        queries_(device_.activation({steps_.rows(), layers.width})),
        weights_(device_.temporary(DType::kFloat32, {steps_.rows(), images.length})),
        language_input_(device_.activation({steps_.rows(), layers.width + layers.units})),
        attention_(layers.attention_lstm, device_, steps_, new_gates(),
                   {hidden_part(language_input_)}),
        language_(layers.language_lstm, device_, steps_, new_gates(), output) {}

  bool needs_backward() const {
    return tape_.needs_backward({images_, words_, grid_.keys, grid_.values}, parameters());
  }

  std::vector<nn::Parameter*> parameters() const {
    std::vector<nn::Parameter*> all{&layers_.scorer};
    for (const auto& some : {layers_.attention_lstm.parameters(), layers_.query.parameters(),
                             layers_.language_lstm.parameters()})
      all.insert(all.end(), some.begin(), some.end());
    return all;
  }

  void forward() const {
    const nn::Lstm& first = layers_.attention_lstm;
    device_.run(ops::GatherRows{
        .table = first.start_gates(device_, images_.tensor(), layers_.image_column()),
        .indices = image_of_rows_,
        .out = attention_.gates()});
    first.add_to_gates(device_, words_.tensor(), layers_.word_column(), attention_.gates());
    for (int64_t t = 0; t < steps_.count(); ++t) {
      const auto now = [&](const Tensor& packed) { return steps_.at(packed, t); };
      if (t > 0)
        first.add_to_gates(device_, steps_.before(language_.hiddens(), t), 0,
                           now(attention_.gates()));
      attention_.step(t);
      layers_.query.apply(device_, now(attention_.hiddens()), now(queries_));
      device_.run(
          ops::AdditiveAttention{.in = grid_.for_queries(now(queries_), now(image_of_rows_)),
                                 .weights = now(weights_),
                                 .out = now(attended_part(language_input_))});
      layers_.language_lstm.start_gates(device_, now(language_input_), 0, now(language_.gates()));
      language_.step(t);
    }
  }

  void backward(const Tensor& grad_output) const {
    const Gradients of{.language_input = device_.zeros(device_.precision(), language_input_.shape),
                       .queries = device_.activation(queries_.shape),
                       .scores = device_.temporary(DType::kFloat32, weights_.shape)};
    const nn::Lstm::Unrolled::Backward language(language_, grad_output);
    const nn::Lstm::Unrolled::Backward attention(attention_, hidden_part(of.language_input));
    for (int64_t t = steps_.count() - 1; t >= 0; --t) {
      const auto now = [&](const Tensor& packed) { return steps_.at(packed, t); };
      layers_.language_lstm.pass_back(device_, language.step(t), 0, now(of.language_input), true);
      device_.run(ops::AdditiveAttentionBackward{
          .in = grid_.for_queries(now(queries_), now(image_of_rows_)),
          .weights = now(weights_),
          .grad_output = now(attended_part(of.language_input)),
          .grad_scores = now(of.scores),
          .grad_queries = now(of.queries)});
      layers_.query.pass_back(device_, now(of.queries), now(hidden_part(of.language_input)), true);
      const Tensor grad_gates = attention.step(t);
      if (t > 0)
        layers_.attention_lstm.pass_back(device_, grad_gates, 0, steps_.before(grad_output, t),
                                         true);
    }
    language.add_parameter_gradients(tape_, {{language_input_, 0, language.grad_gates()}});
    layers_.query.add_gradients(tape_, attention_.hiddens(), of.queries);
    grid_backward(of);
    inputs_backward(attention);
  }

 private:
  struct Gradients {
    Temporary language_input;
    Temporary queries;
    Temporary scores;
  };

  Temporary new_gates() const {
    return device_.temporary(DType::kFloat32, {steps_.rows(), 4 * layers_.units});
  }
  // These are the two parts of the language LSTM's input, or of its gradient.
  Tensor attended_part(const Tensor& both) const { return both.slice_columns(0, layers_.width); }
  Tensor hidden_part(const Tensor& both) const {
    return both.slice_columns(layers_.width, layers_.units);
  }

  void grid_backward(const Gradients& of) const {
    const Temporary grad_keys = device_.activation(grid_.shape);
    const Temporary grad_values = device_.activation(grid_.shape);
    const Temporary grad_scorer = device_.temporary(DType::kFloat32, grid_.shape);
    device_.run(
        ops::AdditiveAttentionBackwardKeys{.in = grid_.for_queries(queries_, image_of_rows_),
                                           .weights = weights_,
                                           .grad_output = attended_part(of.language_input),
                                           .grad_scores = of.scores,
                                           .grad_keys = grad_keys,
                                           .grad_values = grad_values,
                                           .grad_scorer = grad_scorer});
    if (nn::Parameter& scorer = layers_.scorer; tape_.trains(scorer))
      device_.run(ops::ColumnSum{
          .in = grad_scorer, .out = scorer.gradient, .add = scorer.add_to_gradient()});
    tape_.add_gradient(grid_.keys, grad_keys);
    tape_.add_gradient(grid_.values, grad_values);
  }

  /// Goes from the attention LSTM's gates to its parameters, the images and the words.
  void inputs_backward(const nn::Lstm::Unrolled::Backward& attention) const {
    const Tensor& by_row = attention.grad_gates();
    const Temporary by_image = device_.activation(by_row.shape.with(0, images_.shape()[0]));
    device_.run(ops::SegmentSumRows{.in = by_row, .indices = image_of_rows_, .out = by_image});
    const Temporary fed_back = steps_.all_before(device_, language_.hiddens());
    attention.add_parameter_gradients(tape_, {{fed_back, 0, by_row},
                                              {images_.tensor(), layers_.image_column(), by_image},
                                              {words_.tensor(), layers_.word_column(), by_row}});
    layers_.attention_lstm.pass_back(tape_, by_image, layers_.image_column(), images_);
    layers_.attention_lstm.pass_back(tape_, by_row, layers_.word_column(), words_);
  }

  nn::Tape& tape_;
  nn::Device& device_;
  const Layers& layers_;
  nn::PackedSteps steps_;
  nn::Value images_;
  nn::Value words_;
  Tensor image_of_rows_;
  Grid grid_;
  Temporary queries_;
  Temporary weights_;
  Temporary language_input_;
  nn::Lstm::Unrolled attention_;
  nn::Lstm::Unrolled language_;
};

class UpDownDecoder final : public Decoder {
 public:
  UpDownDecoder(const DecoderConfig& c, const nn::Scope& scope)
      : Decoder(c, c.rnn_size, scope), layers_(c, scope) {}

  nn::Value forward(nn::Tape& tape, const Encoded& images,
                    const CaptionTensors& captions) const override {
    // Step 0 computes nothing here, but `output_rows` counts its rows.
    const int64_t unused = captions.step_rows[0];
    const int64_t rows = captions.words.elements();
    const nn::Value states(tape.device().activation({unused + rows, layers_.units}));
    const TimeLoop loop(tape, layers_, images, embed(tape, captions), captions,
                        {states.tensor().slice(unused, rows)});
    loop.forward();
    if (loop.needs_backward()) {
      tape.record(states, loop.parameters(),
                  [=](const Temporary& gradient) { loop.backward(gradient.slice(unused, rows)); });
    }
    return nn::gather_rows(tape, states, captions.output_rows);
  }

  std::unique_ptr<DecoderState> start(nn::Device& device, const Encoded& images,
                                      const DecodeLimits& /*limits*/) const override {
    nn::Tape inference(device);
    const nn::Lstm::State zero = layers_.attention_lstm.zero_state(device, images.count);
    return std::make_unique<RecurrentState>(
        device, std::vector{images.pooled, zero.hidden, zero.cell, zero.hidden, zero.cell},
        std::bind_front(&UpDownDecoder::advance, this, Grid(inference, layers_, images)));
  }

 private:
  DecoderState::Step advance(const Grid& grid, nn::Tape& tape, const NextTokens& next,
                             std::vector<nn::Value>& state) const {
    nn::Device& device = tape.device();
    const nn::Lstm::State top = layers_.attention_lstm.step(
        device,
        nn::concat_columns(tape, {state[kLanguageHidden], state[kImage], embed(tape, next.tokens)}),
        {state[kAttentionHidden], state[kAttentionCell]});
    const nn::Value queries = layers_.query(tape, top.hidden);
    const nn::Value attended(device.activation(queries.shape()));
    const int64_t rows = next.tokens.elements();
    const Temporary weights = device.temporary(DType::kFloat32, {rows, 1, grid.shape[1]});
    device.run(ops::AdditiveAttention{.in = grid.for_queries(queries.tensor(), next.sources),
                                      .weights = weights.reshape({rows, grid.shape[1]}),
                                      .out = attended.tensor()});
    const nn::Lstm::State language =
        layers_.language_lstm.step(device, nn::concat_columns(tape, {attended, top.hidden}),
                                   {state[kLanguageHidden], state[kLanguageCell]});
    state = {state[kImage], top.hidden, top.cell, language.hidden, language.cell};
    return {logits(tape, language.hidden), weights};
  }

  Layers layers_;
};

void resolve(DecoderConfig& config, int /*max_length*/) {
  if (config.num_layers != 0 && config.num_layers != 2)
    throw UsageError("``decoder`` attention always has two layers; leave ``num_layers`` out");
  config.num_layers = 2;
}

}  // namespace

DecoderFamily up_down_family() {
  return {
      "attention", {"rnn_size", "forget_bias", "grid_size"}, resolve, make_decoder<UpDownDecoder>};
}

}  // namespace limn
