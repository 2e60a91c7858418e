// `limn caption --sidecar`.
#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class Sidecar : public TinyRun {
 protected:
  void SetUp() override {
    TinyRun::SetUp();
    train({"--max_iters=30"});
    for (const char* name : {"set/a.png", "set/b.v2.PNG", "set/in/a.png"}) add(name);
  }

  void add(const Path& name) const {
    folder.write(name, read_file(folder / "shapes/images/000001.png"));
  }

  std::string line() const {
    return run_json({"caption", "--model", kBest, "set/a.png"})["caption"].get<std::string>() +
           "\n";
  }

  const Words command{"caption", "--model", kBest, "--sidecar"};
};

TEST_F(Sidecar, IsWrittenBesideEachPictureOfATree) {
  EXPECT_THAT(run(command + Words{"set"}).err, HasSubstr("wrote 3 sidecars"));
  for (const char* name : {"set/a.txt", "set/b.v2.txt", "set/in/a.txt"})
    EXPECT_EQ(read_file(folder / name), line()) << name;
}

TEST_F(Sidecar, OneThatIsThereStaysUnlessOverwritten) {
  folder.write("set/a.txt", "mine");
  folder.write("set/b.v2.txt", "");
  EXPECT_THAT(run(command + Words{"set"}).err, HasSubstr("wrote 1 sidecars, and kept the 2"));
  EXPECT_EQ(read_file(folder / "set/a.txt"), "mine");
  EXPECT_EQ(read_file(folder / "set/b.v2.txt"), "");
  EXPECT_EQ(run(command + Words{"set", "--overwrite"}).status, 0);
  EXPECT_EQ(read_file(folder / "set/a.txt"), line());
}

TEST_F(Sidecar, NoneIsWrittenIfTwoPicturesWouldShareOne) {
  add("set/in/a.jpg");
  for (const char* name : {"set", "set/in/a.png"}) {
    EXPECT_THAT(failure(command + Words{name}),
                HasSubstr("a.jpg and a.png would share set/in/a.txt"));
  }
  EXPECT_FALSE(exists(folder / "set/a.txt"));
}

TEST_F(Sidecar, ABadPictureGetsNoneAndIsTriedAgain) {
  folder.write("set/bad.png", "not a picture");
  EXPECT_THAT(failure(command + Words{"set"}), HasSubstr("1 of 4 could not be captioned"));
  EXPECT_FALSE(exists(folder / "set/bad.txt"));
  add("set/bad.png");
  EXPECT_THAT(run(command + Words{"set"}).err, HasSubstr("wrote 1 sidecars, and kept the 3"));
}

TEST_F(Sidecar, OneInCapitalsCountsAndOneThatCannotBeWrittenStopsNoOther) {
  folder.write("set/a.TXT", "mine");
  EXPECT_THAT(run(command + Words{"set"}).err, HasSubstr("kept the 1"));
  std::filesystem::create_directory(folder / "set/a.txt");
  const Outcome outcome = run(command + Words{"set", "--overwrite"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("set/a.txt"), HasSubstr("wrote 2 sidecars")));
}

TEST_F(Sidecar, OverwritingGoesOnWhereItStopped) {
  const auto make_older = [&](const Path& name, int minutes) {
    last_write_time(folder / name, last_write_time(folder / name) - std::chrono::minutes(minutes));
  };
  for (const char* name : {"set/a.txt", "set/b.v2.txt", "set/in/a.txt"}) {
    folder.write(name, "old");
    make_older(name, 2);
  }
  // Output that cannot be written stops the run after its first picture.
  const Words rest{"--model", kBest, "--sidecar", "--overwrite", "set"};
  Process(Words{"sh", "-c", R"(exec "$@" >/dev/full)", "sh"} +
              limn_command(Words{"caption"} + device_flags + rest),
          launch)
      .finish();
  // The file system's clock may not have ticked since the run began.
  make_older("set/.limn-overwriting", 1);

  EXPECT_THAT(run(Words{"caption"} + rest).err,
              HasSubstr("wrote 2 sidecars, and kept the 1 that this command wrote"));
  EXPECT_EQ(read_file(folder / "set/in/a.txt"), line());
  EXPECT_FALSE(exists(folder / "set/.limn-overwriting"));
  EXPECT_THAT(run(Words{"caption"} + rest).err, HasSubstr("wrote 3 sidecars"));
}

TEST_F(Sidecar, PathsMayComeFromStandardInput) {
  EXPECT_EQ(run(command + Words{"-"}, "set/in/a.png\r\n").status, 0);
  EXPECT_EQ(read_file(folder / "set/in/a.txt"), line());
  EXPECT_FALSE(exists(folder / "set/a.txt"));
}

}  // namespace
}  // namespace limn::test
