#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.h"
#include "limn/bench/benchmark.h"
#include "limn/core/error.h"
#include "limn/data/noise_set.h"
#include "limn/models/open_model.h"
#include "limn/models/registry.h"
#include "limn/process/log.h"
#include "limn/report/progress_display.h"
#include "output.h"
#include "run_flags.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

/// The flags of train that say when things happen in a run, or what it validates and writes.
constexpr std::array kRunFlags{"feature_cache",
                               "cnn_proto",
                               "max_iters",
                               "max_epochs",
                               "finetune_cnn_after",
                               "learning_rate_decay_start",
                               "learning_rate_decay_every",
                               "warmup_iters",
                               "max_warmup_share",
                               "min_epoch_steps",
                               "cosine_decay",
                               "inverse_sqrt_decay",
                               "self_critical_after",
                               "val_images_use",
                               "validate_first",
                               "captions",
                               "images_root",
                               "num_val",
                               "num_test",
                               "train_list",
                               "val_list",
                               "test_list",
                               "strict",
                               "save_checkpoint_every",
                               "patience",
                               "language_eval",
                               "references",
                               "image_column",
                               "caption_column",
                               "prompt_column",
                               "encoding",
                               "meteor_jar",
                               "losses_log_every",
                               "checkpoint_path",
                               "id",
                               "length_penalty",
                               "no_repeat_trigrams",
                               "no_unk"};

/// Adds all of train's flags, so that any recipe can be timed. Returns the fields that change a
/// step.
Fields add_train_flags(Flags& flags, RunFields& targets) {
  Fields used;
  Fields ignored;
  for (FieldGroup& group : targets.groups()) {
    flags.group(group.title);
    for (Field& field : group.fields) {
      if (field.name == "image_size") continue;  // The random data has a flag of that name.
      if (field.name == "cnn_model") field.help = "Weights, or random, or such as random:resnet50";
      const bool is_ignored = std::ranges::count(kRunFlags, field.name) > 0;
      if (!is_ignored) add_fields(flags, {field});
      (is_ignored ? ignored : used).push_back(field);
    }
  }
  flags.group("Accepted for the sake of recipes; they do not change a step");
  add_fields(flags, ignored);
  return used;
}

/// A recipe's second stage can be timed before its first has written the model.
std::shared_ptr<const Checkpoint> find_start(const ChosenRun& run, Progress& progress) {
  const std::string& file = run.settings.start_from;
  if (std::error_code ignored;
      file.empty() || std::filesystem::exists(file, ignored) || is_pretrained(file))
    return find_first_model(run, progress);
  log_warning(
      fmt::format("there is no {} to start from, so the other flags decide the model", file));
  return nullptr;
}

/// Leaves the margin for cropping that NeuralTalk2's 256 and 224 do.
int64_t usual_image_size(const FieldValues& values, const Checkpoint* start) {
  if (start != nullptr) return read_config(*start)->image_size;
  return std::min<int64_t>(std::get<int64_t>(values.at("crop_size")) * 256 / 224, kMaxImageSize);
}

std::vector<std::string> parse_jobs(const std::string& list) {
  std::vector<std::string> jobs;
  std::istringstream names(list);
  for (std::string name; std::getline(names, name, ',');) jobs.push_back(name);
  const auto known = [](const std::string& job) {
    return std::ranges::count(benchmark_jobs(), job) > 0;
  };
  if (!jobs.empty() && std::ranges::all_of(jobs, known)) return jobs;
  throw UsageError(fmt::format("--jobs takes some of {}, with commas between, not '{}'",
                               fmt::join(benchmark_jobs(), ", "), list));
}

void print_ops(const JobResult& result) {
  constexpr size_t kCostliestShown = 8;
  std::vector<OpTotal> without_shapes = result.ops;
  for (OpTotal& each : without_shapes) each.op.resize(each.op.find('('));
  std::vector<OpTotal> rows = add_up(without_shapes);
  std::copy_n(result.ops.begin(), std::min(kCostliestShown, result.ops.size()),
              std::back_inserter(rows));
  for (const OpTotal& row : rows) {
    const std::string floor =
        result.floor_seconds ? fmt::format(", floor {:8.3f}", 1e3 * row.floor_seconds) : "";
    print_line(
        fmt::format("  {:10.3f} ms{} {:4} x {}", 1e3 * row.seconds, floor, row.calls, row.op));
  }
}

void print_job(const JobResult& result, int64_t batch_size, std::string_view unit) {
  const double step = result.seconds / result.steps;
  const std::string floor =
      result.floor_seconds ? fmt::format(", floor {:.1f} ms ({:.0f}%)", 1e3 * *result.floor_seconds,
                                         100 * *result.floor_seconds / step)
                           : "";
  print_line(fmt::format("{:<13}{:6.1f} {} a second {:10.3f} ms a step{}", result.name,
                         batch_size / step, unit, 1e3 * step, floor));
  print_ops(result);
}

nlohmann::json to_json(const Peak& peak) {
  return {{"processor", peak.processor},
          {"gflop_per_s", peak.operations_per_second / 1e9},
          {"integer_gop_per_s", peak.integer_operations_per_second / 1e9},
          {"gb_per_s", peak.bytes_per_second / 1e9}};
}

nlohmann::json to_json(const JobResult& result, int64_t batch_size, std::string_view unit) {
  nlohmann::json ops = nlohmann::json::array();
  for (const OpTotal& each : result.ops) {
    ops.push_back({{"op", each.op}, {"calls", each.calls}, {"ms", 1e3 * each.seconds}});
    if (result.floor_seconds) ops.back()["floor_ms"] = 1e3 * each.floor_seconds;
  }
  return {
      {fmt::format("{}_per_s", unit), batch_size * result.steps / result.seconds},
      {"step_ms", 1e3 * result.seconds / result.steps},
      {"floor_ms", result.floor_seconds ? nlohmann::json(1e3 * *result.floor_seconds) : nullptr},
      {"steps", result.steps},
      {"gigabytes", result.bytes > 0 ? nlohmann::json(result.bytes / 1e9) : nullptr},
      {"ops", ops}};
}

nlohmann::json to_json(const TimedModel& model) {
  return {{"encoder", model.outline.encoder},
          {"decoder", model.outline.decoder},
          {"cnn_parameters", model.parameters.cnn},
          {"lm_parameters", model.parameters.language_model}};
}

}  // namespace

void bench(const Arguments& arguments) {
  const FieldValues own_defaults{{"input_h5", ""}, {"input_json", ""}, {"cnn_model", "random"}};
  RunFields targets;
  assign(targets.fields(), own_defaults);
  BenchmarkOptions options{.seconds = 5};
  NoiseSet noise;
  std::string jobs = "loader,caption,cached,frozen,finetune";
  int64_t beam_size = 3;
  bool json = false;
  Flags flags("bench",
              "Times the loader, captioning and each kind of training step, loading included.");
  flags.add("jobs", &jobs,
            "What to time. There are also features, and self_critical, which a recipe with that "
            "stage adds. Parallel text and lines have loader and train");
  flags.most_used({"config", "jobs", "seconds", "json"});
  flags.add("seconds", &options.seconds, "For each job, after warming up").between(0, 86400);
  flags.add("by_op", &options.by_op, "Also time each operation of one step");
  flags.add("beam_size", &beam_size, "For the caption job").between(1, 1000);
  flags.add("json", &json, "Print the result as one JSON object");
  flags.group("Random data, written to a temporary folder unless --input_h5 is given");
  flags.add("num_images", &noise.image_count, "How many images").between(1, 10'000'000);
  flags.add("image_size", &noise.image_size, "Their side (default 8/7 of --crop_size)")
      .between(1, kMaxImageSize);
  flags.add("vocab_size", &noise.vocabulary_size, "How many words").between(1, 1'000'000);
  const Fields of_step = add_train_flags(flags, targets);
  flags.example("limn bench --config coco-best");
  flags.example("limn bench --jobs frozen,finetune --by_op");
  if (!flags.parse(arguments)) return;
  const FieldValues all = values_of(targets.fields());
  if (!flags.given("jobs") && std::get<int64_t>(all.at("self_critical_after")) >= 0)
    jobs += ",self_critical";
  const FieldValues given = given_values(flags, of_step);
  const FieldValues defaults = task_defaults(flags, of_step, given);
  if (!flags.given("jobs") && !defaults.empty()) jobs = "loader,train";
  options.jobs = parse_jobs(jobs);
  options.beam_size = static_cast<int>(beam_size);
  const std::unique_ptr<Progress> progress = make_progress_display();
  ChosenRun run = choose_run({given, defaults}, *progress);
  run.values.insert(own_defaults.begin(), own_defaults.end());
  DataSettings& data = run.settings.data;
  assign(data.fields(), run.values);
  if (data.input_h5.empty() != data.input_json.empty())
    throw UsageError("--input_h5 and --input_json go together");
  options.start_from = find_start(run, *progress);
  if (!options.start_from) use_random_twin(run.values);
  if (!flags.given("image_size"))
    noise.image_size = usual_image_size(all, options.start_from.get());

  const std::unique_ptr<nn::Device> device = open_device(run.settings.device, log_message);
  const TemporaryFolder folder;
  options.folder = folder.path();
  if (data.input_h5.empty()) {
    if (default_config(to_string(all.at("model_type")))->task != TaskKind::kCaption)
      throw UsageError(
          "only a captioner is timed on random data; give --input_h5 and --input_json");
    data.input_h5 = folder.path() / "data.h5";
    data.input_json = folder.path() / "data.json";
    write_noise_set(noise, data.input_h5, data.input_json);
  }
  const std::unique_ptr<const Task> task = open_task(data);
  require_trainable(run, *task);
  const std::string_view unit = terms_of(task->kind()).unit;
  const int64_t batch_size = run.settings.step.batch_size;

  const std::optional<Peak>& peak = options.peak = device->backend().measure_peak();
  if (!json) {
    print_line(fmt::format("{}, batch {}", device->info().name, batch_size));
  }
  if (!json && peak) {
    print_line(fmt::format("{}: at most {:.0f} GFLOP/s, {:.0f} GOP/s in int8 and {:.0f} GB/s",
                           peak->processor, peak->operations_per_second / 1e9,
                           peak->integer_operations_per_second / 1e9,
                           peak->bytes_per_second / 1e9));
  }
  nlohmann::json results = nlohmann::json::object();
  const std::optional<TimedModel> model =
      run_benchmark(*device, *task, run, options, *progress, [&](const JobResult& result) {
        results[result.name] = to_json(result, batch_size, unit);
        if (!json) print_job(result, batch_size, unit);
      });
  if (!json && model) {
    print_line(
        fmt::format("{}, in {}", describe(model->outline, model->parameters), model->precision));
  }
  if (!json) return;
  print_json({{"device", device->info().name},
              {"precision", model ? model->precision : to_string(device->precision())},
              {"batch_size", batch_size},
              {"micro_batch", model ? model->micro_batch : run.settings.step.micro_batch},
              {"model", model ? to_json(*model) : nullptr},
              {"peak", peak ? to_json(*peak) : nullptr},
              {"jobs", results}});
}

}  // namespace limn::cli
