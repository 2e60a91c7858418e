// The one way into inference. It has no global log, signal handler or cancel flag, so it can live
// in another program's process. One thread at a time may use a pipeline.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <variant>
#include <vector>

#include "limn/core/progress.h"
#include "limn/core/task_kind.h"
#include "limn/decoding/attention_maps.h"
#include "limn/decoding/ctc.h"
#include "limn/image/image.h"
#include "limn/models/model.h"
#include "limn/runtime/decode_options.h"
#include "limn/runtime/device.h"

namespace limn {

class Checkpoint;

class Pipeline {
 public:
  struct FileContents {
    std::string bytes;
  };
  /// An image file by its path or its contents, or an image that is already decoded.
  using Request = std::variant<Path, Image, FileContents>;

  struct Result {
    std::string text;
    std::vector<Hypothesis> hypotheses;  ///< `text` is that of the first.
    AttentionMaps attention;             ///< From the first model that has attention.
    std::string error;                   ///< Why the request could not be read; empty if it could.
    /// Whether prose reached the most tokens before its end. Unless `max_length` was given, a
    /// caption then has only its whole sentences.
    bool is_cut = false;
    int parts = 0;  ///< Into how many a line was split for translation; 0 for an empty one.
    std::vector<Emission> emissions;  ///< Where a line reader saw each symbol.
    int64_t frames = 0;               ///< How many it made of the line.
  };

  /// Loads one model, or an ensemble of several that were trained on the same prepared data. A
  /// model is a checkpoint, a Hugging Face name, or the folder of a transformers model or a PEFT
  /// adapter.
  static Pipeline load(const std::vector<Path>& models, const DeviceSettings& device = {},
                       const LogSink& log = discard_log);
  /// The same, where `progress` watches and may cancel a download. `base_model` says where a
  /// fine-tuned model's base is, if it has moved.
  static Pipeline load(const std::vector<Path>& models, const DeviceSettings& device,
                       const std::shared_ptr<Progress>& progress,
                       const std::string& base_model = "");
  /// Borrows a model, such as one that is being trained.
  explicit Pipeline(Model& model) : models_{&model} {}
  Pipeline(Pipeline&&) = default;
  Pipeline& operator=(Pipeline&&) = delete;
  ~Pipeline() = default;

  /// The usual options, with those that the first model was trained with.
  DecodeOptions default_options() const;

  /// Those with the `given` values in their place. Throws if the models cannot do what these ask.
  DecodeOptions options_with(const FieldValues& given) const;

  /// Throws if the models cannot do what the options ask.
  void require_support(const DecodeOptions& options) const;

  /// Throws, naming the right command, unless this is what the models do.
  void require_task(TaskKind task) const;

  /// Captions pictures, and gives one result for each request. A stop throws Cancelled within one
  /// of the model's layers.
  std::vector<Result> run(std::span<const Request> requests, const DecodeOptions& options,
                          const std::stop_token& stop = {});
  /// The same, but each result is reported, in order, as soon as its batch is done.
  void run(std::span<const Request> requests, const DecodeOptions& options,
           const std::function<void(size_t index, Result)>& report,
           const std::stop_token& stop = {});

  /// Gives one result for each line, which must be UTF-8. A line that is longer than any that the
  /// model has learnt from is translated a sentence at a time.
  std::vector<Result> translate(std::span<const std::string> lines, const DecodeOptions& options,
                                const std::stop_token& stop = {});
  /// The most tokens in a translation, unless `max_length` is given.
  static int64_t longest_translation(int64_t source_tokens);

  /// Gives one result for each line. `runtime/transcript.h` turns it into words and confidences.
  std::vector<Result> transcribe(std::span<const TextLine> lines, const DecodeOptions& options,
                                 const std::stop_token& stop = {});
  /// A line reader's options, with the `given` values of their `line_fields`.
  DecodeOptions line_options(const FieldValues& given,
                             std::shared_ptr<const SymbolNgram> language_model = {}) const;

  const Tokenizer& tokenizer() const;
  int image_size() const;
  const std::vector<Model*>& models() const { return models_; }
  /// Empty for a borrowed model.
  const std::vector<std::shared_ptr<const Checkpoint>>& checkpoints() const { return checkpoints_; }

  // The stages of `run`, for an evaluator that wants the loss too. Each list has an entry for each
  // model.

  /// Any thread may call this one.
  std::vector<Batch> collate(std::span<const Example> examples) const;
  std::vector<Encoded> encode(std::span<const Batch> sources);
  std::vector<Result> decode(std::span<const Encoded> encoded, const DecodeOptions& options);
  /// The sum of the targets' losses under the models' mean probabilities.
  double loss(std::span<const Encoded> encoded, std::span<const TargetRow> targets);

 private:
  Pipeline() = default;
  int max_length(const DecodeOptions& options) const;
  Hypotheses run_search(std::span<const Encoded> encoded, const SearchOptions& options,
                        const SampleSeed& seed);
  std::vector<Result> decode_frames(const Encoded& encoded, const DecodeOptions& options);
  void add_attention(std::span<const Encoded> encoded, std::vector<Result>& results);

  std::unique_ptr<nn::Device> device_;
  std::vector<std::shared_ptr<const Checkpoint>> checkpoints_;
  std::vector<std::unique_ptr<Model>> own_models_;
  std::vector<Model*> models_;
  int threads_ = 0;
};

}  // namespace limn
