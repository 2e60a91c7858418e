// Single stages of the GPU check, on the emulated module. bundle_test.cpp rehearses the others.
#include "support/backends.h"
#include "support/process.h"

namespace limn::test {
namespace {

using ::testing::ContainsRegex;

/// Its build folder is made of links to the real one, so that a test can replace a program.
class GpuCheck : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!built_with_cuda()) GTEST_SKIP() << "this build has no CUDA";
    create_directories(build / "tests");
    create_symlink(build_folder() / "limn", build / "limn");
    create_symlink(emulated_module(), build / "tests" / emulated_module().filename());
    replace("tests/cli_tests", "exit 1");
  }

  void replace(const Path& program, const std::string& script) const {
    std::filesystem::remove(build / program);
    permissions(folder.write("build" / program, "#!/bin/sh\n" + script),
                std::filesystem::perms::owner_all);
  }

  /// The report.
  std::string check(const Words& flags, int status) const {
    const Outcome outcome =
        Process(Words{source_folder() / "scripts/gpu_check.sh", "--emulated", "out"} + flags,
                launch)
            .finish();
    EXPECT_EQ(outcome.status, status) << outcome.err;
    return outcome.out;
  }

  std::string check_photographs(int status) const {
    EXPECT_EQ(run_limn({"synth", "--num_images=40", "--image_size=48"}, launch).status, 0);
    std::filesystem::rename(folder / "shapes/images", folder / "my photos");
    std::filesystem::rename(folder / "shapes/captions.json", folder / "my photos/captions.json");
    return check({"--only", "photographs", "--photographs", "my photos"}, status);
  }

  const TempFolder folder;
  const Path build = folder / "build";
  const Launch launch{.folder = folder.path(),
                      .environment = {{"LIMN_BUILD_DIR", build},
                                      {"REAL_LIMN", build_folder() / "limn"},
                                      {"OMP_NUM_THREADS", "1"}}};
};

TEST_F(GpuCheck, TrainsKillsResumesAndEvaluatesLikeTheCpu) {
  EXPECT_THAT(check_photographs(0),
              AllOf(ContainsRegex("photographs +passed"), HasSubstr("40 photographs"),
                    HasSubstr("trained on cuda:0 emulated GPU in bf16"),
                    HasSubstr("ok   killed, and resumed from step 60 of 120: 0 of"),
                    HasSubstr("ok   bf16 losses"), HasSubstr("ok   fp32 updates"),
                    HasSubstr("ok   bf16 eval"), Not(HasSubstr("doctor"))));
}

TEST_F(GpuCheck, EachComparisonOfThePhotographsStageCanFail) {
  replace("limn", R"(
    case "$*" in
      *--resume*) set -- "$@" --seed=7 ;;
      train*--precision=fp32*) set -- "$@" --cnn_learning_rate=0 ;;
      train*--gpuid=0*) set -- "$@" --learning_rate=0.001 ;;
      eval*--precision=fp32*) export LIMN_EMULATED_TROUBLE=arithmetic ;;
      eval*--precision=bf16*) set -- "$@" --sample_max=0 --temperature=10 ;;
    esac
    exec "$REAL_LIMN" "$@")");
  EXPECT_THAT(check_photographs(1),
              AllOf(ContainsRegex("photographs +FAILED"), HasSubstr("fail killed, and resumed"),
                    HasSubstr("fail bf16 losses"),
                    ContainsRegex("fail fp32 updates[^\n]*encoder[^\n]*: 90,"),
                    HasSubstr("fail fp32 eval against the CPU's, relative loss"),
                    HasSubstr("fail bf16 eval against the CPU's, a word's log-probability"),
                    HasSubstr("ok   bf16 eval against the CPU's, relative loss")));
}

TEST_F(GpuCheck, TellsTheTestThatFaultsFromThoseThatShareItsProcess) {
  replace("tests/backend_tests", R"(
    case "$*" in
      *--gtest_list_tests*) printf 'On/Ops.\n'; printf '  %s/emulated  # A comment\n' A B C D ;;
      *On/Ops.B/emulated*) exit 1 ;;
      *On/Ops.*) ;;
      *) printf '[       OK ] On/Ops.A/emulated (1 ms)\n[  FAILED  ] On/Ops.B/emulated\n'
         printf '[  FAILED  ] On/Ops.C/emulated\n'; kill -ABRT $$ ;;
    esac)");
  EXPECT_THAT(check({"--only", "ops"}, 1),
              AllOf(ContainsRegex("ops +FAILED"), HasSubstr("3 tests did not pass together"),
                    HasSubstr("fail alone: On/Ops.B/emulated"), HasSubstr("1 of those fail alone"),
                    Not(HasSubstr("Ops.C"))));
}

TEST_F(GpuCheck, RunsTheRacesOnlyOnACard) {
  EXPECT_THAT(check({"--races"}, 0),
              AllOf(ContainsRegex("race_lstm +skipped +it needs a card"),
                    ContainsRegex("race_lora +skipped"), Not(HasSubstr("doctor"))));
}

TEST_F(GpuCheck, FailsAStageWhoseTestsWereAllSkipped) {
  replace("tests/backend_tests", "echo '[  SKIPPED ] On/Ops.A/emulated'");
  EXPECT_THAT(check({"--only", "ops"}, 1), HasSubstr("no test ran"));
}

}  // namespace
}  // namespace limn::test
