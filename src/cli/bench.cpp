#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "commands.h"
#include "device.h"
#include "limn/bench/benchmark.h"
#include "limn/core/error.h"
#include "limn/data/noise_set.h"
#include "limn/report/progress_display.h"
#include "output.h"
#include "shared_flags.h"

namespace limn::cli {
namespace {

/// The flags of train that change what a step costs.
constexpr std::array kTrainFlags{"input_h5",
                                 "input_json",
                                 "cnn_model",
                                 "cnn_width",
                                 "crop_size",
                                 "rnn_size",
                                 "input_encoding_size",
                                 "batch_size",
                                 "micro_batch",
                                 "seq_per_img",
                                 "optim",
                                 "learning_rate",
                                 "cnn_optim",
                                 "cnn_learning_rate",
                                 "decoder",
                                 "num_layers",
                                 "grid_size",
                                 "num_heads",
                                 "feedforward_size",
                                 "augment",
                                 "self_critical_samples"};

void add_train_flags(Flags& flags, TrainSettings& settings) {
  SettingGroup chosen{"As for train"};
  for (const SettingGroup& group : setting_fields()) {
    for (SettingField field : group.fields) {
      if (field.name == "cnn_model") field.help = "Weights, or random, or such as random:resnet50";
      if (std::ranges::count(kTrainFlags, field.name) > 0) chosen.fields.push_back(field);
    }
  }
  add_setting_flags(flags, chosen, settings);
  add_setting_flags(flags, {"Device", device_fields()}, settings);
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

void print_job(const JobResult& result, int64_t batch_size) {
  const double step = result.seconds / result.steps;
  const std::string floor =
      result.floor_seconds ? fmt::format(", floor {:.1f} ms ({:.0f}%)", 1e3 * *result.floor_seconds,
                                         100 * *result.floor_seconds / step)
                           : "";
  print_line(fmt::format("{:<13}{:6.1f} images a second {:10.3f} ms a step{}", result.name,
                         batch_size / step, 1e3 * step, floor));
  print_ops(result);
}

nlohmann::json to_json(const Peak& peak) {
  return {{"processor", peak.processor},
          {"gflop_per_s", peak.operations_per_second / 1e9},
          {"gb_per_s", peak.bytes_per_second / 1e9}};
}

nlohmann::json to_json(const JobResult& result, int64_t batch_size) {
  nlohmann::json ops = nlohmann::json::array();
  for (const OpTotal& each : result.ops) {
    ops.push_back({{"op", each.op}, {"calls", each.calls}, {"ms", 1e3 * each.seconds}});
    if (result.floor_seconds) ops.back()["floor_ms"] = 1e3 * each.floor_seconds;
  }
  return {
      {"images_per_s", batch_size * result.steps / result.seconds},
      {"step_ms", 1e3 * result.seconds / result.steps},
      {"floor_ms", result.floor_seconds ? nlohmann::json(1e3 * *result.floor_seconds) : nullptr},
      {"steps", result.steps},
      {"ops", ops}};
}

}  // namespace

void bench(const Arguments& arguments) {
  TrainSettings settings;
  settings.input_h5.clear();
  settings.input_json.clear();
  settings.cnn_model = "random";
  BenchmarkOptions options{.seconds = 5};
  NoiseSet noise;
  std::string jobs = "loader,caption,cached,frozen,finetune";
  int64_t beam_size = 3;
  bool json = false;
  Flags flags("bench",
              "Times the loader, captioning and each kind of training step, loading included.");
  flags.add("jobs", &jobs, "What to time; there is also self_critical, from cached features");
  flags.add("seconds", &options.seconds, "For each job, after warming up").between(0, 86400);
  flags.add("by_op", &options.by_op, "Also time each operation of one step");
  flags.add("beam_size", &beam_size, "For the caption job").between(1, 1000);
  flags.add("json", &json, "Print the result as one JSON object");
  flags.group("Random data, written to a temporary folder unless --input_h5 is given");
  flags.add("num_images", &noise.image_count, "How many images").between(1, 10'000'000);
  flags.add("image_size", &noise.image_size, "Their side").between(1, kMaxImageSize);
  flags.add("vocab_size", &noise.vocabulary_size, "How many words").between(1, 1'000'000);
  add_train_flags(flags, settings);
  flags.example("limn bench --jobs frozen,finetune --by_op");
  if (!flags.parse(arguments)) return;
  options.jobs = parse_jobs(jobs);
  options.beam_size = static_cast<int>(beam_size);
  if (settings.input_h5.empty() != settings.input_json.empty()) {
    throw UsageError("--input_h5 and --input_json go together");
  }

  const std::unique_ptr<nn::Device> device = open_device(settings);
  const TemporaryFolder folder;
  options.folder = folder.path();
  if (settings.input_h5.empty()) {
    settings.input_h5 = folder.path() / "data.h5";
    settings.input_json = folder.path() / "data.json";
    write_noise_set(noise, settings.input_h5, settings.input_json);
  }
  const Dataset dataset(settings.input_h5, settings.input_json);
  require_trainable(dataset, settings, nullptr);

  const std::string precision = to_string(device->precision());
  const std::optional<Peak>& peak = options.peak = device->backend().measure_peak();
  if (!json) {
    print_line(
        fmt::format("{} in {}, batch {}", device->info().name, precision, settings.batch_size));
  }
  if (!json && peak) {
    print_line(fmt::format("{}: at most {:.0f} GFLOP/s and {:.0f} GB/s", peak->processor,
                           peak->operations_per_second / 1e9, peak->bytes_per_second / 1e9));
  }
  nlohmann::json results = nlohmann::json::object();
  run_benchmark(*device, dataset, settings, options, *make_progress_display(),
                [&](const JobResult& result) {
                  results[result.name] = to_json(result, settings.batch_size);
                  if (!json) print_job(result, settings.batch_size);
                });
  if (!json) return;
  print_json({{"device", device->info().name},
              {"precision", precision},
              {"batch_size", settings.batch_size},
              {"micro_batch", settings.micro_batch},
              {"peak", peak ? to_json(*peak) : nullptr},
              {"jobs", results}});
}

}  // namespace limn::cli
