#include "limn/doctor/check.h"

#include <algorithm>

#include "limn/core/error.h"
#include "limn/process/log.h"

namespace limn::doctor {
namespace {

void append(std::string& text, const std::string& more) {
  text += (text.empty() ? "" : "; ") + more;
}

}  // namespace

std::string to_string(Status status) {
  return status == Status::kOk ? "ok" : status == Status::kWarn ? "warn" : "fail";
}

Check& Check::note(const std::string& fact) {
  append(detail, fact);
  return *this;
}

Check& Check::warn(const std::string& fault, const std::string& advice) {
  status = std::max(status, Status::kWarn);
  if (remedy.find(advice) == std::string::npos) append(remedy, advice);
  return note(fault);
}

Check& Check::fail(const std::string& fault, const std::string& advice) {
  status = Status::kFail;
  return warn(fault, advice);
}

void enforce(const Check& check) {
  const std::string message = check.detail + "; " + check.remedy;
  if (check.status == Status::kFail) throw Error(message);
  if (check.status == Status::kWarn) log_warning(message);
}

}  // namespace limn::doctor
