// `limn convert --to` and `limn info`. tests/python runs the exports in the programs they are for.
#include <fmt/format.h>
#include "cli/tiny_vlm.h"

namespace limn::test {
namespace {

using Export = Finetune;
using Info = Finetune;

TEST_F(Export, EachFolderLoadsBackWithItsPromptAndDecoding) {
  run_json(finetune({"--max_iters=6", "--prompt=Name the shapes."}));
  const Json expected = Json::parse(caption_of({"--model", kBest}));
  run_json({"convert", kBest, "--to=peft", "--output=lora"});
  EXPECT_EQ(Json::parse(caption_of({"--model=lora"})), expected);
  run_json({"convert", kBest, "--to=transformers", "--output=merged"});
  const Json merged = Json::parse(caption_of({"--model=merged"}));
  EXPECT_EQ(merged["caption"], expected["caption"]);
  EXPECT_NEAR(merged["logprob"], expected["logprob"], 1e-3);
  EXPECT_EQ(read_json("merged/preprocessor_config.json")["do_image_splitting"], false);
}

TEST_F(Export, TheCardHasTheBaseItsLicenceAndTheScoreButNoPathOfTheUsers) {
  folder.write("model/README.md", "---\r\nlicense: mit\r\n---\r\n");
  const Json result = run_json(finetune({"--max_iters=3", "--validate_first=0"}));
  EXPECT_EQ(run_json({"convert", kBest, "--to=gguf", "--output=out"})["files"],
            Json({"README.md", "mmproj.gguf", "model.gguf"}));
  const std::string score = fmt::format("Score: {:.3f} (CIDEr", result["best_score"].get<double>());
  EXPECT_THAT(read_file(folder / "out/README.md"),
              AllOf(HasSubstr("`model`"), HasSubstr("license: mit\n"), HasSubstr(score)));
  for (const auto& file : std::filesystem::directory_iterator(folder / "out"))
    EXPECT_EQ(read_file(file).find(folder.path()), std::string::npos) << file;
}

TEST_F(Export, AnAdapterExportsAgainAndIsNotScoredOnItsTrainingImages) {
  run_json(finetune({"--max_iters=2"}));
  run_json({"convert", kBest, "--to=peft", "--output=lora"});
  run_json({"convert", "lora", "--to=transformers", "--output=merged"});
  const Json scored = run_json({"eval", "--model=merged", "--image_folder=shapes/images",
                                "--references=shapes/captions.json", "--max_length=3"});
  EXPECT_EQ(scored["left_out"], 18);
}

TEST_F(Export, AModelWithoutSuchAFormIsRefusedAndNothingIsLeft) {
  train({"--max_iters=1", "--id=own"});
  EXPECT_THAT(failure({"convert", "model_idown.safetensors", "--to=gguf", "--output=out"}),
              HasSubstr("SmolVLM, and any model that was fine-tuned from it, can be exported"));
  run_json(finetune({"--max_iters=1", "--lora_rank=0"}));
  EXPECT_THAT(failure({"convert", kBest, "--to=peft", "--output=out"}),
              HasSubstr("export it --to transformers or gguf"));
  EXPECT_FALSE(exists(folder / "out"));
}

TEST_F(Export, AFolderThatHasFilesIsLeftAlone) {
  folder.write("out/README.md", "mine");
  EXPECT_THAT(failure({"convert", "model", "--to=transformers", "--output=out"}),
              HasSubstr("is not an empty folder"));
  EXPECT_EQ(read_file(folder / "out/README.md"), "mine");
}

TEST_F(Info, SaysWhatAFineTunedModelIsEvenWithoutItsBase) {
  const Json result = run_json(finetune({"--max_epochs=3", "--prompt=Say."}));
  std::filesystem::remove_all(folder / "model");
  for (const char* file : {kBest, kLast}) {
    const Json info = run_json({"info", file});
    EXPECT_EQ(info["model_type"], "smolvlm");
    EXPECT_EQ(info["prompt"], "Say.");
    EXPECT_EQ(info["trained_on"]["images"], 18);
    EXPECT_EQ(info["settings"]["learning_rate"], 0.02);
    EXPECT_EQ(info["iter"], result[file == kBest ? "best_iter" : "iter"]);
    EXPECT_EQ(info["best_score"], result["best_score"]);
  }
  EXPECT_THAT(run({"info", kBest}).out,
              AllOf(HasSubstr("18 images of "), HasSubstr("(CIDEr on 2 images held out)")));
}

TEST_F(Info, ReadsEveryKindOfModel) {
  const Json released =
      run_json({"info", source_folder() / "data/fixtures/format1/model_idlstm.last.safetensors"});
  EXPECT_EQ(released["format_version"], 1);
  EXPECT_GT(released["vocab_size"], 0);
  EXPECT_EQ(run_json({"info", "adapter"})["architecture"]["lora_rank"], 3);
  EXPECT_EQ(run_json({"info", "model"})["best_score"], nullptr);
  EXPECT_THAT(run({"info", "absent.safetensors"}).err, HasSubstr("absent.safetensors"));
}

}  // namespace
}  // namespace limn::test
