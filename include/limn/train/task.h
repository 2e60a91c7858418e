// All that a run knows of its data. A task has the examples, cuts them into batches, and says how
// well a model does on those that are held out.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "limn/data/batching.h"
#include "limn/data/examples.h"
#include "limn/eval/evaluation.h"
#include "limn/train/dry_run.h"
#include "limn/train/run_settings.h"

namespace limn {

struct RunPlan;

/// How many of validation's outputs, from the first, the run's page shows.
constexpr int64_t kShownOutputs = 10;

/// The examples that a run validates on, counted from 0.
class ValidationSet {
 public:
  /// An example as a page shows it.
  struct Shown {
    std::string name;
    std::optional<Image> picture;
    std::string text;  ///< What the model was given to read: a prompt, or a source sentence.
    std::vector<std::string> references;
  };

  virtual ~ValidationSet() = default;

  /// How the scores are measured, and on how many examples.
  virtual const ScoreBasis& basis() const = 0;
  /// The metric that picks the best model. It is empty if the loss does.
  virtual std::string metric() const = 0;
  /// Changes with whatever would change a model's score.
  virtual uint64_t hash() const = 0;
  virtual ImageId id(int64_t example) const = 0;
  virtual Shown show(int64_t example) const = 0;
  /// A prediction as a page shows it.
  virtual std::string readable(const std::string& output) const { return output; }

  virtual Evaluation evaluate(Model& model, int64_t first, int64_t count, const FeatureCache* cache,
                              Progress& progress) const = 0;
  /// Takes a prediction for each example.
  virtual Metrics score(std::span<const Prediction> predictions, Progress& progress) const = 0;
  /// Logs whatever else the outputs show, such as that the model ignores its sources.
  virtual void review(const Evaluation& evaluation, const RunState& state) const = 0;
  /// Adds the scores that another program computes, if `metrics` lacks them.
  virtual void add_external_scores(std::span<const Prediction> /*predictions*/,
                                   Metrics& /*metrics*/) const {}
};

class Task {
 public:
  /// Gives `count` examples of one step, from a position in the training stream on. Any thread may
  /// call it.
  using Reader = std::function<std::vector<Example>(int64_t position, int64_t count,
                                                    const ImageSource& source)>;
  /// In the unit of `batch_size`.
  struct Costs {
    int64_t epoch = 0;
    int64_t largest_example = 1;
  };

  virtual ~Task() = default;

  virtual TaskKind kind() const = 0;
  virtual int64_t size(Split split) const = 0;
  /// One line for the log. `with_labels` is false for a model that brings its own tokenizer.
  virtual std::string describe(bool with_labels) const = 0;
  /// A text that differs between ranks which have different data.
  virtual std::string fingerprint() const = 0;
  /// It refers to this task.
  virtual DataSummary summary(const RunSettings& settings) const = 0;
  /// Throws if the run asks for something that this data cannot give.
  virtual void require_support(const ChosenRun& run) const = 0;

  virtual Costs costs() const = 0;
  virtual std::unique_ptr<Batching> batching(const StepSettings& step) const = 0;
  virtual Reader reader(const StepSettings& step, const Augmentation& augmentation,
                        const Tokenizer& tokenizer) const = 0;
  /// Sets the sizes in `work` that depend on the data.
  virtual void size_work(const RunSettings& settings, Workload& work) const = 0;
  /// It refers to this task and to the plan, and is empty if the run does not validate.
  virtual std::unique_ptr<ValidationSet> validation_set(const RunPlan& plan) const = 0;

  /// The prepared squares, for what only they allow: a feature cache, CIDEr as a reward, and
  /// remembering what a model has seen. Null for a task that has none.
  virtual const Dataset* pictures() const { return nullptr; }
};

/// Opens a prepared data set, for whichever task it was prepared.
std::unique_ptr<Task> open_task(const DataSettings& data);

}  // namespace limn
