#include "emulator/doubles/calls.h"

#include <fmt/format.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>

namespace limn::emulator {
namespace {

/// "<function>[:<which call, from 1>[:<status>]]". Counting starts when the text changes.
struct FaultPlan {
  std::string text;
  std::string function;
  int64_t calls_left = 0;
  std::optional<int> status;
};

FaultPlan parse_fault_plan(std::string_view text) {
  FaultPlan plan{std::string(text), std::string(text.substr(0, text.find(':'))), 1};
  char* rest = plan.text.data() + plan.function.size();
  if (*rest == ':') plan.calls_left = std::strtoll(rest + 1, &rest, 10);
  if (*rest == ':') plan.status = static_cast<int>(std::strtol(rest + 1, nullptr, 10));
  return plan;
}

[[gnu::destructor]] void write_counts() {
  const std::string file(setting("LIMN_EMULATED_COUNTS"));
  if (file.empty()) return;
  const Counters& c = device().counters;
  std::ofstream{file} << fmt::format(
      R"({{"allocations": {}, "waits": {}, "paces": {}, "graph_launches": {}, )"
      R"("single_launches": {}, "uploaded_bytes": {}, "all_reduces": {}}})",
      c.allocations, c.waits, c.paces, c.graph_launches, c.single_launches, c.uploaded_bytes,
      c.all_reduces);
}

}  // namespace

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

int64_t setting(const char* name, int64_t otherwise) {
  const std::string value(setting(name));
  return value.empty() ? otherwise : std::strtoll(value.c_str(), nullptr, 10);
}

int64_t library_version(std::string_view library, int64_t usual) {
  const std::string_view text = setting("LIMN_EMULATED_LIBRARY");
  if (!text.starts_with(std::string(library) + ':')) return usual;
  return std::strtoll(&text[library.size() + 1], nullptr, 10);
}

std::optional<int> injected_fault(std::string_view function, int usual_status) {
  FaultPlan& plan = lasting<FaultPlan>();
  const std::string_view text = setting("LIMN_EMULATED_FAULT");
  if (text != plan.text) plan = parse_fault_plan(text);
  if (function != plan.function || --plan.calls_left != 0) return std::nullopt;
  return plan.status.value_or(usual_status);
}

void forget_faults() {
  device().fault = cudaSuccess;
  lasting<FaultPlan>() = {};
}

void complain(std::string_view reason) { fmt::print(stderr, "emulated CUDA: {}\n", reason); }

}  // namespace limn::emulator
