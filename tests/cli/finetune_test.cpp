// `limn caption` and `limn train --captions` with a tiny pretrained model.
#include <set>
#include "cli/tiny_vlm.h"
#include "cli/with_mpi.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

using FinetuneOnDevice = WithTinyVlm<TinyRunOnEveryDevice>;
using FinetuneOnRanks = WithTinyVlm<Ranks>;

TEST_F(Finetune, OneCommandPreparesLearnsStopsAndShowsBeforeAndAfter) {
  const Json result = run_json(finetune({"--max_epochs=6"}));
  EXPECT_GT(result["best_score"].get<double>(), result["first_score"].get<double>());
  const Json report = read_json("model_id.json");
  EXPECT_LT(result["val_loss"].get<double>(), 0.8 * report["val_loss_history"]["0"].get<double>());
  EXPECT_EQ(report["val_predictions_before"].size(), 2);
  EXPECT_THAT(read_file(folder / "model_id.html"),
              AllOf(HasSubstr("Before training:"), HasSubstr("CIDEr before training")));
  EXPECT_TRUE(exists(folder / "model_id.features"));

  const Tensors saved = read_tensors(kBest);
  EXPECT_EQ(saved.size(), 2 * 7 * 2);
  for (const auto& entry : saved) EXPECT_THAT(entry.first, HasSubstr(".lora_"));
  EXPECT_EQ(read_metadata(kBest)["base"]["name"], (folder / "model").string());

  const Json scored =
      run_json({"eval", "--model", kBest, "--split=val", "--beam_size=1", "--language_eval"});
  EXPECT_NEAR(scored["metrics"]["CIDEr"], result["best_score"], 1e-9);
}

TEST_P(FinetuneOnDevice, ResumesBitForBitThroughSelfCriticalTraining) {
  const Words settings{
      "--cosine_decay=0",   "--warmup_iters=0",        "--batch_size=3",
      "--micro_batch=2",    "--seq_per_img=2",         "--num_val=17",
      "--val_images_use=0", "--self_critical_after=2", "--self_critical_samples=2"};
  run_json(finetune(settings + Words{"--max_iters=3"}));
  run_json(finetune(settings + Words{"--max_iters=1", "--id=broken"}));
  run_json({"train", "--id=broken", "--resume", "--max_iters=3"});
  EXPECT_TRUE(read_tensors("model_idbroken.last.safetensors") == read_tensors(kLast));
  EXPECT_EQ(read_json("model_id.json")["reward_history"].size(), 1);
}

LIMN_TEST_ON_EVERY_BACKEND(FinetuneOnDevice);

TEST_F(Finetune, Int8StaysCloseToFloat32AndResumesBitForBit) {
  const Words settings{"--cosine_decay=0", "--warmup_iters=0"};
  const auto loss_in = [&](const std::string& precision) {
    const Json result =
        run_json(finetune(settings + Words{"--max_iters=3", "--precision", precision}));
    EXPECT_EQ(result["precision"], precision);
    return result["val_loss"].get<double>();
  };
  const double exact = loss_in("fp32");
  const double fast = loss_in("int8");
  EXPECT_NE(fast, exact);
  EXPECT_NEAR(fast / exact, 1, 0.01);

  run_json(finetune(settings + Words{"--max_iters=1", "--id=broken", "--precision=int8"}));
  run_json({"train", "--id=broken", "--resume", "--max_iters=3"});
  EXPECT_TRUE(read_tensors("model_idbroken.last.safetensors") == read_tensors(kLast));
}

TEST_F(FinetuneOnRanks, TwoLearnAsOneDoes) {
  const Words settings = device_flags + Words{"--optim=sgdm", "--batch_size=3", "--max_iters=3"};
  const Outcome outcome = finish(mpirun(std::vector(2, finetune(settings))));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  run_json(finetune(settings + Words{"--id=alone"}));
  expect_like_one_process();
}

TEST_F(Finetune, RankZeroTrainsTheDecoderAndLeavesTheTowerInTheBase) {
  run_json(finetune({"--lora_rank=0", "--max_iters=2"}));
  const Tensors saved = read_tensors(kBest);
  EXPECT_TRUE(saved.contains("decoder.lm_head.weight"));
  for (const auto& entry : saved)
    EXPECT_THAT(entry.first, AllOf(::testing::StartsWith("decoder."), Not(HasSubstr("lora"))));
  EXPECT_NE(caption_of({"--model", kBest}), caption_of({"--model=model"}));
}

TEST_F(Finetune, ATrainedTowerIsSavedAndStaysWhenFrozenAgain) {
  run_json(finetune({"--finetune_cnn_after=1", "--max_iters=2", "--cnn_learning_rate=0.01"}));
  run_json(finetune({"--start_from", kBest, "--id=again", "--max_iters=1"}));
  const std::string name = "encoder.model.connector.modality_projection.proj.weight";
  EXPECT_EQ(read_tensors("model_idagain.safetensors").at(name), read_tensors(kBest).at(name));
}

TEST_F(Finetune, GoesOnFromAPeftAdapter) {
  run_json(finetune({"--start_from=adapter", "--max_iters=1", "--learning_rate=0"}));
  EXPECT_EQ(caption_of({"--model", kBest}), caption_of({"--model=adapter"}));
  EXPECT_THAT(failure(finetune({"--start_from=adapter", "--lora_rank=8"}), 2),
              HasSubstr("(it has 3)"));
}

TEST_F(Finetune, AMovedBaseIsAskedForAndAnotherBaseIsRefused) {
  run_json(finetune({"--max_iters=1"}));
  const std::string before = caption_of({"--model", kBest});
  fs::rename(folder / "model", folder / "moved");
  EXPECT_THAT(failure({"caption", "--model", kBest, kPicture}), HasSubstr("--base_model"));
  EXPECT_EQ(caption_of({"--model", kBest, "--base_model=moved"}), before);

  amend("moved/config.json", R"({"text_config": {"rope_parameters": {"rope_theta": 5}}})");
  EXPECT_THAT(failure({"caption", "--model", kBest, "--base_model=moved", kPicture}),
              HasSubstr("another config"));
  std::string weights = read_file(folder / "moved/model.safetensors");
  weights[weights.size() - 2] ^= 1;
  folder.write("moved/model.safetensors", weights);
  EXPECT_THAT(failure({"caption", "--model", kBest, "--base_model=moved", kPicture}),
              AllOf(HasSubstr("had the hash"), HasSubstr("a different base")));
}

TEST_F(Finetune, RowsKeepTheirPromptsAndTheCommonestBecomesTheModels) {
  std::string rows = "image,prompt,caption\n";
  for (int i = 1; i <= 6; ++i)
    rows += fmt::format("00000{0}.png,Name it,Shape no. {0} costs $4.50\n", i);
  const auto first_loss = [&](const std::string& prompt) {
    folder.write("rows.csv", rows + "000001.png," + prompt + ",It is red\n");
    run_json(finetune({"--captions=rows.csv", "--num_val=0", "--batch_size=6", "--max_iters=1"}));
    return read_json("model_id.json")["loss_history"]["0"];
  };
  EXPECT_NE(first_loss("Its colour?"), first_loss("Its size?"));
  EXPECT_EQ(caption_of({"--model", kBest}), caption_of({"--model", kBest, "--prompt=Name it"}));
  EXPECT_NE(caption_of({"--model", kBest}), caption_of({"--model", kBest, "--prompt=Other"}));
}

TEST_F(Finetune, ACaptionThatLoopsIsWrittenAgainUnlessALengthWasGiven) {
  const auto loops = [&](const Words& flags) {
    const Json words = run_json(Words{"caption", "--model=model", "--n_best=1", kPicture} +
                                flags)["n_best"][0]["words"];
    std::set<Json> trigrams;
    for (size_t i = 2; i < words.size(); ++i)
      trigrams.insert(Json::array({words[i - 2], words[i - 1], words[i]}));
    return 2 * trigrams.size() + 4 < words.size();
  };
  EXPECT_TRUE(loops({"--max_length=512"}));
  EXPECT_FALSE(loops({}));
}

TEST_F(Finetune, AFolderOfSidecarsIsEnoughAndAResumeNeedsOnlyThePreparedData) {
  for (int i = 1; i <= 3; ++i) {
    folder.write(fmt::format("own/{}.png", i),
                 read_file(folder / fmt::format("shapes/images/00000{}.png", i)));
    folder.write(fmt::format("own/{}.txt", i), fmt::format("Picture {}.", i));
  }
  run_json({"train", "--images_root=own", "--start_from=model", "--max_iters=1"});
  fs::rename(folder / "own", folder / "gone");
  EXPECT_EQ(run_json({"train", "--resume", "--max_iters=2"})["resumed_from"], 1);
}

TEST_F(Finetune, ARunKeepsItsDataWhateverOtherRunsPrepareAndNoticesEditedCaptions) {
  const auto write_rows = [&](const char* file, int count, const char* word) {
    std::string rows = "image,caption\n";
    for (int i = 1; i <= count; ++i) rows += fmt::format("00000{0}.png,{1} {0}\n", i, word);
    folder.write(file, rows);
    fs::last_write_time(folder / file,
                        fs::last_write_time(folder / "data.json") - std::chrono::hours(1));
  };
  const auto data_of = [&](const char* model) {
    return read_metadata(model)["settings"]["input_json"].get<std::string>();
  };
  write_rows("rows.csv", 8, "Shape");
  write_rows("few.csv", 5, "Other");
  run_json(finetune({"--captions=rows.csv", "--max_iters=1"}));
  const std::string own = data_of(kLast);
  failure(finetune({"--captions=few.csv", "--rnn_size=5"}), 2);
  EXPECT_THAT(run({"train", "--resume", "--max_iters=2"}).err, HasSubstr("reusing the data"));
  EXPECT_EQ(data_of(kLast), own);
  EXPECT_EQ(read_json(own)["images"].size(), 8);

  write_rows("rows.csv", 8, "Mended");
  run_json({"train", "--resume", "--max_iters=3"});
  EXPECT_THAT(read_file(data_of(kLast)), HasSubstr("Mended 1"));
  EXPECT_THAT(read_file(own), HasSubstr("Shape 1"));
}

TEST_F(Finetune, EvalScoresAPromptAgainstItsOwnAnswersAndPlainRowsKeepTheirPrompt) {
  std::string rows = "image,prompt,caption\n";
  for (int i = 1; i <= 6; ++i)
    rows += fmt::format(
        "00000{0}.png,,Shape {0}\n00000{0}.png,How many?,Just {0}\n00000{0}.png,How many?,Only "
        "{0}\n",
        i);
  folder.write("rows.csv", rows);
  run_json(finetune({"--captions=rows.csv", "--max_iters=1"}));
  EXPECT_THAT(read_metadata(kBest)["prompt"].get<std::string>(), HasSubstr("What is happening"));
  run_json({"eval", "--model", kBest, "--split=val", "--prompt=How many?", "--max_length=4"});
  EXPECT_THAT(read_file(folder / "vis/index.html"),
              AllOf(HasSubstr(">Just "), Not(HasSubstr(">Shape "))));
}

TEST_F(Finetune, AWholeDecoderKeepsItsLowerRateInALaterRun) {
  const Words data{"train", "--captions=shapes/captions.json", "--images_root=shapes/images",
                   "--max_iters=1", "--val_images_use=0"};
  run_json(data + Words{"--start_from=model", "--lora_rank=0"});
  run_json(data + Words{"--start_from", kBest, "--id=again"});
  EXPECT_NEAR(read_json("model_idagain.json")["opt"]["learning_rate"], 5e-5, 1e-12);
}

TEST_F(Finetune, ThePageShowsTheCaptionsOfTheModelThatWasKept) {
  run_json(finetune({"--max_iters=2", "--save_checkpoint_every=1", "--learning_rate=0"}));
  EXPECT_THAT(read_file(folder / "model_id.html"), HasSubstr("best model, from iteration 1<"));
}

TEST_F(Finetune, ACaptionIsLearntWholeOrRefused) {
  std::string words;
  for (int i = 0; i < 150; ++i) words += " red";
  folder.write("rows.csv", "image,caption\n000001.png,A" + words + "\n000002.png,A square\n");
  run_json(finetune({"--captions=rows.csv", "--max_iters=1"}));
  EXPECT_GT(read_metadata(kBest)["max_length"], 300);
  amend("model/config.json", R"({"text_config": {"max_position_embeddings": 100}})");
  EXPECT_THAT(failure(finetune({"--captions=rows.csv"})), HasSubstr("limn cuts no caption"));
}

TEST_F(Finetune, RefusesWhatItCannotRunByName) {
  const std::vector<std::array<std::string, 3>> cases{
      {"model/config.json", R"({"model_type": "llava"})", "llava"},
      {"model/config.json", R"({"text_config": {"sliding_window": 8}})",
       "text_config.sliding_window"},
      {"model/config.json", R"({"text_config": {"rope_parameters": {"rope_type": "yarn"}}})",
       "yarn"},
      {"model/config.json", R"({"vision_config": {"hidden_act": "relu"}})", "hidden_act"},
      {"model/config.json", R"({"text_config": {"num_hidden_layers": 1}})", "also has"},
      {"model/config.json", R"({"text_config": {"intermediate_size": 8}})",
       "where its config gives"},
      {"model/processor_config.json", R"({"image_processor": {"resample": 2}})", "resample"},
      {"model/tokenizer.json", R"({"normalizer": {"type": "NFC"}})", "normalizer"},
      {"model/tokenizer.json", R"({"model": {"byte_fallback": true}})", "byte_fallback"},
      {"adapter/adapter_config.json", R"({"use_dora": true})", "use_dora"},
      {"adapter/adapter_config.json", R"({"alpha_pattern": {"q_proj": 4}})", "alpha_pattern"}};
  for (const auto& [file, patch, name] : cases) {
    const std::string original = read_file(folder / file);
    amend(file, patch);
    EXPECT_THAT(failure({"caption", "--model=adapter", kPicture}), HasSubstr(name));
    folder.write(file, original);
  }
  folder.write("model/chat_template.jinja", "USER: {{ messages }}");
  EXPECT_THAT(failure({"caption", "--model=model", kPicture}), HasSubstr("chat template"));
}

TEST_F(Finetune, SettingsOfTheOtherKindOfModelAreRefused) {
  EXPECT_THAT(failure(finetune({"--rnn_size=8"}), 2), HasSubstr("--rnn_size is not a setting"));
  EXPECT_THAT(failure(train_command({"--lora_rank=8"}), 2),
              HasSubstr("--lora_rank is not a setting"));
  train({"--max_iters=1"});
  EXPECT_THAT(failure({"caption", "--model", kBest, "--prompt=Hello", kPicture}, 2),
              HasSubstr("--prompt is for"));
}

TEST_F(Finetune, WithoutAModelCaptionAsksForTheDefaultOne) {
  EXPECT_THAT(failure({"caption", kPicture}),
              AllOf(HasSubstr("SmolVLM-256M-Instruct"), HasSubstr("--model FOLDER")));
}

TEST_F(Finetune, CaptionsAlsoTrainOurOwnDecodersWhenAnEncoderIsNamed) {
  run_json({"train", "--captions=shapes/captions.json", "--images_root=shapes/images",
            "--cnn_model=siglip", "--crop_size=16", "--image_size=16", "--decoder=attention",
            "--rnn_size=8", "--input_encoding_size=8", "--max_iters=2"});
  EXPECT_EQ(read_metadata(kBest)["architecture"]["encoder"], "siglip");
}

TEST_F(Finetune, TheDoctorTriesAStepAndWritesNothing) {
  Words command = finetune({});
  command[0] = "doctor";
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome.out;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("none is cut"), HasSubstr("cached features, validation")));
  for (const auto& entry : fs::directory_iterator(folder.path()))
    EXPECT_THAT(entry.path().filename(), Not(HasSubstr("model_id")));
}

}  // namespace
}  // namespace limn::test
