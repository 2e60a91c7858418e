#include "limn/doctor/doctor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "child.h"
#include "limn/doctor/data.h"
#include "limn/doctor/machine.h"
#include "limn/models/open_model.h"
#include "limn/models/pretrained_encoder.h"
#include "limn/process/interrupt.h"
#include "limn/process/process_progress.h"
#include "limn/train/run_data.h"
#include "limn/train/run_plan.h"
#include "limn/weights/snapshot.h"
#include "probe.h"

namespace limn::doctor {
namespace {

bool describes_a_run(const RunRequest& request) {
  FieldValues of_run = request.given;
  DeviceSettings device;
  for (const Field& field : device.fields()) of_run.erase(field.name);
  return !of_run.empty() || request.resume;
}

/// For the trial step on a machine that is examined without data.
ModelBuilder small_model() {
  constexpr int64_t kSide = 32;
  Progress silent;
  return new_model(
      {{"cnn_model", "random"},
       {"cnn_width", 0.03},
       {"crop_size", kSide},
       {"input_encoding_size", kSide},
       {"rnn_size", kSide},
       {"frequency_bias", int64_t{0}}},
      {.vocabulary = Vocabulary({"a", "b", "c"}), .max_length = 4, .image_size = kSide}, 1, silent);
}

/// The untrained encoder that a model's name suggests.
std::string random_twin_of(std::string name) {
  std::erase(name, '-');
  for (const EncoderFamily& family : encoder_families()) {
    for (const std::string& random : family.random_names) {
      std::string bare = random;
      std::erase(bare, '-');
      if (name.find(bare) != std::string::npos) return "random:" + random;
    }
  }
  return "random:vgg16";
}

Check check_step(nn::Device& device, const ModelBuilder& builder, const Workload& work,
                 const Messenger& parent) {
  parent.begin("step");
  Check check{"step"};
  const std::unique_ptr<Model> model = builder.build(device, group_rules(work.rules));
  std::vector<std::string> stages;
  dry_run(*model, work, [&](const DryRunStage& stage) {
    parent.begin("step");
    stages.push_back(stage.name);
    if (stage.finite) return;
    check.fail(stage.name + " gave a NaN or an infinity",
               "check the weights, and the learning rates");
  });
  return check.note(fmt::format("ran on {} at the largest shapes, one operation at a time: {}",
                                device.info().name, fmt::join(stages, ", ")));
}

class Doctor {
 public:
  Doctor(const Examination& examination, const Report& report)
      : examination_(examination),
        run_{.settings = settings_of(examination.request)},
        paths_(run_.settings.output.checkpoint_path, run_.settings.output.id),
        report_(report) {}

  void examine() {
    // A resumed run's settings say which GPU and which data.
    const bool has_run =
        attempt("weights", [&] { run_ = choose_run(examination_.request, without_bar_); });
    device_ = run_.settings.device;
    device_.debug_sync = true;
    on_gpu_ = device_.gpuid != DeviceSettings::kCpu && examine_gpu(examination_, device_, report_);
    if (!on_gpu_ && !examination_.cudnn_profile.empty()) {
      report_(Check{"cudnn_profile"}.warn("there is none without a GPU",
                                          "leave out ``cudnn_profile``"));
    }
    report_(check_host_memory(read_host_memory()));
    const bool has_device = on_gpu_ || device_.gpuid < 0;
    if (!describes_a_run(examination_.request)) {
      if (has_device) in_child([&](const Messenger& parent) { try_small_model(parent); });
      return;
    }
    const bool has_model = has_run && find_model();
    if (has_run && examine_data() && has_model && attempt("weights", [&] { examine_model(); }) &&
        has_device) {
      in_child([&](const Messenger& parent) { try_run(parent); });
    } else {
      report_(check_output(paths_, {}, run_.resumed != nullptr));
    }
  }

 private:
  /// The program's own errors name their cause and their remedy.
  bool attempt(const std::string& name, const std::function<void()>& action) const {
    try {
      action();
      return true;
    } catch (const Cancelled&) {
      throw;
    } catch (const Error& error) {
      report_(Check{name}.fail(error.what(), "mend that, and run limn doctor again"));
      return false;
    }
  }

  void in_child(const std::function<void(const Messenger&)>& body) const {
    // A CPU does not hang, and may well take minutes over a large step.
    run_in_child(body, on_gpu_ ? std::optional(examination_.time_limit) : std::nullopt, report_);
  }

  std::unique_ptr<nn::Device> open_device() const {
    auto device = on_gpu_ ? open_gpu(device_, {.log = log_message}) : open_cpu(device_);
    require_precision(*device, device_);
    return device;
  }

  bool find_model() {
    const std::string& name = run_.settings.start_from;
    if (run_.resumed || !needs_download(name))
      return attempt("weights", [&] { saved_ = find_first_model(run_, without_bar_); });
    report_(Check{"weights"}.warn(
        name + " is not downloaded yet, so no step can be tried",
        "train will download it; without a network, give ``start_from`` a folder"));
    return false;
  }

  /// A run's own data is prepared in a temporary folder, since the doctor changes nothing.
  void open_data() {
    const Path stem =
        run_.settings.data.captions.empty() ? Path() : folder_.emplace().path() / "data";
    const DataSettings data =
        with_prepared_data(run_, stem, saved_.get(), without_bar_).settings.data;
    task_ = open_task(data);
    dataset_ = task_->pictures();
  }

  bool examine_data() {
    if (!attempt("labels", [&] { open_data(); })) return false;
    const bool reads_labels = saved_ ? !saved_->base : !is_pretrained(run_.settings.start_from);
    report_(Check{"labels"}
                .note(task_->describe(reads_labels))
                .note("every label and pointer is in range"));
    if (dataset_ == nullptr) return true;
    if (reads_labels) report_(check_unknown_words(*dataset_));
    attempt("references", [&] { report_(check_references(*dataset_, run_.settings.validation)); });
    attempt("images", [&] { report_(check_images(*dataset_)); });
    return attempt("splits", [&] {
      require_trainable({.settings = run_.settings}, *task_);
      report_(check_splits(*dataset_));
    });
  }

  void examine_model() {
    require_trainable(run_, *task_);
    dataset_ != nullptr ? examine_captioner() : examine_text_model();
  }

  void examine_text_model() {
    plan_ = plan_run(run_, saved_, *task_, without_bar_);
    const ModelOutline model = plan_.model.config->outline();
    report_(Check{"weights"}.note(fmt::format("{} into {}, {}, on {}", model.encoder, model.decoder,
                                              saved_ ? "from " + saved_->path().string() : "new",
                                              model.input)));
    report_(Check{"positions"}.note(
        task_->kind() == TaskKind::kTranscribe
            ? "a line that is too narrow for its transcript is stretched until it fits"
            : "they are computed for each batch, so no table can overflow"));
  }

  void examine_captioner() {
    Check check{"weights"};
    auto& cnn_model = std::get<std::string>(run_.values.try_emplace("cnn_model", "").first->second);
    if (cnn_model.empty()) cnn_model = default_cnn_model();
    if (!saved_ && needs_download(cnn_model)) {
      const std::string name = std::exchange(cnn_model, random_twin_of(cnn_model));
      check.warn(
          fmt::format("{} is not downloaded yet, so {} stands in for it here", name, cnn_model),
          "train will download it; without a network, give ``cnn_model`` a file");
    }

    plan_ = plan_run(run_, saved_, *task_, without_bar_);
    const ModelOutline model = plan_.model.config->outline();
    check.note(fmt::format("{} from {}, on {}", model.encoder,
                           saved_ ? saved_->path().string() : cnn_model, model.input));
    if (saved_) compare_with_data(check, *read_config(*saved_));
    report_(check);

    // Captions that are too long for the model have been refused by now.
    if (const ModelConfig& config = *plan_.model.config; config.tokenizer->is_subword())
      return report_(Check{"positions"}.note(fmt::format(
          "a caption takes up to {} tokens, and none is cut", config.longest_target())));
    report_(Check{"positions"}.note(
        model.positions > 0
            ? fmt::format("a caption takes up to {} positions, with START, of the {} in the table",
                          dataset_->max_length() + 1, model.positions)
            : fmt::format(
                  "a caption takes up to {} positions, with the image and START, and the {} "
                  "decoder has no table of them to overflow",
                  dataset_->max_length() + 2, model.decoder)));
  }

  void compare_with_data(Check& check, const ModelConfig& saved) const {
    const Vocabulary& words = dataset_->vocabulary();
    const bool reads_labels = !saved.tokenizer->is_subword();
    if (reads_labels) check.note("words: " + compare_tokens(words.words(), *saved.tokenizer));
    const auto is_known = [&](const std::string& word) {
      return saved.tokenizer->find(word).has_value();
    };
    if (reads_labels && 2 * std::ranges::count_if(words.words(), is_known) < words.size()) {
      check.warn("most of the data's words are new to it",
                 "check that ``start_from`` is the right model");
    }
    if (const int size = saved.image_size; size != dataset_->image_size()) {
      check.warn(fmt::format("it learnt from images of {} pixels", size),
                 fmt::format("run prepro with ``image_size`` {}", size));
    }
  }

  void try_small_model(const Messenger& parent) const {
    parent.begin("step");
    const ModelBuilder model = small_model();
    Workload work;
    work.step.batch_size = 2;
    work.rules = optimizer_rules({.finetune_cnn_after = 1}, model.config->outline());
    work.fine_tunes_from = 1;
    work.val_target_counts = {1};
    work.decoding.attention_maps = 1;
    parent.report(check_step(*open_device(), model, work, parent)
                      .note("with a small model, since no data was given"));
  }

  void try_run(const Messenger& parent) {
    parent.begin("memory_plan");
    const std::unique_ptr<nn::Device> device = open_device();
    plan_.fit_to(*device);
    Workload work = plan_.workload(*task_);
    const MemoryPlan plan = plan_memory(*device, plan_.model, work, device->backend().free_bytes());
    parent.report(check_output(paths_, plan, run_.resumed != nullptr));
    if (work.caches_features) {
      parent.report(
          check_feature_cache(plan_.settings.data.feature_cache, *dataset_, plan.feature_bytes));
    }
    const TaskTerms terms = terms_of(task_->kind());
    Check check{"memory_plan"};
    check.note("the run needs " + plan.summary());
    if (!plan.fits()) {
      return parent.report(check.fail(fmt::format("that is with one {} at a time", terms.example),
                                      memory_remedy(*device, work)));
    }
    if (plan.at_once < work.step.at_once()) {
      check.warn(fmt::format("that is with {} {} at a time, since {} do not fit", plan.at_once,
                             terms.unit, work.step.at_once()),
                 fmt::format("train will use ``micro_batch`` {} by itself", plan.at_once));
    }
    parent.report(check);
    work.step.micro_batch = plan.at_once;
    plan.reserve(*device);
    parent.report(check_step(*device, plan_.model, work, parent));
  }

  const Examination& examination_;
  ChosenRun run_;
  DeviceSettings device_;
  RunPaths paths_;
  const Report& report_;
  bool on_gpu_ = false;

  ProcessProgress without_bar_;
  std::shared_ptr<const Checkpoint> saved_;
  std::optional<TemporaryFolder> folder_;
  std::unique_ptr<const Task> task_;
  const Dataset* dataset_ = nullptr;  ///< The task's pictures, if it has any.
  RunPlan plan_;
};

}  // namespace

void examine(const Examination& examination, const Report& report) {
  Doctor(examination, report).examine();
}

void warn_of_machine(int64_t gpuid) {
  if (gpuid == DeviceSettings::kCpu) return;
  const std::optional<Path> library = find_driver_library();
  std::vector<Check> checks;
  // That there is no driver at all is said when the GPU fails to open.
  if (Check driver = check_driver(library); driver.status == Status::kFail)
    checks.push_back(driver);
  if (library || gpuid >= 0) {
    checks.insert(checks.end(), {check_visible_devices(gpuid), check_jit_cache(),
                                 check_host_memory(read_host_memory())});
  }
  for (Check& check : checks) {
    check.status = std::min(check.status, Status::kWarn);
    enforce(check);
  }
}

}  // namespace limn::doctor
