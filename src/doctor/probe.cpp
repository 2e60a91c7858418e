#include "probe.h"

#include <algorithm>
#include <cstdlib>

#include "arithmetic.h"
#include "child.h"
#include "gpu.h"
#include "limn/core/error.h"
#include "limn/core/output_folder.h"
#include "limn/doctor/machine.h"
#include "limn/process/log.h"

namespace limn::doctor {
namespace {

void report_failure(int64_t gpuid, const GpuFacts& facts, const Error& error,
                    const Messenger& parent) {
  Check check{"gpu"};
  if (gpuid >= 0 || !facts.name.empty()) {
    parent.report(check.fail(error.what(), "mend that, or train on the CPU with ``gpuid`` -1"));
  } else {
    parent.report(check.warn(error.what(), "until that is mended, limn uses the CPU"));
  }
}

void probe(const Examination& examination, const DeviceSettings& settings,
           const Messenger& parent) {
  parent.begin("gpu");
  const std::vector<CardStatus> cards = read_cards();
  GpuFacts facts;
  std::unique_ptr<nn::Device> device;
  try {
    device = open_gpu(
        settings, {.wants_cudnn_profile = !examination.cudnn_profile.empty(), .log = log_message},
        &facts);
    parent.report(Check{"gpu"}.note(facts.name).note("in " + to_string(device->precision())));
    parent.report(Check{"pinned_memory"}.note("two buffers for uploads were pinned"));
    parent.report(Check{"handles"}.note("cuDNN's and cuBLASLt's were made"));
  } catch (const Error& error) {
    report_failure(settings.gpuid, facts, error, parent);
  }
  if (!facts.name.empty()) {
    parent.report(check_gpu_code(facts));
    parent.report(check_gpu_memory(facts, cards));
    parent.report(check_ecc(facts, cards));
  }
  if (device) {
    parent.begin("arithmetic");
    try {
      parent.report(check_arithmetic(*device, *open_cpu(settings)));
    } catch (const Error& error) {
      parent.report(Check{"arithmetic"}.fail(error.what(), "mend that, or try another card"));
    }
  }
  // Only now has cuDNN loaded its parts.
  if (!facts.libraries.empty()) parent.report(check_libraries(facts));

  if (!device || examination.cudnn_profile.empty()) return;
  parent.begin("cudnn_profile");
  Check saved{"cudnn_profile"};
  if (facts.cudnn_profile.empty())
    return parent.report(saved.warn("this cuDNN has none", "use 9.8 or later"));
  // Every description that cuDNN writes has this key.
  if (const Path& file = examination.cudnn_profile;
      exists(file) && !is_empty(file) && read_file(file).find("deviceVer") == std::string::npos)
    refuse_to_replace(file, "``cudnn_profile``");
  write_file_atomically(examination.cudnn_profile, facts.cudnn_profile);
  parent.report(saved.note("saved in " + examination.cudnn_profile.string()));
}

bool opens_without_cache(const Examination& examination, const DeviceSettings& settings) {
  bool opens = false;
  const auto retry = [&](const Messenger& parent) {
    setenv("CUDA_CACHE_DISABLE", "1", 1);
    open_gpu(settings, {});
    parent.report({});
  };
  run_in_child(retry, examination.time_limit,
               [&](const Check& check) { opens = check.status == Status::kOk; });
  return opens;
}

}  // namespace

bool examine_gpu(const Examination& examination, const DeviceSettings& settings,
                 const Report& report) {
  std::vector<Check> checks;
  run_in_child([&](const Messenger& parent) { probe(examination, settings, parent); },
               examination.time_limit, [&](const Check& check) { checks.push_back(check); });
  const auto gpu = std::ranges::find(checks, "gpu", &Check::name);
  const Status opening = gpu != checks.end() ? gpu->status : Status::kFail;

  // If the GPU works, whatever looks wrong in these checks is at most a warning.
  const auto at_most_a_warning = [&](Check check) {
    if (opening == Status::kOk) check.status = std::min(check.status, Status::kWarn);
    return check;
  };
  report(at_most_a_warning(check_driver(find_driver_library())));
  report(at_most_a_warning(check_visible_devices(settings.gpuid)));
  Check cache = check_jit_cache();
  if (opening == Status::kFail && opens_without_cache(examination, settings)) {
    cache.fail("the GPU starts with this cache turned off, so the cache is at fault",
               "delete that folder, or set CUDA_CACHE_DISABLE=1");
  }
  report(cache);
  std::ranges::for_each(checks, report);
  return opening == Status::kOk;
}

}  // namespace limn::doctor
