// Several ranks under the real mpirun, against one process.
#include <regex>

#include "cli/with_mpi.h"

namespace limn::test {
namespace {

/// Adam would turn the rounding of a gradient near zero into a whole step.
const Words kPlain{"--optim=sgdm",        "--cnn_optim=sgdm",
                   "--learning_rate=0.1", "--cnn_learning_rate=0.01",
                   "--precision=fp32",    "--embedding_dropout=0.2"};

TEST_P(RanksOnDevice, TwoEqualOneAndResumeBitForBit) {
  // Shares of 3 and 2 make two parts and one. All three groups learn from step 3.
  const Words settings = kPlain + Words{"--batch_size=5", "--micro_batch=2",
                                        "--finetune_cnn_after=3", "--feature_cache=features"};
  const std::string log = train_on(2, settings + Words{"--max_iters=6"}).err;
  if (GetParam() != "cpu") {
    EXPECT_THAT(log, AllOf(HasSubstr("use cuda:0 cuda:1"), Not(HasSubstr("--cuda_graphs 0"))));
  }
  train(settings + Words{"--max_iters=6", "--id=alone", "--feature_cache=own"});
  expect_like_one_process();

  train_on(2, settings + Words{"--max_iters=4", "--id=broken"});
  train_on(2, settings + Words{"--max_iters=6", "--id=broken", "--resume"});
  EXPECT_TRUE(read_tensors("model_idbroken.last.safetensors") == read_tensors(kLast));
}

TEST_P(RanksOnDevice, ARankWithNoShareChangesNothing) {
  const Words settings = kPlain + other_architectures()[0] +
                         Words{"--batch_size=1", "--max_iters=3", "--val_images_use=1",
                               "--self_critical_after=0", "--self_critical_learning_rate=0.1"};
  EXPECT_THAT(train_on(2, settings).err, HasSubstr("have no share"));
  train(settings + Words{"--id=alone"});
  expect_like_one_process();
}

LIMN_TEST_ON_EVERY_BACKEND(RanksOnDevice);

TEST_F(Ranks, OneTwoAndThreeLearnAlikeWithEveryArchitecture) {
  std::vector<Words> architectures = other_architectures();
  architectures.emplace_back();
  for (const Words& architecture : architectures) {
    // Self-critical training starts at step 3.
    const Words settings = kPlain + architecture +
                           Words{"--batch_size=4",
                                 "--max_iters=5",
                                 "--finetune_cnn_after=1",
                                 "--self_critical_after=1",
                                 "--self_critical_learning_rate=0.1",
                                 "--grad_clip_norm=0.5"};
    train(settings + Words{"--id=alone"});
    for (const int ranks : {1, 2, 3}) {
      SCOPED_TRACE(ranks);
      EXPECT_EQ(count_of("iteration 5: saved", train_on(ranks, settings).err), 1);
      expect_like_one_process();
    }
  }
}

TEST_F(Ranks, ARunOfTwoResumesOnThreeAndOnOne) {
  const Words settings = kPlain + Words{"--batch_size=2", "--finetune_cnn_after=3", "--resume"};
  train_on(2, settings + Words{"--max_iters=2"});
  train_on(3, settings + Words{"--max_iters=6"});
  train(settings + Words{"--max_iters=7"});
  train(settings + Words{"--max_iters=7", "--id=alone"});
  expect_like_one_process();
}

TEST_F(Ranks, FillTheCacheThatOneProcessWould) {
  const Words settings{"--micro_batch=1", "--max_iters=1", "--decoder=attention"};
  train(settings + Words{"--feature_cache=own"});
  EXPECT_THAT(train_on(2, settings + Words{"--feature_cache=features"}).err,
              HasSubstr("computing 15"));
  const std::string whole = read_file(folder / "own");
  EXPECT_TRUE(read_file(folder / "features") == whole);
  folder.write("features", whole.substr(0, whole.size() * 3 / 4));
  EXPECT_THAT(train_on(3, settings + Words{"--feature_cache=features"}).err,
              HasSubstr("reusing 11 images, computing 4"));
  EXPECT_TRUE(read_file(folder / "features") == whole);
}

TEST_F(Ranks, ASignalToAnyOfThemSavesAndStopsThemAll) {
  for (const auto& [rank, signal] : {std::pair{2, SIGTERM}, {0, SIGINT}, {-1, SIGUSR1}}) {
    const Words settings = kPlain + Words{"--save_checkpoint_every=7", "--learning_rate=0.01"};
    Process job(mpirun(3, settings), launch);
    ASSERT_TRUE(job.wait_for_log("iteration 0: loss"));
    rank < 0 ? job.send(signal) : signal_rank(rank, signal);
    const Outcome outcome = finish(job);
    EXPECT_EQ(outcome.status, 128 + signal) << outcome.err;
    const int iteration = read_metadata(kLast)["iter"];
    EXPECT_EQ(count_of("iteration " + std::to_string(iteration) + " is saved in", outcome.err), 1)
        << outcome.err;

    const Words end{"--max_iters", std::to_string(iteration + 2), "--resume"};
    train_on(3, settings + end);
    train_on(3, settings + end + Words{"--id=whole" + std::to_string(signal)});
    EXPECT_TRUE(read_tensors(kLast) ==
                read_tensors("model_idwhole" + std::to_string(signal) + ".last.safetensors"));
  }
}

TEST_F(Ranks, AKilledRankEndsTheJobAndTheCheckpointHolds) {
  for (const int rank : {1, 0}) {
    Process job(mpirun(3, {"--save_checkpoint_every=2", "--resume"}), launch);
    ASSERT_TRUE(job.wait_for_log(": saved"));
    signal_rank(rank, SIGKILL);
    const Outcome outcome = finish(job);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err + outcome.out,
                AllOf(HasSubstr("rank " + std::to_string(rank)), HasSubstr("signal 9")));
  }
  const int iteration = read_metadata(kLast)["iter"];
  EXPECT_EQ(train({"--resume", "--max_iters", std::to_string(iteration + 1)})["resumed_from"],
            iteration);
}

TEST_F(Ranks, BadDataOnOneRankEndsTheJobWithItsCause) {
  copy(folder / "data.h5", folder / "copy.h5");
  const Words command = train_command({"--save_checkpoint_every=2"});
  Process job(mpirun({command, command + Words{"--input_h5=copy.h5"}}), launch);
  ASSERT_TRUE(job.wait_for_log(": saved"));
  resize_file(folder / "copy.h5", 100);
  const Outcome outcome = finish(job);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, ::testing::ContainsRegex("limn: rank 1 on [^\n]*copy.h5"));
  EXPECT_EQ(eval({})["images"], 5);
}

TEST_F(Ranks, AFailureOfThemAllIsToldOnce) {
  for (const auto& [flag, status, cause] : {std::tuple{"--bach_size=2", 2, "did you mean"},
                                            {"--input_h5=absent", 1, "does not exist"},
                                            {"--learning_rate=1e30", 1, "diverged"}}) {
    const Outcome outcome = finish(mpirun(3, {flag}));
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(count_of(cause, outcome.err), 1) << outcome.err;
  }
}

TEST_F(Ranks, ThatDifferAreRefused) {
  const Words command = train_command({"--max_iters=1"});
  const auto refusal = [&](const Words& first, const Words& second) {
    return finish(mpirun({command + first, command + second})).err;
  };
  EXPECT_THAT(refusal({}, {"--seed=2"}),
              HasSubstr("differ in --seed: rank 0 has '123' and rank 1 has '2'"));
  prepare({"--max_length=3", "--output_h5=short.h5", "--output_json=short.json"});
  EXPECT_THAT(refusal({}, {"--input_h5=short.h5", "--input_json=short.json"}),
              HasSubstr("differ in their data"));

  // As on two machines with a disk each.
  make_folder(folder / "other");
  const auto apart = [&](const Words& flags) {
    return finish(mpirun({command + flags,
                          command + flags +
                              Words{"--input_h5=../data.h5", "--input_json=../data.json"}},
                         {{}, {"--chdir=other"}}))
        .err;
  };
  EXPECT_THAT(apart({"--feature_cache=features"}),
              HasSubstr("a file system that all the machines share"));
  train({"--max_iters=1", "--checkpoint_path=other", "--id=a", "--seed=5"});
  train({"--max_iters=1", "--id=a"});
  EXPECT_THAT(apart({"--start_from=model_ida.safetensors"}),
              HasSubstr("differ in their first weights"));
  train({"--max_iters=1"});
  EXPECT_THAT(apart({"--resume"}), HasSubstr("differ in the checkpoint to resume"));
}

TEST_F(Ranks, ShareTheMachinesMemoryButNotALimitThatEachHasToItself) {
  const auto free_gibibytes = [&](int ranks, const std::string& limit) {
    const std::string log = finish(Words{"sh", "-c", R"(ulimit -v "$0" && exec "$@")", limit} +
                                   mpirun(ranks, {"--max_iters=1"}))
                                .err;
    std::smatch found;
    EXPECT_TRUE(std::regex_search(log, found, std::regex(R"(with ([0-9.]+) (.)iB free)"))) << log;
    return std::stod(found[1]) / (found[2] == "G" ? 1 : 1024);
  };
  const double alone = free_gibibytes(1, "unlimited");
  EXPECT_LT(free_gibibytes(3, "unlimited"), alone / 2);
  if (alone < 8) GTEST_SKIP() << "the rest needs 8 GiB of free memory";
  EXPECT_GT(free_gibibytes(3, "3145728"), 1);
}

class RanksEmulated : public WithMpi<TinyRunEmulated> {
 protected:
  void SetUp() override {
    if (!built_with_nccl()) GTEST_SKIP() << "this build has no NCCL";
    WithMpi::SetUp();
    launch.environment["LIMN_NCCL_LIBRARY"] = emulated_module();
  }
};

TEST_F(RanksEmulated, ASteadyStepNeitherWaitsNorAllocates) {
  std::map<std::string, int64_t> counts;
  for (const int sign : {-1, 1}) {
    const Words command =
        train_command({"--val_images_use=0", sign < 0 ? "--max_iters=5" : "--max_iters=15"});
    ASSERT_EQ(finish(mpirun({command, command}, {{"LIMN_EMULATED_COUNTS=counts.json"}})).status, 0);
    const Json counted = read_json("counts.json");
    for (const auto& count : counted.items())
      counts[count.key()] += sign * count.value().get<int64_t>();
  }
  // The decoder, the projection and the loss.
  EXPECT_EQ(counts["all_reduces"], 30);
  EXPECT_EQ(counts["single_launches"] + counts["allocations"] + counts["waits"], 0);
}

TEST_F(RanksEmulated, AFailureOfOneGpuEndsTheJobWithItsCause) {
  for (const auto& [variable, cause] : std::map<std::string, std::string>{
           {"LIMN_EMULATED_FAULT=ncclCommInitRank", "have the same GPU"},
           {"LIMN_EMULATED_FAULT=ncclAllReduce:9", "ncclAllReduce gave"},
           {"LIMN_EMULATED_FAULT=ncclCommGetAsyncError", "NCCL_DEBUG=WARN"},
           {"LIMN_EMULATED_FAULT=kernel:900", "--debug_sync"},
           {"LIMN_EMULATED_DEVICES=0", "no GPU is visible"}}) {
    const Words command = train_command({"--val_images_use=0"});
    const Outcome outcome = finish(mpirun({command, command}, {{}, {variable}}));
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex("limn: rank 1 on [^\n]*" + cause));
  }
  launch.environment["LIMN_EMULATED_DEVICES"] = "2";
  EXPECT_THAT(finish(mpirun(3, {})).err, HasSubstr("would take GPU 2, but 2 are visible"));
}

using Launcher = TinyRun;

TEST_F(Launcher, WithoutMpiOneProcessRunsAndSeveralAreRefused) {
  launch.environment["LIMN_MPI_MODULE"] = "absent.so";
  launch.environment["SLURM_NTASKS"] = "2";
  EXPECT_EQ(train({"--max_iters=1"})["ranks"], 1);
  launch.environment["SLURM_STEP_NUM_TASKS"] = "2";
  EXPECT_THAT(failure(train_command({})),
              HasSubstr("one of 2 processes, but MPI cannot be loaded"));
  launch.environment["LIMN_MPI"] = "0";
  EXPECT_EQ(train({"--max_iters=1"})["ranks"], 1);
}

/// With no MPI module, a process that believes itself a rank fails.
class SlurmTask : public TinyRun {
 protected:
  /// Runs `script` as task 0 of three, on a terminal if it is for srun --pty. "$@" trains.
  bool is_rank(const std::string& script, bool with_terminal, const Path& name = "task.sh") {
    launch.environment = {{"LIMN_MPI_MODULE", "absent.so"},
                          {"SLURM_STEP_NUM_TASKS", "3"},
                          {"SLURM_PROCID", "0"},
                          {"PMI_SIZE", "3"},
                          {"PMIX_RANK", "0"},
                          {"SLURM_PTY_PORT", "40000"},
                          {"SHELL", "/bin/sh"}};
    std::string words;
    for (const std::string& word : limn_command(train_command({"--max_iters=1"})))
      words += word + '\n';
    folder.write("words", words);
    folder.write(name,
                 "export SLURM_TASK_PID=$$; mapfile -t words <words; set -- \"${words[@]}\"\n" +
                     script + "\nexit");
    const std::string command = "exec bash ./" + name.string();
    const Outcome outcome = Process(with_terminal ? Words{"script", "-qec", command, "/dev/null"}
                                                  : Words{"setsid", "--wait", "sh", "-c", command},
                                    launch)
                                .finish();
    const bool refused =
        (outcome.out + outcome.err).find("one of 3 processes") != std::string::npos;
    EXPECT_EQ(outcome.status, refused ? 1 : 0) << outcome.out << outcome.err;
    return refused;
  }
};

TEST_F(SlurmTask, ACommandTypedIntoItsShellIsNoRank) {
  // This turns on job control, which an interactive shell has.
  EXPECT_FALSE(is_rank(R"(set -m; "$@")", true));
  EXPECT_FALSE(is_rank(R"(trap '' TSTP; result=$("$@"))", true));
  EXPECT_TRUE(is_rank(R"(set -m; OMPI_COMM_WORLD_SIZE=3 "$@")", true));
  EXPECT_TRUE(is_rank(R"(set -m; MPI_LOCALNRANKS=3 "$@")", true));
}

TEST_F(SlurmTask, ItsOwnProgramOrScriptIsARank) {
  EXPECT_TRUE(is_rank(R"(exec "$@")", true));
  EXPECT_TRUE(is_rank(R"("$@")", true));
  // An srun that was typed into that shell keeps SLURM_PTY_PORT.
  EXPECT_TRUE(is_rank(R"(timeout 600 "$@")", false));
}

TEST_F(SlurmTask, ABatchScriptThatWasSubmittedFromItIsNoRank) {
  EXPECT_FALSE(is_rank(R"("$@")", false, "slurm_script"));
}

TEST_F(Launcher, SrunWithoutPmixIsPointedOutBeforeMpiStarts) {
  launch.environment = {
      {"LIMN_MPI_MODULE", "absent.so"}, {"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_PROCID", "0"}};
  EXPECT_THAT(run(train_command({})).err, HasSubstr("srun offers no PMIx"));
  launch.environment["PMIX_RANK"] = "0";
  EXPECT_THAT(run(train_command({})).err, Not(HasSubstr("srun offers no PMIx")));
}

TEST_F(Ranks, ThatMpiDoesNotSeeAreRefused) {
  launch.environment["SLURM_STEP_NUM_TASKS"] = "2";
  EXPECT_THAT(failure(train_command({})), HasSubstr("give srun --mpi=pmix"));
}

}  // namespace
}  // namespace limn::test
