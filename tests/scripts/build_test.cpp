// What scripts/build.sh decides on machines unlike this one. Every tool that it drives is a double
// that records its arguments, so nothing is installed or compiled.
#include <cstdlib>
#include <string>

#include "support/process.h"

namespace limn::test {
namespace {

class BuildScript : public ::testing::Test {
 protected:
  BuildScript() {
    tool("sudo", R"("$@")");
    tool("apt-get", "");
    tool("dpkg-query", "echo [installed]");
    driver("");
    // This CMake finds CUDA once it has been told where the compiler is.
    tool("cmake", R"(mkdir -p build
      case "$*" in
        *-DCMAKE_CUDA_COMPILER=*) touch toolkit ;;
        *-DLIMN_CUDA=OFF*) echo LIMN_CUDA:STRING=OFF >build/CMakeCache.txt ;;
        -S*) echo LIMN_CUDA:STRING=AUTO >build/CMakeCache.txt ;;
        *help) if [ -e toolkit ]; then echo limn_cuda_emulated; fi ;;
      esac)");
    tool("python3", "");
    tool("mpicc", "");
  }

  void tool(const std::string& name, const std::string& body) const {
    const Path file = folder.write(
        Path("bin") / name, std::string("#!/bin/sh\necho \"${0##*/} $*\" >>calls\n").append(body));
    permissions(file, std::filesystem::perms::owner_all);
  }

  void driver(const std::string& version) const { tool("nvidia-smi", "echo " + version); }

  /// Returns what the script said, and leaves what it ran in `calls`.
  std::string build(const Words& arguments = {}, int status = 0) {
    folder.write("calls", "");
    const std::string path = (folder / "bin").string() + ":" + std::getenv("PATH");
    const Outcome outcome = Process(Words{source_folder() / "scripts/build.sh"} + arguments,
                                    {.folder = folder.path(),
                                     .environment = {{"PATH", path}, {"LIMN_BUILD_DIR", "build"}}})
                                .finish();
    EXPECT_EQ(outcome.status, status) << outcome.err;
    calls = read_file(folder / "calls");
    return outcome.err;
  }

  const TempFolder folder;
  std::string calls;
};

TEST_F(BuildScript, WithoutADriverBuildsOnlyTheProgramAndSaysHowToGetCuda) {
  EXPECT_THAT(build(), AllOf(HasSubstr("WITHOUT CUDA"), HasSubstr("--with-cuda")));
  EXPECT_THAT(
      calls, AllOf(HasSubstr("--target limn\n"), Not(HasSubstr("pip")), Not(HasSubstr("apt-get"))));
}

TEST_F(BuildScript, InstallsOnlyTheMissingPackagesOrListsThem) {
  tool("dpkg-query", R"(case "$*" in *libpng-dev | *pkgconf) ;; *) echo [installed] ;; esac)");
  build();
  EXPECT_THAT(calls, HasSubstr("=120 pkg-config libpng-dev\n"));
  tool("apt-get", "exit 100");
  EXPECT_THAT(build(), HasSubstr("apt-get install pkg-config libpng-dev\n"));
}

TEST_F(BuildScript, ADriverWithoutAToolkitGetsTheWheelsOnce) {
  driver("580.65.06");
  EXPECT_THAT(build(), Not(HasSubstr("WITHOUT CUDA")));
  EXPECT_THAT(calls, AllOf(HasSubstr("pip install"), HasSubstr("limn_cuda limn_cuda_emulated")));
  build({"--with-cuda"});
  EXPECT_THAT(calls, Not(HasSubstr("pip")));
}

TEST_F(BuildScript, LeavesTheWheelsAloneIfCudaIsOffOrThereIsAToolkit) {
  driver("580.65.06");
  EXPECT_THAT(build({"-DLIMN_CUDA=OFF"}), HasSubstr("LIMN_CUDA is OFF"));
  EXPECT_THAT(calls, Not(HasSubstr("pip")));
  folder.write("toolkit", "");
  build();
  EXPECT_THAT(calls, AllOf(HasSubstr("limn_cuda_emulated"), Not(HasSubstr("pip"))));
}

TEST_F(BuildScript, NamesADriverThatIsTooOld) {
  driver("535.183.01");
  EXPECT_THAT(build(), AllOf(HasSubstr("version 535"), HasSubstr("580 or later")));
  EXPECT_THAT(calls, Not(HasSubstr("pip")));
}

TEST_F(BuildScript, FailingToGetTheWheelsIsFatalOnlyIfTheyWereAskedFor) {
  driver("580.65.06");
  tool("python3", "exit 1");
  EXPECT_THAT(build(), HasSubstr("WITHOUT CUDA"));
  EXPECT_THAT(build({"--with-cuda"}, 1), HasSubstr("pip could not install"));
}

TEST_F(BuildScript, RefusesAnUnknownOption) {
  EXPECT_THAT(build({"--cuda"}, 2), HasSubstr("no option '--cuda'"));
}

}  // namespace
}  // namespace limn::test
