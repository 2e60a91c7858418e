// One rank is enough for NCCL's calls, their streams and their place between graphs.
#include "limn/core/error.h"
#include "support/backends.h"
#include "support/variable.h"

namespace limn::test {
namespace {

class AllReduces : public BackendTest {
 protected:
  void SetUp() override {
    if (!built_with_nccl()) GTEST_SKIP() << "this build has no NCCL";
    BackendTest::SetUp();
  }

  std::unique_ptr<Collective> connect(const std::string& library) const {
    const ScopedVariable chosen("LIMN_NCCL_LIBRARY", library);
    return backend().connect(
        {.broadcast = [](auto) {}, .give_up = [](const auto& cause) { ADD_FAILURE() << cause; }});
  }
};

TEST_P(AllReduces, TakeTheirTurnAmongOpsAlsoInACapturedGraph) {
  std::unique_ptr<Collective> collective;
  try {
    collective = connect(GetParam() == "emulated" ? emulated_module() : "");
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("(NCCL), which was not found") ==
        std::string_view::npos)
      throw;
    GTEST_SKIP() << error.what();
  }
  const Buffer buffer(backend(), DType::kFloat32, {2, 3});
  const Tensor one = buffer.tensor().slice(0, 1);
  const Tensor total = buffer.tensor().slice(1, 1);
  backend().upload(std::vector<float>{1, 1, 1, 0, 0, 0}, buffer.tensor());
  const auto add_two = [&] {
    backend().run(ops::Copy{.in = one, .out = total, .add = true});
    collective->all_reduce(total);
    collective->wait_for_all_reduces();
    backend().run(ops::Copy{.in = one, .out = total, .add = true});
  };
  add_two();
  const std::unique_ptr<CapturedGraph> graph = backend().capture(add_two);
  graph->replay();
  graph->replay();
  add_two();
  EXPECT_THAT(backend().download<float>(total), ElementsAre(8, 8, 8));
}

TEST_P(AllReduces, AMissingNcclIsNamed) {
  EXPECT_THAT(error_of([&] { connect("libnccl.so.99"); }),
              AllOf(HasSubstr("needs libnccl.so.99 (NCCL)"), HasSubstr("nvidia-nccl")));
}

INSTANTIATE_TEST_SUITE_P(On, AllReduces, ::testing::Values("emulated", "gpu"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace limn::test
