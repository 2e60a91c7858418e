#include "limn/eval/transcription.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/image/text_line.h"
#include "limn/process/log.h"
#include "limn/train/run_plan.h"
#include "tasks.h"

namespace limn {
namespace {

std::string joined(const Symbols& symbols) { return fmt::format("{}", fmt::join(symbols, "")); }

class LineValidation final : public ValidationSet {
 public:
  LineValidation(const LineSet& set, const RunPlan& plan)
      : set_(set),
        lines_(set.lines(Split::kVal, plan.settings.validation.val_images_use)),
        alphabet_(dynamic_cast<const Alphabet&>(*plan.model.config->tokenizer)),
        options_{.beam_size = 1, .batch_size = plan.settings.step.at_once()},
        is_scored_(plan.settings.validation.language_eval),
        basis_{"val", std::ssize(lines_), "greedy", TokenizerKind::kWord, TaskKind::kTranscribe} {}

  const ScoreBasis& basis() const override { return basis_; }
  std::string metric() const override { return is_scored_ ? "CER" : ""; }
  ImageId id(int64_t example) const override { return lines_[example].name; }

  uint64_t hash() const override {
    uint64_t sum = 0;
    for (const PreparedLine& line : lines_) {
      uint64_t own = hash_text(line.hash);
      for (const std::string& symbol : line.symbols) own = hash_text(symbol, own);
      sum += own;
    }
    return sum;
  }

  Shown show(int64_t example) const override {
    const PreparedLine& line = lines_[example];
    return {line.name, to_picture(set_.read(line)), "", {joined(line.symbols)}};
  }

  std::string readable(const std::string& output) const override {
    return joined(alphabet_.parse(output));
  }

  Evaluation evaluate(Model& model, int64_t first, int64_t count, const FeatureCache* /*cache*/,
                      Progress& progress) const override {
    Pipeline pipeline(model);
    return limn::evaluate(pipeline, set_, lines_.subspan(first, count), options_, progress);
  }

  Metrics score(std::span<const Prediction> predictions, Progress& /*progress*/) const override {
    return score_transcripts(lines_, predictions, alphabet_).metrics();
  }

  void review(const Evaluation& evaluation, const RunState& state) const override {
    if (!state.val_loss_history.empty() ||
        !std::ranges::all_of(evaluation.predictions, &std::string::empty, &Prediction::caption))
      return;
    log_info("the model writes nothing yet, which is usual for the first few hundred steps of CTC");
  }

 private:
  const LineSet& set_;
  std::span<const PreparedLine> lines_;
  const Alphabet& alphabet_;
  DecodeOptions options_;
  bool is_scored_;
  ScoreBasis basis_;
};

class Transcription final : public Task {
 public:
  explicit Transcription(const DataSettings& data) : set_(data.input_h5, data.input_json) {}

  TaskKind kind() const override { return TaskKind::kTranscribe; }
  int64_t size(Split split) const override { return std::ssize(set_.lines(split)); }
  std::string fingerprint() const override { return "lines with the id " + set_.id(); }

  std::string describe(bool /*with_labels*/) const override {
    const PreparedLine& widest =
        *std::ranges::max_element(set_.lines(Split::kTrain), {}, &PreparedLine::shape);
    return fmt::format(
        "{} train, {} val and {} test lines; {} symbols; the widest is {} by {} pixels ({})",
        size(Split::kTrain), size(Split::kVal), size(Split::kTest), set_.alphabet()->size() - 1,
        widest.width, widest.height, escape_controls(widest.name));
  }

  DataSummary summary(const RunSettings& settings) const override {
    return summarize(set_, settings.validation.val_images_use);
  }

  void require_support(const ChosenRun& run) const override {
    refuse_settings(run,
                    {"feature_cache", "seq_per_img", "self_critical_after", "finetune_cnn_after",
                     "references", "meteor_jar", "label_smoothing", "cnn_optim",
                     "cnn_learning_rate", "cnn_weight_decay", "length_penalty"},
                    set_.h5_file().string() + " has lines of text");
    const auto wanted = parse_augmentation(run.settings.data.augment);
    if (wanted.flip || wanted.crop)
      throw UsageError(
          "``augment`` crop and flip would spoil writing; lines take distort, or none");
  }

  Costs costs() const override { return {.epoch = size(Split::kTrain)}; }

  std::unique_ptr<Batching> batching(const StepSettings& step) const override {
    return std::make_unique<EqualBatches>(size(Split::kTrain), step.batch_size);
  }

  Reader reader(const StepSettings& step, const Augmentation& /*augmentation*/,
                const Tokenizer& tokenizer) const override {
    std::vector<double> shapes;
    for (const PreparedLine& line : set_.lines(Split::kTrain)) shapes.push_back(line.shape());
    return [this, &alphabet = dynamic_cast<const Alphabet&>(tokenizer),
            order = PooledOrder(shapes, step.batch_size, step.seed)](
               int64_t position, int64_t count, const ImageSource&) {
      std::vector<Example> examples;
      for (const int64_t index : order.examples_at(position, count)) {
        examples.push_back(example_of(set_, set_.lines(Split::kTrain)[index], alphabet));
        examples.back().index = index;
        examples.back().position = position++;
      }
      return examples;
    };
  }

  void size_work(const RunSettings& settings, Workload& work) const override {
    work.step.seq_per_img = 1;
    work.val_target_counts.assign(
        set_.lines(Split::kVal, settings.validation.val_images_use).size(), 1);
  }

  std::unique_ptr<ValidationSet> validation_set(const RunPlan& plan) const override {
    return std::make_unique<LineValidation>(set_, plan);
  }

 private:
  LineSet set_;
};

}  // namespace

std::unique_ptr<Task> open_transcription(const DataSettings& data) {
  return std::make_unique<Transcription>(data);
}

}  // namespace limn
