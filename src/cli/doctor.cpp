#include "limn/doctor/doctor.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "limn/core/error.h"
#include "output.h"
#include "run_flags.h"
#include "spelling.h"

namespace limn::cli {

void run_doctor(const Arguments& arguments) {
  doctor::Examination examination;
  bool json = false;
  double time_limit = 120;
  std::string profile;
  Flags flags("doctor",
              "Checks the machine. Given train's flags, it also checks the data, the weights and "
              "the memory, and tries a step. It changes nothing.");
  flags.add("json", &json, "Print the checks as one JSON object");
  flags.most_used({"captions", "images_root", "input_h5", "input_json", "config", "json"});
  flags.add("time_limit", &time_limit, "Seconds that a GPU has for each check").between(0.001, 1e6);
  flags.add("cudnn_profile", &profile, "Save cuDNN's description of the card in this file");
  flags.example("limn doctor");
  flags.example("limn doctor --input_h5 data.h5 --input_json data.json --finetune_cnn_after 0");
  const std::optional<RunRequest> request = parse_run_flags(flags, arguments);
  if (!request) return;
  examination.request = *request;
  examination.time_limit = std::chrono::duration<double>(time_limit);
  examination.cudnn_profile = profile;

  nlohmann::json checks = nlohmann::json::array();
  int failures = 0;
  doctor::examine(examination, [&](doctor::Check check) {
    check.detail = spell_flags(check.detail);
    check.remedy = spell_flags(check.remedy);
    const std::string status = to_string(check.status);
    failures += check.status == doctor::Status::kFail ? 1 : 0;
    checks.push_back({{"name", check.name},
                      {"status", status},
                      {"detail", check.detail},
                      {"remedy", check.remedy}});
    if (json) return;
    print_line(fmt::format("{:<5}{:<16}{}", status, check.name, check.detail));
    if (!check.remedy.empty()) print_line(fmt::format("{:<21}-> {}", "", check.remedy));
  });
  if (json) print_json({{"checks", checks}});
  if (failures > 0) throw Error(fmt::format("{} of {} checks failed", failures, checks.size()));
}

}  // namespace limn::cli
