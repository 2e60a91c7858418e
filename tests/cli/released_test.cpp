// Files that an earlier limn wrote. The README in each format's folder says how.
#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class FormatOne : public TinyRun {
 protected:
  void SetUp() override { copy(source_folder() / "data/fixtures/format1", folder.path()); }
};

TEST_F(FormatOne, OpensCaptionsAndResumesAsItDid) {
  const Json expected = read_json("expected.json");
  for (const auto& entry : expected.items()) {
    const std::string& id = entry.key();
    const Json& then = entry.value();
    const std::string model = "model_id" + id + ".last.safetensors";
    const Json now = run_json({"eval", "--model", model, "--language_eval"});
    ASSERT_EQ(now["predictions"].size(), then["captions"].size());
    for (size_t i = 0; i < then["captions"].size(); ++i)
      EXPECT_EQ(now["predictions"][i]["caption"], then["captions"][i]) << id;
    EXPECT_NEAR(now["loss"], then["loss"], 1e-5) << id;
    EXPECT_NEAR(now["metrics"]["CIDEr"], then["CIDEr"], 1e-9) << id;

    const int saved = read_metadata(model)["iter"];
    const Json resumed =
        run_json({"train", "--resume", "--id", id, "--max_iters", std::to_string(saved + 3)});
    EXPECT_EQ(resumed["resumed_from"], saved);
    EXPECT_NEAR(resumed["val_loss"], then["val_loss_three_steps_later"], 1e-4) << id;
    EXPECT_TRUE(read_json("model_id" + id + ".json")["loss_history"].contains("0"));
  }
  EXPECT_EQ(expected.size(), 3U);
}

class FormatTwo : public TinyRun {
 protected:
  void SetUp() override {
    copy(source_folder() / "data/fixtures/format2", folder.path(),
         std::filesystem::copy_options::recursive);
  }
};

TEST_F(FormatTwo, OpensWritesAndResumesAsItDidInEveryTask) {
  const Json expected = read_json("expected.json");
  for (const auto& [id, then] : expected.items()) {
    const Words flags = then["flags"];
    const std::string model = "model_id" + id + ".safetensors";
    EXPECT_EQ(read_metadata(model)["format_version"], 2);
    const Json now = run_json(Words{"eval", "--model", model} + flags);
    Words texts;
    for (const Json& prediction : now["predictions"])
      texts.push_back(prediction[then["key"].get<std::string>()]);
    EXPECT_EQ(Json(texts), then["texts"]) << id;
    EXPECT_NEAR(now["loss"], then["loss"], 1e-5) << id;

    const Json resumed =
        run_json(Words{"train", "--resume", "--id", id, "--max_iters=403"} + flags);
    EXPECT_EQ(resumed["resumed_from"], 400);
    EXPECT_NEAR(resumed["val_loss"], then["val_loss_three_steps_later"], 1e-4) << id;
  }
  EXPECT_EQ(expected.size(), 3U);
}

}  // namespace
}  // namespace limn::test
