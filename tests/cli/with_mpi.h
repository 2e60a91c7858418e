// A tiny run on several ranks, under the real mpirun.
#pragma once

#include <csignal>

#include "cli/tiny_run.h"

namespace limn::test {

inline constexpr const char* kAlone = "model_idalone.last.safetensors";

inline int count_of(const std::string& piece, const std::string& text) {
  int count = 0;
  for (size_t at = text.find(piece); at != std::string::npos; at = text.find(piece, at + 1))
    ++count;
  return count;
}

template <class Base>
class WithMpi : public Base {
 protected:
  void SetUp() override {
    if (!exists(build_folder() / "liblimn-mpi.so")) GTEST_SKIP() << "this build has no MPI";
    // Open MPI's names, of versions 4 and 5. Tests run side by side, so no rank is bound to a core.
    this->launch.environment = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                {"PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"},
                                {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                                {"OMPI_MCA_mpi_yield_when_idle", "1"},
                                {"TMPDIR", this->folder.path()}};
    Base::SetUp();
  }

  /// One rank for each command. Each leaves its process id in rank<n>.pid.
  Words mpirun(const std::vector<Words>& commands, const std::vector<Words>& variables = {}) const {
    Words all{"mpirun"};
    for (size_t rank = 0; rank < commands.size(); ++rank) {
      if (rank > 0) all.emplace_back(":");
      all = all + Words{"-n",
                        "1",
                        "sh",
                        "-c",
                        R"(echo $$ >"rank$0.pid" && exec env "$@")",
                        std::to_string(rank)} +
            (rank < variables.size() ? variables[rank] : Words()) + limn_command(commands[rank]);
    }
    return all;
  }
  Words mpirun(int ranks, const Words& flags) const {
    return mpirun(std::vector(ranks, this->train_command(flags)));
  }
  /// Open MPI 5 ends its own messages with a NUL, at which a regular expression would stop.
  static Outcome finish(Process& job) {
    Outcome outcome = job.finish();
    std::erase(outcome.err, '\0');
    return outcome;
  }
  Outcome finish(const Words& command) const {
    Process job(command, this->launch);
    return finish(job);
  }

  Outcome train_on(int ranks, const Words& flags) const {
    Outcome outcome = finish(mpirun(ranks, flags + Words{"--json"}));
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(Json::parse(outcome.out)["ranks"], ranks);
    return outcome;
  }

  pid_t id_of(int rank) const {
    return std::stoi(read_file(this->folder / ("rank" + std::to_string(rank) + ".pid")));
  }
  void signal_rank(int rank, int signal) const { ASSERT_EQ(kill(id_of(rank), signal), 0); }

  void expect_like_one_process() const {
    const Tensors expected = this->read_tensors(kAlone);
    const Tensors found = this->read_tensors(kLast);
    ASSERT_EQ(found.size(), expected.size());
    for (const auto& [name, values] : found) {
      ASSERT_THAT(values, ::testing::Pointwise(::testing::FloatNear(1e-5), expected.at(name)))
          << name;
    }
    const Json one = this->read_json("model_idalone.json");
    const Json many = this->read_json("model_id.json");
    for (const char* history : {"loss_history", "reward_history", "val_loss_history"}) {
      for (const auto& point : one[history].items())
        EXPECT_NEAR(many[history].at(point.key()), point.value(), 1e-5) << history;
    }
    EXPECT_EQ(many["val_predictions"], one["val_predictions"]);
  }
};

using Ranks = WithMpi<TinyRun>;

class RanksOnDevice : public WithMpi<TinyRunOnEveryDevice> {
 protected:
  void SetUp() override {
    WithMpi::SetUp();
    if (IsSkipped() || GetParam() == "cpu") return;
    if (!built_with_nccl()) GTEST_SKIP() << "this build has no NCCL";
    if (GetParam() == "gpu" && run({"doctor", "--gpuid=1"}).status != 0)
      GTEST_SKIP() << "it needs two cards";
    if (GetParam() == "gpu") return;
    launch.environment["LIMN_NCCL_LIBRARY"] = emulated_module();
    launch.environment["LIMN_EMULATED_DEVICES"] = "2";
  }
};

}  // namespace limn::test
