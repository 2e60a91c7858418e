// What limn says before a night is wasted, and what it shrugs off.
#include <fmt/format.h>

#include "cli/tiny_run.h"
#include "limn/image/image.h"

namespace limn::test {
namespace {

class Warnings : public TinyRun {
 protected:
  std::string log_of(const Words& arguments) const {
    const Outcome outcome = run(arguments);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  }

  /// A table with this caption, by number, for each of the shapes.
  Words table(const std::function<std::string(int)>& caption) const {
    std::string text;
    for (int i = 1; i <= 20; ++i) text += fmt::format("{:06}.png,{}\n", i, caption(i));
    folder.write("table.csv", text);
    return {"prepro",       "--captions=table.csv", "--images_root=shapes/images", "--num_val=5",
            "--num_test=5", "--image_size=36",      "--word_count_threshold=0"};
  }
};

TEST_F(Warnings, OfAHighUnknownRateInPreproAndTrain) {
  const Words prepro = table([](int i) { return fmt::format("a shape n{}", i); });
  EXPECT_THAT(run_limn(prepro + Words{"--word_count_threshold=5"}, launch).err,
              HasSubstr("lack many of the words"));
  EXPECT_THAT(log_of(train_command({"--max_iters=0"})), HasSubstr("lack many of the words"));
}

TEST_F(Warnings, OfAModelThatCannotSeeTheImages) {
  EXPECT_THAT(log_of(train_command({"--max_iters=2"})),
              AllOf(HasSubstr("of the captions are distinct; shuffled images change the loss"),
                    HasSubstr("waiting for data"), Not(HasSubstr("no difference"))));
  for (const Path& file : list_images(folder / "shapes/images", Progress()))
    write_file_atomically(file, encode_png({1, 1, {9, 9, 9}}));
  const Words prepro = table([](int i) { return i % 2 == 0 ? "a red circle" : "two squares"; });
  EXPECT_THAT(run_limn(prepro, launch).err,
              AllOf(HasSubstr("all 20 images"), HasSubstr("same picture")));
  // The last of NeuralTalk2's shuffle, which is in the train split.
  write_file_atomically(folder / "shapes/images/000002.png", encode_png({1, 1, {9, 9, 10}}));
  EXPECT_THAT(run_limn(prepro, launch).err,
              HasSubstr("10 of the val and test images have the very pixels"));
  EXPECT_THAT(log_of(train_command({"--max_iters=5"})),
              AllOf(HasSubstr("all 5 images get the same caption"), HasSubstr("no difference")));
  EXPECT_THAT(log_of({"eval", "--model=model_id.safetensors", "--split=train"}),
              HasSubstr("the same caption"));
}

TEST_F(Warnings, OfUnspacedTextWhichTheCharacterTokenizerThenLearns) {
  const Words prepro =
      table([](int i) { return i % 4 > 0 ? "一只狗在草地上跑。" : "两个人骑着红色自行车。"; });
  EXPECT_THAT(run_limn(prepro + Words{"--tokenizer=word"}, launch).err,
              HasSubstr("use --tokenizer char"));
  EXPECT_THAT(run_limn(prepro, launch).err,
              AllOf(HasSubstr("chose --tokenizer char"), Not(HasSubstr("warning"))));
  train({"--max_iters=80", "--drop_prob_lm=0"});
  EXPECT_EQ(read_metadata("model_id.safetensors")["tokenizer"], "char");
  const Json result = eval({"--language_eval"});
  EXPECT_EQ(result["predictions"][0]["caption"], "一只狗在草地上跑");
  EXPECT_GT(result["metrics"]["Bleu_4"], 0.3);

  folder.write("result.json", result.dump());
  const Json scored = Json::parse(
      run_limn({"score", "--references=table.csv", "--predictions=result.json", "--json"}, launch)
          .out);
  for (const char* key : {"metrics", "images", "split", "decoding", "tokenizer"}) {
    EXPECT_EQ(scored[key], result[key]) << key;
  }
  EXPECT_EQ(scored["missing"].size(), 15);
}

TEST_F(Warnings, OfAPageThatCannotBeWritten) {
  make_folder(folder / "model_id.html.partial");
  EXPECT_THAT(log_of(train_command({"--max_iters=2"})), HasSubstr("Training goes on"));
  EXPECT_EQ(read_json("model_id.json")["iter"], 2);
}

TEST_F(Warnings, ThePageIsCurrentWhileTheRunLasts) {
  Process process(limn_command(train_command({"--save_checkpoint_every=3"})), launch);
  ASSERT_TRUE(process.wait_for_log("iteration 3: saved"));
  EXPECT_THAT(
      read_file(folder / "model_id.html"),
      AllOf(HasSubstr("Training, at iteration"), HasSubstr("\"refresh\""), HasSubstr("<polyline")));
}

}  // namespace
}  // namespace limn::test
