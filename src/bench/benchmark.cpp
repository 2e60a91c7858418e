#include "limn/bench/benchmark.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "limn/core/random.h"
#include "limn/data/training_stream.h"
#include "limn/process/interrupt.h"
#include "limn/runtime/pipeline.h"
#include "limn/train/feature_extraction.h"
#include "limn/train/loader.h"
#include "limn/train/reward.h"
#include "limn/train/self_critic.h"
#include "limn/train/trainer.h"

namespace limn {
namespace {

constexpr int64_t kEndless = std::numeric_limits<int32_t>::max();

using Action = std::function<void()>;

/// Steps for at least that long and that often, then waits for them all.
JobResult time_steps(double seconds, int64_t least, const Action& step, const Action& finish) {
  const auto began = std::chrono::steady_clock::now();
  const auto elapsed = [&] {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  };
  JobResult result;
  for (; result.steps < least || elapsed() < seconds; ++result.steps) {
    throw_if_interrupted();
    step();
  }
  finish();
  result.seconds = elapsed();
  return result;
}

double floor_of(const TimedOp& timed, const Peak& peak) {
  const size_t bytes = ops::bytes_touched(timed.op);
  return std::max(timed.operations / (timed.in_integers ? peak.integer_operations_per_second
                                                        : peak.operations_per_second),
                  (bytes - std::min(bytes, peak.cache_bytes)) / peak.bytes_per_second);
}

/// Makes a run's settings describe the jobs, so that the memory is planned for them.
ChosenRun with_jobs(ChosenRun run, const std::vector<std::string>& jobs) {
  // One trainer serves every job, and the iteration tells it whether to fine-tune.
  run.settings.optimizer.finetune_cnn_after =
      std::ranges::count(jobs, "finetune") > 0 ? kEndless : -1;
  run.settings.schedule.self_critical_after =
      std::ranges::count(jobs, "self_critical") > 0 ? 0 : -1;
  run.settings.validation.val_images_use = 0;
  return run;
}

class Benchmark {
 public:
  Benchmark(nn::Device& device, const Task& task, const ChosenRun& run,
            const BenchmarkOptions& options, Progress& progress)
      : device_(device),
        task_(task),
        options_(options),
        progress_(progress),
        plan_(plan_run(with_jobs(run, options.jobs), options.start_from, task, progress)) {}

  std::optional<TimedModel> model() const {
    if (!model_) return std::nullopt;
    return TimedModel{model_->config().outline(), count_parameters(*model_),
                      plan_.settings.step.micro_batch, model_->parameters().precision_name()};
  }

  JobResult run(const std::string& job) {
    if (job == "loader") return time_loader();
    if (job != "train" && task_.pictures() == nullptr)
      throw UsageError(fmt::format("the job {} needs pictures; give ``jobs`` loader,train", job));
    if (!model_) {
      plan_ = fit_to_memory(plan_, device_, task_);
      model_ = plan_.model.build(device_, group_rules(plan_.optimizer_rules()));
      trainer_.emplace(
          *model_, plan_.optimizer_rules(),
          Trainer::Options{plan_.settings.step.seed, plan_.settings.step.label_smoothing});
    }
    if (job == "features") return time_features();
    if (job == "caption") return time_captions();
    if (job == "train" || job == "frozen" || job == "finetune")
      return time_training(job == "finetune" ? kEndless : 0, {});

    if (!cache_) {
      cache_.emplace(random_features());
      features_ = keep_on_device(*cache_, pictures(), device_, plan_.memory.spare());
    }
    const ImageSource source{&*cache_, features_.tensor()};
    if (job == "cached") return time_training(0, source);
    SelfCritic critic(*model_, plan_.settings.step,
                      Reward(pictures(), model_->config().tokenizer.get()));
    return time_training(0, source, &critic);
  }

 private:
  const Dataset& pictures() const { return *task_.pictures(); }

  /// The first steps make plans, graphs and packed weights, and are not counted.
  JobResult measure(const Action& step, const Action& finish) const {
    time_steps(0, 2, step, finish);
    time_steps(options_.seconds / 4, 0, step, finish);
    return time_steps(options_.seconds, 2, step, finish);
  }

  /// Adds what further steps show. The ops are those of the last.
  void profile_steps(const Action& step, JobResult& result) const {
    if (!options_.by_op && !options_.peak) return;
    // Batches of lines or sentences differ in size, and the floor is compared with a mean time.
    const int64_t steps = task_.pictures() != nullptr ? 1 : std::min<int64_t>(result.steps, 32);
    std::vector<OpTotal> calls;
    double floor = 0;
    // Each op of a replayed graph would go untimed.
    model_->search_graphs().set_enabled(false);
    for (int64_t i = 0; i < steps; ++i) {
      calls.clear();
      for (const TimedOp& each : device_.backend().time_ops(step)) {
        const double least = options_.peak ? floor_of(each, *options_.peak) : 0;
        calls.push_back({ops::describe(each.op), 1, each.seconds, least});
        floor += least;
        result.bytes += ops::bytes_touched(each.op);
      }
    }
    model_->search_graphs().set_enabled(true);
    result.bytes /= steps;
    if (options_.by_op) result.ops = add_up(calls);
    if (options_.peak) result.floor_seconds = floor / static_cast<double>(steps);
  }

  Loader loader(const Model& model, const ImageSource& source) const {
    return {model,
            task_,
            plan_.settings.step,
            parse_augmentation(plan_.settings.data.augment),
            {0, kEndless},
            [source](int64_t) { return source; }};
  }

  JobResult time_loader() const {
    // Collating needs no weights, so none are allocated.
    const std::unique_ptr<Model> declared = plan_.model.config->declare(device_);
    Loader batches = loader(*declared, {});
    return measure([&] { batches.next(); }, [] {});
  }

  JobResult time_training(int64_t iteration, const ImageSource& source,
                          SelfCritic* critic = nullptr) {
    Loader batches = loader(*model_, source);
    const auto finish_all_but = [&](int64_t count) {
      while (trainer_->steps_under_way() > count) {
        // Steps that never update would look faster than they are. Overflows end in the warm-up.
        if (trainer_->finish_step().diverged())
          throw Error("a step diverged; lower the learning rate");
      }
    };
    const auto step = [&] {
      StepBatch batch = batches.next();
      if (critic != nullptr) batch = critic->roll_out(std::move(batch), iteration);
      trainer_->start_step(batch, iteration++);
      finish_all_but(trainer_->pipeline_depth());
    };
    JobResult result = measure(step, [&] { finish_all_but(0); });
    trainer_->use_graphs(false);
    profile_steps(step, result);
    finish_all_but(0);
    trainer_->use_graphs(true);
    return result;
  }

  JobResult time_captions() const {
    Pipeline pipeline(*model_);
    const int64_t size = plan_.settings.step.at_once();
    const int64_t parts = ceil_div(plan_.settings.step.batch_size, size);
    TrainingStream stream(pictures(), {});
    Prefetcher<std::vector<Batch>> batches(
        kEndless,
        [&](int64_t index) {
          const int64_t left = plan_.settings.step.batch_size - index % parts * size;
          return pipeline.collate(stream.read(index * size, std::min(size, left)));
        },
        kLoaderThreads);
    const auto step = [&] {
      for (int64_t part = 0; part < parts; ++part)
        pipeline.decode(pipeline.encode(batches.next()),
                        {.beam_size = options_.beam_size, .no_unk = false});
    };
    JobResult result = measure(step, [] {});
    profile_steps(step, result);
    return result;
  }

  /// The encoder alone, as it fills a feature cache.
  JobResult time_features() const {
    require_features(*model_);
    const int64_t size = plan_.settings.step.batch_size;
    const int64_t at_once = plan_.settings.step.at_once();
    const std::vector<Example> examples = TrainingStream(pictures(), {}).read(0, size);
    const auto step = [&] {
      for (int64_t part = 0; part < ceil_div(size, at_once); ++part)
        model_->extract_features(
            model_->collate_sources(batch_of<Example>(examples, part, at_once), {}));
    };
    JobResult result = measure(step, [] {});
    profile_steps(step, result);
    return result;
  }

  /// Their values make no difference to the time, and computing real ones would take a CPU minutes.
  FeatureCache random_features() const {
    std::vector<float> features(require_features(*model_).size());
    FeatureCache cache(options_.folder / "features", pictures(), feature_sizes(*model_), {},
                       progress_);
    Random random(0, "features");
    for (const int64_t image : cache.images()) {
      throw_if_interrupted();
      random.fill_uniform(features, 1);
      cache.write(image, features);
    }
    return cache;
  }

  nn::Device& device_;
  const Task& task_;
  const BenchmarkOptions& options_;
  Progress& progress_;
  RunPlan plan_;
  std::unique_ptr<Model> model_;
  Buffer features_;
  std::optional<Trainer> trainer_;
  std::optional<FeatureCache> cache_;
};

}  // namespace

std::vector<OpTotal> add_up(const std::vector<OpTotal>& parts) {
  std::map<std::string, OpTotal> by_name;
  for (const OpTotal& part : parts) {
    OpTotal& total = by_name[part.op];
    total = {part.op, total.calls + part.calls, total.seconds + part.seconds,
             total.floor_seconds + part.floor_seconds};
  }
  std::vector<OpTotal> totals;
  totals.reserve(by_name.size());
  for (const auto& entry : by_name) totals.push_back(entry.second);
  std::ranges::sort(totals, std::greater(), &OpTotal::seconds);
  return totals;
}

const std::vector<std::string>& benchmark_jobs() {
  // Captions come before training, which teaches the model to end them early. Fine-tuning comes
  // last, since an encoder that has been unfrozen stays so.
  static const std::vector<std::string> jobs{"loader",        "features", "caption", "cached",
                                             "self_critical", "train",    "frozen",  "finetune"};
  return jobs;
}

std::optional<TimedModel> run_benchmark(nn::Device& device, const Task& task, const ChosenRun& run,
                                        const BenchmarkOptions& options, Progress& progress,
                                        const std::function<void(const JobResult&)>& report) {
  Benchmark benchmark(device, task, run, options, progress);
  for (const std::string& job : benchmark_jobs()) {
    if (std::ranges::count(options.jobs, job) == 0) continue;
    JobResult result = benchmark.run(job);
    result.name = job;
    report(result);
  }
  return benchmark.model();
}

}  // namespace limn
