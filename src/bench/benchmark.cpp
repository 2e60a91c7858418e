#include "limn/bench/benchmark.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <map>
#include <optional>

#include "limn/core/random.h"
#include "limn/process/interrupt.h"
#include "limn/train/batch_reader.h"
#include "limn/train/cached_features.h"
#include "limn/train/captioning.h"
#include "limn/train/memory_plan.h"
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
  return std::max(timed.operations / peak.operations_per_second,
                  (bytes - std::min(bytes, peak.cache_bytes)) / peak.bytes_per_second);
}

class Benchmark {
 public:
  Benchmark(nn::Device& device, const Dataset& dataset, RunRequest& request,
            const BenchmarkOptions& options, Progress& progress)
      : device_(device),
        dataset_(dataset),
        settings_(request.settings),
        options_(options),
        progress_(progress) {
    // One trainer serves every job, and the iteration tells it whether to fine-tune.
    settings_.finetune_cnn_after = std::ranges::count(options.jobs, "finetune") > 0 ? kEndless : -1;
    settings_.self_critical_after = std::ranges::count(options.jobs, "self_critical") > 0 ? 0 : -1;
    settings_.max_iters = -1;
    settings_.val_images_use = 0;
    settings_.feature_cache.clear();
    blueprint_ = choose_model(request, options.start_from, dataset, progress);
  }

  std::optional<TimedModel> model() const {
    if (!model_.captioner) return std::nullopt;
    return TimedModel{blueprint_.architecture.encoder.name, blueprint_.architecture.decoder.name,
                      model_.captioner->cnn_parameter_count(),
                      model_.captioner->lm_parameter_count()};
  }

  JobResult run(const std::string& job) {
    if (job == "loader") return time_loader();
    if (!model_.captioner) {
      spare_bytes_ = reserve_memory(device_, blueprint_, dataset_, settings_).spare();
      model_ = blueprint_.build(device_);
      trainer_.emplace(model_, settings_);
    }
    if (job == "caption") return time_captions();
    if (job == "frozen" || job == "finetune")
      return time_training(job == "finetune" ? kEndless : 0, {});
    if (!cache_) {
      cache_.emplace(random_features());
      trainer_->use_features(keep_on_device(*cache_, dataset_, device_, spare_bytes_));
    }
    const ImageSource source{&*cache_, trainer_->has_features()};
    if (job == "cached") return time_training(0, source);
    SelfCritic critic(model_, settings_, Reward(dataset_));
    return time_training(0, source, &critic);
  }

 private:
  /// The first steps make plans, graphs and packed weights, and are not counted.
  JobResult measure(const Action& step, const Action& finish) const {
    time_steps(0, 2, step, finish);
    time_steps(options_.seconds / 4, 0, step, finish);
    return time_steps(options_.seconds, 2, step, finish);
  }

  /// Adds what one more step shows.
  void look_inside(const Action& step, JobResult& result) const {
    if (!options_.by_op && !options_.peak) return;
    std::vector<OpTotal> calls;
    double floor = 0;
    for (const TimedOp& each : device_.backend().time_ops(step)) {
      const double least = options_.peak ? floor_of(each, *options_.peak) : 0;
      calls.push_back({ops::describe(each.op), 1, each.seconds, least});
      floor += least;
    }
    if (options_.by_op) result.ops = add_up(calls);
    if (options_.peak) result.floor_seconds = floor;
  }

  BatchReader reader(const ImageSource& source) const {
    return {dataset_, settings_, blueprint_.architecture.preprocessing,
            0,        kEndless,  [source](int64_t) { return source; }};
  }

  JobResult time_loader() const {
    BatchReader batches = reader({});
    return measure([&] { batches.next(); }, [] {});
  }

  JobResult time_training(int64_t iteration, const ImageSource& source,
                          SelfCritic* critic = nullptr) {
    BatchReader batches = reader(source);
    const auto finish_all_but = [&](int64_t count) {
      while (trainer_->steps_under_way() > count) {
        // A step that skips its update would look faster than it is.
        if (!trainer_->finish_step().updated)
          throw Error("a step diverged; lower the learning rate");
      }
    };
    const auto step = [&] {
      Batch batch = batches.next();
      if (critic != nullptr) critic->roll_out(batch, iteration, trainer_->features());
      trainer_->start_step(batch, iteration++);
      finish_all_but(trainer_->pipeline_depth());
    };
    JobResult result = measure(step, [&] { finish_all_but(0); });
    trainer_->set_replaying(false);
    look_inside(step, result);
    finish_all_but(0);
    trainer_->set_replaying(true);
    return result;
  }

  JobResult time_captions() const {
    BatchReader batches = reader({});
    const auto step = [&] {
      decode({&model_, 1}, encode_images({&model_, 1}, batches.next().images),
             {{.beam_size = options_.beam_size}}, 0);
    };
    JobResult result = measure(step, [] {});
    look_inside(step, result);
    return result;
  }

  /// Their values make no difference to the time, and computing real ones would take a CPU minutes.
  FeatureCache random_features() const {
    std::vector<float> features(model_.captioner->feature_size());
    FeatureCache cache(options_.folder / "features", dataset_, feature_sizes(*model_.captioner), {},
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
  const Dataset& dataset_;
  TrainSettings& settings_;
  const BenchmarkOptions& options_;
  Progress& progress_;
  Blueprint blueprint_;
  size_t spare_bytes_ = 0;
  Model model_;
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
  static const std::vector<std::string> jobs{"loader",        "caption", "cached",
                                             "self_critical", "frozen",  "finetune"};
  return jobs;
}

std::optional<TimedModel> run_benchmark(nn::Device& device, const Dataset& dataset,
                                        RunRequest& request, const BenchmarkOptions& options,
                                        Progress& progress,
                                        const std::function<void(const JobResult&)>& report) {
  Benchmark benchmark(device, dataset, request, options, progress);
  for (const std::string& job : benchmark_jobs()) {
    if (std::ranges::count(options.jobs, job) == 0) continue;
    JobResult result = benchmark.run(job);
    result.name = job;
    report(result);
  }
  return benchmark.model();
}

}  // namespace limn
