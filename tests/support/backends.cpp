#include "support/backends.h"

#include <hwy/targets.h>

#include <cstdlib>
#include <map>

#include "limn/backend/cuda.h"
#include "limn/core/error.h"

namespace limn::test {
namespace {

std::map<std::string, int64_t> compiled_targets() {
  std::map<std::string, int64_t> targets;
  for (int64_t left = HWY_TARGETS; left != 0; left &= left - 1) {
    targets[std::string("cpu_") + hwy::TargetName(left & -left)] = left & -left;
  }
  return targets;
}

}  // namespace

std::vector<std::string> cpu_targets() {
  std::vector<std::string> names;
  for (const auto& entry : compiled_targets()) names.push_back(entry.first);
  return names;
}

bool built_with_nccl() {
#ifdef LIMN_HAS_NCCL
  return true;
#else
  return false;
#endif
}

bool built_with_cuda() {
#ifdef LIMN_HAS_CUDA
  return true;
#else
  return false;
#endif
}

Path emulated_module() { return build_folder() / "tests" / "liblimn-cuda-emulated.so"; }

std::unique_ptr<Backend> open_backend(const std::string& name, CpuConvolutions method) {
  if (name.starts_with("cpu")) {
    hwy::SetSupportedTargetsForTest(name == "cpu" ? 0 : compiled_targets().at(name));
    return open_cpu_backend(0, method);
  }
  if (name == "emulated") return open_cuda_backend(emulated_module());
  if (name == "gpu") return open_cuda_backend(build_folder() / "liblimn-cuda.so");
  if (name == "sanitized") {
    return open_cuda_backend(build_folder() / "tests" / "liblimn-cuda-sanitized.so");
  }
  throw Error("no back end is called " + name);
}

std::string why_absent(const std::string& name) {
  if (name == "cpu" || (name == "gpu" && std::getenv("LIMN_TEST_GPU") != nullptr)) return "";
  if (name.starts_with("cpu_")) {
    hwy::SetSupportedTargetsForTest(0);
    return (hwy::SupportedTargets() & compiled_targets().at(name)) != 0 ? ""
                                                                        : "this processor lacks it";
  }
  if (!built_with_cuda()) return "this build has no CUDA";
  try {
    if (name == "gpu") open_backend(name);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void BackendTest::SetUp() {
  const std::string reason = why_absent(GetParam());
  if (!reason.empty()) GTEST_SKIP() << reason;
  backend_ = open_backend(GetParam());
}

}  // namespace limn::test
