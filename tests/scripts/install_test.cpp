// An installation and the two packages, each moved far from the build.
#include "licences.h"
#include "support/backends.h"
#include "support/process.h"

namespace limn::test {
namespace {

class Installed : public ::testing::Test {
 protected:
  Outcome attempt(const Words& command) const { return Process(command, launch).finish(); }
  Outcome run(const Words& command) const {
    Outcome outcome = attempt(command);
    EXPECT_EQ(outcome.status, 0) << command[0] << ": " << outcome.out << outcome.err;
    return outcome;
  }

  Path pack(const std::string& kind, const std::string& ending) const {
    run({"cpack", "--config", build_folder() / "CPackConfig.cmake", "-G", kind, "-B",
         folder / "made"});
    for (const auto& entry : std::filesystem::directory_iterator(folder / "made")) {
      if (entry.path().extension() == ending) return entry.path();
    }
    return {};
  }

  bool built_with_conda() const {
    return run({"ldd", build_folder() / "limn"}).out.find("conda") != std::string::npos;
  }

  /// The demo's steps, in small.
  void expect_it_works(const Path& first_place) {
    rename(first_place, prefix);
    expect_no_gpl_codecs(prefix);
    const Path limn = prefix / "bin/limn";
    run({limn, "synth", "--num_images=30"});
    run({limn, "prepro", "--input_json=shapes/captions.json", "--images_root=shapes/images",
         "--image_size=32", "--num_val=5", "--num_test=5"});
    launch.environment["LD_DEBUG"] = "files";
    const std::string loads = run({limn, "train", "--config=demo", "--input_h5=data.h5",
                                   "--input_json=data.json", "--max_iters=3"})
                                  .err;
    launch.environment.erase("LD_DEBUG");
    EXPECT_THAT(loads, Not(HasSubstr(build_folder() / "lib")));
    if (built_with_cuda()) {
      EXPECT_THAT(loads, ::testing::ContainsRegex("some prefix/lib.*/limn/liblimn-cuda.so"));
    }
    EXPECT_THAT(loads, Not(HasSubstr("libmpi")));
    EXPECT_THAT(run({limn, "eval", "--model=model_id.safetensors", "--language_eval"}).out,
                HasSubstr("CIDEr"));
    EXPECT_THAT(attempt({limn, "train", "--config=dem"}).err, HasSubstr("recipes are coco-best, "));
    EXPECT_TRUE(exists(prefix / "share/doc/limn/LICENSE"));
  }

  std::string completions(const std::string& line) const {
    const std::string script =
        R"(source "$0"; read -ra COMP_WORDS <<<"$2"; [[ $2 == *' ' ]] && COMP_WORDS+=('')
      COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _limn "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}")";
    return run({"bash", "-c", script, prefix / "share/bash-completion/completions/limn",
                prefix / "bin/limn", line})
        .out;
  }

  const TempFolder folder;
  const Path prefix = folder / "some prefix";
  Launch launch{.folder = folder.path()};
};

TEST_F(Installed, ByCMakeWithCompletion) {
  run({"cmake", "--install", build_folder(), "--prefix", folder / "first"});
  expect_it_works(folder / "first");
  EXPECT_EQ(completions("limn c"), "caption convert\n");
  EXPECT_EQ(completions("limn train --max_e"), "--max_epochs\n");
  EXPECT_EQ(completions("limn train --decoder "), "lstm attention transformer\n");
  EXPECT_EQ(completions("limn train --input_h5 "), "\n");
}

TEST_F(Installed, AsALibraryThatCaptionsAsTheProgramDoes) {
  run({"cmake", "--install", build_folder(), "--prefix", folder / "first"});
  expect_it_works(folder / "first");
  run({"cmake", "-S", prefix / "share/doc/limn/docs/example", "-B", "example",
       "-DCMAKE_PREFIX_PATH=" + prefix.string()});
  run({"cmake", "--build", "example"});

  const Path image = std::filesystem::directory_iterator(folder / "shapes/images")->path();
  const std::string line =
      run({prefix / "bin/limn", "caption", "--model=model_id.safetensors", "--beam_size=3", image})
          .out;
  launch.environment["LD_DEBUG"] = "files";
  const Outcome outcome =
      run({folder / "example/caption", "model_id.safetensors", image, "absent.jpg"});
  EXPECT_THAT(outcome.out, ::testing::StartsWith(line.substr(line.find('\t') + 1) + "error: "));
  EXPECT_THAT(outcome.err,
              AllOf(Not(HasSubstr("hdf5")), Not(HasSubstr("libmpi")), Not(HasSubstr("spdlog"))));
  if (built_with_cuda()) {
    EXPECT_THAT(outcome.err, ::testing::ContainsRegex("some prefix/lib.*/limn/liblimn-cuda.so"));
  }

  launch.environment.clear();
  const std::string symbols = run({"sh", "-c", "nm -DC \"$0\"/lib*/liblimn.so", prefix}).out;
  EXPECT_THAT(symbols, HasSubstr("limn::Pipeline::load"));
  for (const char* name : {" sigaction@", " signal@", "limn::Trainer", "limn::log_info"})
    EXPECT_EQ(symbols.find(name), std::string::npos) << name;
}

TEST_F(Installed, FromTheArchiveWhichBringsItsLibraries) {
  make_folder(folder / "first");
  run({"tar", "-xf", pack("TGZ", ".gz"), "-C", "first", "--strip-components=1"});
  expect_it_works(folder / "first");
  // conda's compilers put their environment first in the search path, so it is hidden here.
  if (built_with_conda()) {
    run({"patchelf", "--force-rpath", "--shrink-rpath", "--allowed-rpath-prefixes", "$ORIGIN",
         prefix / "bin/limn"});
  }
  EXPECT_THAT(run({"ldd", prefix / "bin/limn"}).out,
              ::testing::ContainsRegex("libz\\.so\\.1 => [^\n]*some prefix"));
  run({prefix / "bin/limn", "--version"});
}

TEST_F(Installed, FromTheDebianPackageWhichNeedsNeitherMpiNorCuda) {
  if (attempt({"sh", "-c", "command -v dpkg-shlibdeps"}).status != 0)
    GTEST_SKIP() << "this is no Debian";
  if (built_with_conda())
    GTEST_SKIP() << "this build's libraries are conda's, on which a Debian package cannot depend";
  const Path package = pack("DEB", ".deb");
  EXPECT_THAT(run({"dpkg-deb", "--field", package, "Depends"}).out,
              AllOf(HasSubstr("libhdf5"), Not(HasSubstr("mpi")), Not(HasSubstr("cud"))));
  EXPECT_THAT(run({"dpkg-deb", "--field", package, "Recommends"}).out, HasSubstr("libheif1"));
  run({"dpkg-deb", "--extract", package, "root"});
  expect_it_works(folder / "root/usr");
}

TEST(Includes, ThatBreakTheFoldersRulesFailTheBuild) {
  const TempFolder folder;
  const auto complaint = [&](const Path& name, const std::string& header) {
    const Path file = folder.write(name, "#include <vector>\n#include " + header + "\n");
    const Outcome outcome = Process({"cmake", "-DALLOWED=text;core", "-DFILES=" + file.string(),
                                     "-P", source_folder() / "cmake/CheckIncludes.cmake"})
                                .finish();
    EXPECT_EQ(outcome.status != 0, !outcome.err.empty());
    return outcome.err;
  };
  EXPECT_EQ(complaint("src/text/a.cpp", R"("limn/core/file.h")") +
                complaint("src/text/a.cpp", "<fmt/format.h>"),
            "");
  EXPECT_THAT(complaint("src/text/a.cpp", R"("limn/nn/tape.h")"), HasSubstr("limn/nn/tape.h"));
  EXPECT_THAT(complaint("src/text/a.cpp", R"("../train/metadata.h")"), HasSubstr("private"));
  EXPECT_THAT(complaint("include/limn/text/a.h", "<fmt/format.h>"), HasSubstr("public"));
  EXPECT_THAT(complaint("kernels/cuda/a.cu", R"("backend/cuda/stream.h")"),
              HasSubstr("each other"));
}

}  // namespace
}  // namespace limn::test
