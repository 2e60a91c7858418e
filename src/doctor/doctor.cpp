#include "limn/doctor/doctor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <optional>

#include "child.h"
#include "limn/doctor/data.h"
#include "limn/doctor/machine.h"
#include "limn/nn/transfer.h"
#include "limn/process/interrupt.h"
#include "limn/process/process_progress.h"
#include "limn/train/rehearsal.h"
#include "limn/weights/snapshot.h"
#include "probe.h"

namespace limn::doctor {
namespace {

/// For the trial step on a machine that is examined without data.
Blueprint small_model() {
  constexpr int kSide = 32;
  return {.architecture = {.preprocessing = {kSide, kSide},
                           .encoder = random_encoder("vgg16", 0.03, kSide),
                           .decoder = {.input_encoding_size = 32, .rnn_size = 32, .classes = 4}},
          .dropout = {0.5F, 0.5F},
          .vocabulary = Vocabulary({"a", "b", "c"}),
          .max_length = 4,
          .fill_weights = [](Captioner& captioner) {
            for (nn::ParameterGroup* group : captioner.groups()) nn::initialize(*group, 1);
          }};
}

/// The untrained encoder that a model's name suggests.
std::string stand_in_for(std::string name) {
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

Check check_step(nn::Device& device, const Blueprint& blueprint, const TrainSettings& settings,
                 int64_t validation_captions, const Messenger& parent) {
  parent.begin("step");
  Check check{"step"};
  Model model = blueprint.build(device);
  std::vector<std::string> stages;
  rehearse_run(model, settings, validation_captions, [&](const RehearsedStage& stage) {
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
  Doctor(Examination examination, const Report& report)
      : examination_(std::move(examination)),
        request_(examination_.request),
        settings_(request_.settings),
        paths_(settings_.checkpoint_path, settings_.id),
        report_(report) {}

  void examine() {
    // A resumed run's settings say which GPU and which data.
    const bool has_run = attempt("weights", [&] { resumed_ = find_resumed_run(paths_, request_); });
    settings_.debug_sync = true;
    on_gpu_ = settings_.gpuid != -1 && examine_gpu(examination_, report_);
    if (!on_gpu_ && !examination_.cudnn_profile.empty()) {
      report_(Check{"cudnn_profile"}.warn("there is none without a GPU",
                                          "leave out ``cudnn_profile``"));
    }
    report_(check_host_memory(read_host_memory()));
    const bool has_device = on_gpu_ || settings_.gpuid < 0;
    if (!examination_.with_data) {
      if (has_device) in_child([&](const Messenger& parent) { try_small_model(parent); });
      return;
    }
    if (has_run && examine_data() && attempt("weights", [&] { examine_model(); }) && has_device) {
      in_child([&](const Messenger& parent) { try_run(parent); });
    } else {
      report_(check_output(paths_, {}, resumed_ != nullptr));
    }
  }

 private:
  /// The program's own errors name their cause and their remedy.
  bool attempt(const std::string& name, const std::function<void()>& action) const {
    try {
      action();
      return true;
    } catch (const Interrupted&) {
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
    GpuFacts facts;
    auto device =
        on_gpu_ ? examination_.open_gpu(settings_, facts) : examination_.open_cpu(settings_);
    require_precision(*device, settings_);
    return device;
  }

  bool examine_data() {
    if (!attempt("labels", [&] { dataset_.emplace(settings_.input_h5, settings_.input_json); })) {
      return false;
    }
    report_(Check{"labels"}.note(describe(*dataset_)).note("every label and pointer is in range"));
    report_(check_unknown_words(*dataset_));
    attempt("references", [&] { report_(check_references(*dataset_, settings_)); });
    attempt("images", [&] { report_(check_images(*dataset_)); });
    return attempt("splits", [&] {
      require_trainable(*dataset_, settings_, nullptr);
      report_(check_splits(*dataset_));
    });
  }

  void examine_model() {
    require_trainable(*dataset_, settings_, resumed_.get());
    const std::shared_ptr<const Checkpoint> saved = find_first_model(request_, resumed_);
    Check check{"weights"};
    if (settings_.cnn_model.empty()) settings_.cnn_model = default_cnn_model();
    if (!saved && needs_download(settings_.cnn_model)) {
      const std::string name =
          std::exchange(settings_.cnn_model, stand_in_for(settings_.cnn_model));
      check.warn(fmt::format("{} is not downloaded yet, so {} stands in for it here", name,
                             settings_.cnn_model),
                 "train will download it; without a network, give ``cnn_model`` a file");
    }
    ProcessProgress silent;
    blueprint_ = choose_model(request_, saved, *dataset_, silent);
    const Architecture& architecture = blueprint_.architecture;
    check.note(fmt::format("{} from {}, on crops of {} pixels", architecture.encoder.name,
                           saved ? saved->path().string() : settings_.cnn_model,
                           architecture.preprocessing.crop_size));
    if (saved) compare_with_data(check, saved->header());
    report_(check);
    // Captions that are too long for a table have been refused by now.
    const DecoderSpec& decoder = architecture.decoder;
    report_(Check{"positions"}.note(
        decoder.positions > 0
            ? fmt::format("a caption takes up to {} positions, with START, of the {} in the table",
                          dataset_->max_length() + 1, decoder.positions)
            : fmt::format(
                  "a caption takes up to {} positions, with the image and START, and the {} "
                  "decoder has no table of them to overflow",
                  dataset_->max_length() + 2, decoder.name)));
  }

  void compare_with_data(Check& check, const CheckpointHeader& header) const {
    const Vocabulary& words = dataset_->vocabulary();
    check.note("words: " + compare_vocabularies(words, header.vocabulary));
    const auto is_known = [&](const std::string& word) {
      return header.vocabulary.find(word).has_value();
    };
    if (2 * std::ranges::count_if(words.words(), is_known) < words.size()) {
      check.warn("most of the data's words are new to it",
                 "check that ``start_from`` is the right model");
    }
    if (const int size = header.architecture.preprocessing.image_size;
        size != dataset_->image_size()) {
      check.warn(fmt::format("it learnt from images of {} pixels", size),
                 fmt::format("run prepro with ``image_size`` {}", size));
    }
  }

  void try_small_model(const Messenger& parent) const {
    parent.begin("step");
    TrainSettings settings;
    settings.batch_size = 2;
    settings.finetune_cnn_after = 1;
    parent.report(check_step(*open_device(), small_model(), settings, 1, parent)
                      .note("with a small model, since no data was given"));
  }

  void try_run(const Messenger& parent) {
    parent.begin("memory_plan");
    const std::unique_ptr<nn::Device> device = open_device();
    const MemoryPlan plan = plan_memory(*device, blueprint_, *dataset_, settings_);
    parent.report(check_output(paths_, plan, resumed_ != nullptr));
    if (!settings_.feature_cache.empty()) {
      parent.report(check_feature_cache(settings_.feature_cache, *dataset_, plan.feature_bytes));
    }
    Check check{"memory_plan"};
    check.note("the run needs " + plan.summary());
    if (!plan.fits()) {
      return parent.report(
          check.fail("that is with one image at a time", memory_remedy(*device, settings_)));
    }
    if (plan.images_at_once < settings_.images_at_once()) {
      check.warn(fmt::format("that is with {} images at a time, since {} do not fit",
                             plan.images_at_once, settings_.images_at_once()),
                 fmt::format("train will use ``micro_batch`` {} by itself", plan.images_at_once));
    }
    parent.report(check);
    settings_.micro_batch = plan.images_at_once;
    plan.reserve(*device);
    parent.report(check_step(*device, blueprint_, settings_,
                             validation_captions(*dataset_, settings_), parent));
  }

  Examination examination_;
  RunRequest& request_;
  TrainSettings& settings_;
  RunPaths paths_;
  const Report& report_;
  bool on_gpu_ = false;
  std::shared_ptr<const Checkpoint> resumed_;
  std::optional<Dataset> dataset_;
  Blueprint blueprint_;
};

}  // namespace

void examine(Examination examination, const Report& report) {
  Doctor(std::move(examination), report).examine();
}

void warn_of_machine(const DeviceSettings& settings) {
  if (settings.gpuid == -1) return;
  const std::optional<Path> library = find_driver_library();
  std::vector<Check> checks;
  // That there is no driver at all is said when the GPU fails to open.
  if (Check driver = check_driver(library); driver.status == Status::kFail)
    checks.push_back(driver);
  if (library || settings.gpuid >= 0) {
    checks.insert(checks.end(), {check_visible_devices(settings.gpuid), check_jit_cache(),
                                 check_host_memory(read_host_memory())});
  }
  for (Check& check : checks) {
    check.status = std::min(check.status, Status::kWarn);
    enforce(check);
  }
}

}  // namespace limn::doctor
