// Runs one body of tests on every back end present:
//
//   class Training : public BackendTest {};
//   TEST_P(Training, Learns) { ... backend() ... }
//   LIMN_TEST_ON_EVERY_BACKEND(Training);
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "limn/backend/cpu.h"
#include "support/support.h"

namespace limn::test {

/// Whether this build has the CUDA module and its emulated twins.
bool built_with_cuda();
bool built_with_nccl();
/// For LIMN_CUDA_MODULE in a test of the command line. It exists if `built_with_cuda()`.
Path emulated_module();

/// The CPU with each instruction set that its kernels were compiled for: "cpu_AVX2" and so on.
std::vector<std::string> cpu_targets();

/// Opens "cpu", one of `cpu_targets`, "emulated", "sanitized" (only in a program linked with the
/// sanitizers) or "gpu". All CPU back ends use the instruction set of the last one opened.
std::unique_ptr<Backend> open_backend(const std::string& name,
                                      CpuConvolutions method = CpuConvolutions::kFastest);

/// Why that back end is not on this machine, or nothing if it is. With LIMN_TEST_GPU set, the GPU
/// never counts as absent, so that a card which fails to open fails the tests.
std::string why_absent(const std::string& name);

/// Its parameter names a back end. It is skipped where that one is absent.
class BackendTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;
  Backend& backend() const { return *backend_; }

 private:
  std::unique_ptr<Backend> backend_;
};

}  // namespace limn::test

#define LIMN_TEST_ON_EVERY_BACKEND(suite)                                          \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::Values("cpu", "emulated", "gpu"), \
                           [](const auto& instance) { return instance.param; })

#define LIMN_TEST_ON_EVERY_CPU_TARGET(suite)                              \
  INSTANTIATE_TEST_SUITE_P(On, suite, ::testing::ValuesIn(cpu_targets()), \
                           [](const auto& instance) { return instance.param; })
