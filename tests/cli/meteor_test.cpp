// With a script that stands in for java and speaks the jar's protocol.
#include <csignal>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class Meteor : public TinyRun {
 protected:
  void install_java(const std::string& script) {
    permissions(folder.write("bin/java", "#!/bin/sh\n" + script),
                std::filesystem::perms::owner_all);
    launch.environment["PATH"] = (folder / "bin").string() + ":/usr/bin:/bin";
    folder.write("my $(jar).jar", "");
  }

  void install_working_java() {
    install_java(R"(printf '%s\n' "$@" >arguments
      while read -r line; do
        printf '%s\n' "$line" >>heard
        case $line in
          SCORE*) echo 1 2; scores="$scores 0.9" ;;
          EVAL*) printf '%s\n' $scores 0.25 ;;
        esac
      done)");
  }

  const std::string jar = "--meteor_jar=my $(jar).jar";
};

TEST_F(Meteor, GetsTokenisedTextAndGivesTheCorpusScore) {
  install_working_java();
  folder.write("r.json", R"({"1": ["A man's dog.", "Two\nlines"], "2": ["a ||| b"]})");
  folder.write("p.json",
               R"([{"image_id": 1, "caption": "A Dog"}, {"image_id": 2, "caption": ""}])");
  const Words score{"score", "--references=r.json", "--predictions=p.json", "--json"};
  EXPECT_FALSE(Json::parse(run_limn(score, launch).out)["metrics"].contains("METEOR"));
  EXPECT_EQ(Json::parse(run_limn(score + Words{jar}, launch).out)["metrics"]["METEOR"], 0.25);
  EXPECT_EQ(read_file(folder / "heard"),
            "SCORE ||| a man 's dog ||| two lines ||| a dog\nSCORE ||| a | | | b |||\n"
            "EVAL ||| 1 2 ||| 1 2\n");
  EXPECT_THAT(read_file(folder / "arguments"),
              HasSubstr("/my $(jar).jar\n-\n-\n-stdio\n-l\nen\n-norm"));
}

TEST_F(Meteor, AFailureCostsNeitherACheckpointNorTheOtherScores) {
  for (const char* script : {"echo 'Invalid jarfile' >&2; exit 1", "yes nonsense"}) {
    install_java(script);
    const Outcome trained = run(train_command({"--max_iters=2", jar}));
    EXPECT_EQ(trained.status, 0);
    EXPECT_THAT(trained.err, HasSubstr("METEOR failed"));
    const Outcome scored = run({"eval", "--model=model_id.safetensors", "--json", jar});
    EXPECT_EQ(scored.status, 1);
    EXPECT_EQ(Json::parse(scored.out)["metrics"].size(), 6);
  }
  EXPECT_THAT(failure({"eval", "--model=model_id.safetensors", "--meteor_jar=absent.jar"}),
              HasSubstr("absent.jar is not a file"));
}

TEST_F(Meteor, AJarThatHangsFindsTheCheckpointSavedAndIsAskedAgainOnResuming) {
  install_java("exec sleep 20");
  Process process(limn_command(train_command({"--max_iters=2", jar})), launch);
  ASSERT_TRUE(process.wait_for_log("iteration 2: saved"));
  process.send(SIGTERM);
  EXPECT_EQ(process.finish().status, 128 + SIGTERM);
  install_working_java();
  EXPECT_EQ(train({"--resume"})["resumed_from"], 2);
  EXPECT_EQ(read_json("model_id.json")["val_lang_stats_history"]["2"]["METEOR"], 0.25);
}

}  // namespace
}  // namespace limn::test
