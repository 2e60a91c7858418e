// The bundle, unpacked far from the build, and the GPU check's rehearsal from it.
#include <cstdlib>
#include <sstream>

#include "licences.h"
#include "support/backends.h"
#include "support/process.h"

namespace limn::test {
namespace {

/// Its tools are doubles that stand first on the PATH.
class Bundle : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!built_with_cuda()) GTEST_SKIP() << "this build has no CUDA";
    const Outcome packed = Process({source_folder() / "scripts/bundle.sh", "--no-build", archive},
                                   {.environment = {{"LIMN_BUILD_DIR", build_folder()}}})
                               .finish();
    ASSERT_EQ(packed.status, 0) << packed.err;
    make_folder(launch.folder);
    ASSERT_EQ(run({"tar", "-xf", archive}).status, 0);
  }

  void tool(const std::string& name, const std::string& body) const {
    permissions(folder.write(Path("tools") / name, "#!/bin/sh\n" + body),
                std::filesystem::perms::owner_all);
  }
  Outcome run(const Words& command) const { return Process(command, launch).finish(); }

  const TempFolder folder;
  const Path archive = folder / "limn.tar.xz";
  Launch launch{.folder = folder / "a node",
                .environment = {{"PATH", (folder / "tools").string() + ":" + std::getenv("PATH")},
                                {"LIMN_BUILD_DIR", ""}}};
};

TEST_F(Bundle, BringsItsLibrariesAndRehearsesTheGpuCheck) {
  // This leaves 20 MB for photographs in an upload of 60 MB to a machine with a card.
  EXPECT_LT(file_size(archive), 40'000'000U);
  expect_no_gpl_codecs(launch.folder / "limn");
  const auto loaded_from_outside = [&] {
    const Outcome outcome = run({"env", "LD_DEBUG=files", "limn/bin/limn", "--version"});
    EXPECT_THAT(outcome.out, HasSubstr("limn 0."));
    const std::string ours = outcome.err.substr(outcome.err.find("file=libhdf5"));
    std::vector<std::string> files;
    std::istringstream lines(ours);
    for (std::string line; std::getline(lines, line);) {
      if (line.find("calling init: ") == std::string::npos ||
          line.find("a node") != std::string::npos)
        continue;
      files.push_back(Path(line).filename());
    }
    return files;
  };
  EXPECT_THAT(loaded_from_outside(),
              ::testing::Each(::testing::MatchesRegex("(libc|libm|libresolv|ld-linux.*)\\.so.*")));

  // From here on the machine has an old C library, a Python that claims to have anything, and a
  // sanitizer that finds a race.
  tool("getconf", "echo glibc 2.17");
  EXPECT_THAT(loaded_from_outside(), ::testing::Each(::testing::StartsWith("ld")));
  tool("python3", "exit 0");
  tool("compute-sanitizer", R"(
    if [ "$2" = racecheck ]; then echo '========= RACECHECK SUMMARY: 1 hazard'; exit 1; fi
    while [ ! -x "$1" ] || [ -d "$1" ]; do shift; done
    exec "$@")");
  // The tests that it picks from take minutes here, and have already run.
  launch.environment["GTEST_TOTAL_SHARDS"] = "1000";
  launch.environment["GTEST_SHARD_INDEX"] = "0";
  const Outcome outcome = run({"limn/scripts/gpu_check.sh", "--emulated", "out"});
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  const std::string report = read_file(launch.folder / "out/report.txt");
  for (const char* stage : {"doctor", "ops", "search", "model", "memcheck", "memcheck2", "graphs",
                            "resume", "finetune", "demo", "attention", "transformer", "bench"}) {
    EXPECT_THAT(report, ::testing::ContainsRegex(std::string(stage) + " +passed")) << report;
  }
  EXPECT_THAT(report,
              AllOf(::testing::StartsWith("REHEARSAL"), HasSubstr("racecheck    FAILED"),
                    HasSubstr("1 hazard"), HasSubstr("photographs  skipped"), HasSubstr("1 failed"),
                    HasSubstr("cuda:0 emulated GPU"), HasSubstr("\nfinetune")));
  EXPECT_THAT(read_file(launch.folder / "out/stages.log"), Not(HasSubstr("bench_compare.py")));
  EXPECT_THAT(outcome.err, HasSubstr("run this again with --races"));
  EXPECT_THAT(read_file(launch.folder / "out/cudnn_profile.json"), HasSubstr("deviceVer"));
}

}  // namespace
}  // namespace limn::test
