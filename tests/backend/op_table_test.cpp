#include "backend/ops/op_test.h"
#include "support/backends.h"

namespace limn::test {
namespace {

std::vector<Target> targets() {
  std::vector<Target> all{{"emulated", kF32}, {"emulated", kBf16}, {"emulated", kF16},
                          {"gpu", kF32},      {"gpu", kBf16},      {"gpu", kF16}};
  for (const std::string& name : cpu_targets()) all.push_back({name, kF32});
  return all;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(On, OpTest, ::testing::ValuesIn(targets()),
                         ::testing::PrintToStringParamName());

}  // namespace limn::test
