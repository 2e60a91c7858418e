#include <algorithm>
#include <cmath>

#include "cli/tiny_run.h"
#include "limn/weights/safetensors.h"

namespace limn::test {
namespace {

using Train = TinyRun;
using TrainOnDevice = TinyRunOnEveryDevice;

std::vector<std::string> keys_of(const Json& object) {
  std::vector<std::string> keys;
  for (const auto& item : object.items()) keys.push_back(item.key());
  return keys;
}

TEST_P(TrainOnDevice, LearnsAndItsModelWorksOnTheCpu) {
  const Json result = train({"--max_iters=30", "--finetune_cnn_after=27"});
  EXPECT_THAT(result["device"].get<std::string>(),
              HasSubstr(GetParam() == "gpu" ? "cuda" : GetParam()));
  EXPECT_LT(result["val_loss"],
            0.8 * read_json("model_id.json")["loss_history"]["0"].get<double>());

  const Json there = eval({"--split=val", "--beam_size=3", "--precision=fp32"});
  const Json here = eval({"--split=val", "--beam_size=3", "--gpuid=-1"});
  EXPECT_NEAR(here["loss"], result["val_loss"], 0.02);
  EXPECT_NEAR(here["loss"], there["loss"], 1e-4);
  EXPECT_EQ(here["predictions"], there["predictions"]);
}

TEST_P(TrainOnDevice, DrawsTheSameDropoutAndSamplesAsTheCpu) {
  train({"--max_iters=4", "--finetune_cnn_after=2", "--precision=fp32"});
  train({"--max_iters=4", "--finetune_cnn_after=2", "--gpuid=-1", "--micro_batch=3", "--id=cpu"});
  const Json there = read_json("model_id.json")["loss_history"];
  const Json here = read_json("model_idcpu.json")["loss_history"];
  for (const char* step : {"0", "1", "2", "3"}) EXPECT_NEAR(there.at(step), here.at(step), 1e-4);
  EXPECT_EQ(eval({"--sample_max=0", "--precision=fp32"})["predictions"],
            eval({"--sample_max=0", "--gpuid=-1"})["predictions"]);
}

LIMN_TEST_ON_EVERY_BACKEND(TrainOnDevice);

TEST_F(Train, WritesTheResultTheReportAndBothCheckpoints) {
  const Json result = train({"--max_iters=5", "--save_checkpoint_every=3", "--losses_log_every=2",
                             "--language_eval", "--checkpoint_path=out/runs", "--id=7"});
  EXPECT_EQ(result["iter"], 5);
  EXPECT_EQ(result["resumed_from"], 0);
  EXPECT_EQ(result["ranks"], 1);
  EXPECT_GT(result["images_per_s"], 0);
  EXPECT_EQ(result["best_checkpoint"], "out/runs/model_id7.safetensors");
  EXPECT_EQ(result["last_checkpoint"], "out/runs/model_id7.last.safetensors");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "out/runs"), {}), 5);

  const Json report = read_json("out/runs/model_id7.json");
  EXPECT_EQ(report["iter"], 5);
  EXPECT_EQ(report["opt"]["language_eval"], 1);
  EXPECT_THAT(keys_of(report["loss_history"]), ElementsAre("0", "2", "4"));
  EXPECT_THAT(keys_of(report["val_loss_history"]), ElementsAre("3", "5"));
  EXPECT_EQ(report["val_loss_history"]["5"], result["val_loss"]);
  EXPECT_TRUE(report["val_lang_stats_history"]["5"].contains("CIDEr"));
  EXPECT_EQ(report["val_predictions"].size(), 5U);

  const Json metadata = read_metadata("out/runs/model_id7.safetensors");
  EXPECT_EQ(metadata["format_version"], 1);
  EXPECT_EQ(metadata["vocab"][0], read_json("data.json")["ix_to_word"]["1"]);
  EXPECT_EQ(metadata["preprocessing"]["image_size"], 36);
  int64_t stored = 0;
  for (const auto& tensor : read_tensors("out/runs/model_id7.safetensors"))
    stored += std::ssize(tensor.second);
  EXPECT_EQ(stored,
            result["lm_parameters"].get<int64_t>() + result["cnn_parameters"].get<int64_t>());
}

TEST_F(Train, HasNeuralTalk2sDefaults) {
  run_json({"train", "-input_h5", "data.h5", "-input_json", "data.json", "-cnn_model", "random",
            "-cnn_width", "0.01", "-crop_size", "32", "-max_iters", "0"});
  const Json expected = Json::parse(R"({
    "rnn_size": 512, "input_encoding_size": 512, "drop_prob_lm": 0.5, "batch_size": 16,
    "seq_per_img": 5, "grad_clip": 0.1, "finetune_cnn_after": -1, "optim": "adam",
    "learning_rate": 4e-4, "learning_rate_decay_start": -1, "learning_rate_decay_every": 50000,
    "optim_alpha": 0.8, "optim_beta": 0.999, "optim_epsilon": 1e-8, "cnn_optim": "adam",
    "cnn_optim_alpha": 0.8, "cnn_optim_beta": 0.999, "cnn_learning_rate": 1e-5,
    "cnn_weight_decay": 0, "val_images_use": 3200,
    "checkpoint_path": "", "language_eval": 0, "losses_log_every": 25, "id": "", "start_from": "",
    "backend": "cudnn", "seed": 123})");
  const Json options = read_json("model_id.json")["opt"];
  for (const auto& item : expected.items())
    EXPECT_EQ(options[item.key()], item.value()) << item.key();
}

TEST_F(Train, CanStartFromTheWordsFrequencies) {
  train({"--max_iters=0", "--frequency_bias"});
  const std::vector<float> bias = read_tensors("model_id.safetensors").at("decoder.output.bias");
  double total = 0;
  for (const float value : bias) total += std::exp(value);
  EXPECT_NEAR(total, 1, 1e-5);
  // The commonest word comes first. END occurs once in each of 50 captions, and once for safety.
  EXPECT_EQ(std::ranges::max_element(bias), bias.begin());
  const double occurrences = 51 * std::exp(bias.front() - bias.back());
  EXPECT_NEAR(occurrences, std::round(occurrences), 1e-3);
}

TEST_F(Train, KeepsTheBestModelWhenLaterOnesAreWorse) {
  const double good = train({"--max_iters=20"})["val_loss"];
  const double bad = train({"--max_iters=22", "--resume", "--learning_rate=1"})["val_loss"];
  ASSERT_GT(bad, good);
  EXPECT_EQ(read_metadata("model_id.safetensors")["iter"], 20);
  EXPECT_EQ(read_metadata("model_id.last.safetensors")["iter"], 22);
}

TEST_F(Train, PicksTheBestByCiderWithLanguageEval) {
  train({"--max_iters=40", "--save_checkpoint_every=4", "--language_eval=1"});
  const Json history = read_json("model_id.json")["val_lang_stats_history"];
  const int best = read_metadata("model_id.safetensors")["iter"];
  ASSERT_EQ(history.size(), 10U);
  for (const Json& metrics : history)
    EXPECT_LE(metrics["CIDEr"], history[std::to_string(best)]["CIDEr"]);
}

TEST_F(Train, SavesWithoutValidationAndStopsAtAnEpochsEnd) {
  const Json result = train({"--max_epochs=3", "--val_images_use=0"});
  EXPECT_EQ(result["iter"], 8);
  EXPECT_TRUE(result["val_loss"].is_null());
  EXPECT_EQ(read_metadata("model_id.last.safetensors")["iter"], 8);
}

TEST_F(Train, MovesAnEarlierRunAsideAfterLoadingItAsT7) {
  const Json first = train({"--max_iters=6"});
  const Outcome second =
      run(train_command({"--max_iters=0", "--start_from=model_id.t7", "--json"}));
  ASSERT_EQ(second.status, 0) << second.err;
  EXPECT_THAT(second.err, HasSubstr("moved aside"));
  EXPECT_EQ(Json::parse(second.out)["val_loss"], first["val_loss"]);
  EXPECT_EQ(read_metadata("model_id.earlier1.last.safetensors")["iter"], 6);
  EXPECT_EQ(read_metadata("model_id.last.safetensors")["iter"], 0);

  // As if that run had been killed before it saved.
  std::filesystem::remove(folder / "model_id.safetensors");
  EXPECT_THAT(failure(train_command({"--start_from=model_id.t7"})),
              HasSubstr("aside to model_id.earlier1.safetensors"));
}

TEST_F(Train, StartFromMatchesRowsByWord) {
  train({"--max_iters=3", "--id=old"});
  Json data = read_json("data.json");
  Json& words = data["ix_to_word"];
  std::swap(words["1"], words["2"]);
  words["3"] = "novel";
  folder.write("other.json", data.dump());
  const Outcome outcome = run(train_command(
      {"--max_iters=0", "--input_json=other.json", "--start_from=model_idold.safetensors"}));
  EXPECT_THAT(outcome.err, HasSubstr(std::to_string(words.size() - 1) + " kept, 1 new, 1 dropped"));

  const Tensors before = read_tensors("model_idold.safetensors");
  const Tensors after = read_tensors("model_id.safetensors");
  for (const char* name :
       {"decoder.embedding.weight", "decoder.output.weight", "decoder.output.bias"}) {
    const auto row = [&](const Tensors& tensors, size_t index) {
      const size_t width = tensors.at(name).size() / (words.size() + 1);
      const auto values = std::span(tensors.at(name)).subspan(index * width, width);
      return std::vector(values.begin(), values.end());
    };
    EXPECT_EQ(row(after, 0), row(before, 1));
    EXPECT_EQ(row(after, 1), row(before, 0));
    EXPECT_NE(row(after, 2), row(before, 2));
    EXPECT_EQ(row(after, words.size()), row(before, words.size()));
  }
}

TEST_F(Train, TakesPretrainedWeightsByTorchvisionsAndTimmsNames) {
  train({"--max_iters=0", "--seed=9", "--id=source"});
  const Tensors source = read_tensors("model_idsource.safetensors");
  const std::map<std::string, Shape> shapes =
      SafetensorsReader(folder / "model_idsource.safetensors").shapes();
  for (const bool timm : {false, true}) {
    std::map<std::string, Shape> published;
    std::map<std::string, std::string> origin;
    for (const auto& [full_name, shape] : shapes) {
      if (!full_name.starts_with("encoder.")) continue;
      std::string name = full_name.substr(full_name.find('.') + 1);
      const bool as_conv = timm && name.starts_with("classifier.");
      if (as_conv) name.replace(0, 12, name[11] == '0' ? "pre_logits.fc1" : "pre_logits.fc2");
      published[name] = as_conv && shape.rank() == 2 ? Shape{shape[0], shape[1], 1, 1} : shape;
      origin[name] = full_name;
    }
    SafetensorsWriter writer(folder / "vgg.safetensors", published, {});
    for (const auto& entry : origin) writer.append(source.at(entry.second));
    writer.commit({});

    train({"--max_iters=1", "--cnn_model=vgg.safetensors", "--cnn_width=1"});
    const Tensors loaded = read_tensors("model_id.safetensors");
    for (const auto& entry : origin) EXPECT_EQ(loaded.at(entry.second), source.at(entry.second));
  }
  prepare({"--image_size=64"});
  EXPECT_THAT(
      failure(train_command({"--cnn_model=vgg.safetensors", "--cnn_width=1", "--crop_size=64"}), 2),
      HasSubstr("--crop_size of 32 to 63"));
}

TEST_F(Train, StopsWhenItDivergesAndKeepsTheLastGoodCheckpoint) {
  train({"--max_iters=2"});
  const std::string good = read_file(folder / "model_id.last.safetensors");
  EXPECT_THAT(failure(train_command({"--resume", "--max_iters=50", "--learning_rate=1e6"})),
              AllOf(HasSubstr("diverged at iteration 3"), HasSubstr("20 times the first"),
                    HasSubstr("checkpoint, of iteration 2, is kept")));
  EXPECT_THAT(failure(train_command({"--resume", "--max_iters=50", "--learning_rate=1e38"})),
              HasSubstr("NaN or infinity"));
  EXPECT_THAT(
      failure(train_command({"--resume", "--max_iters=3", "--learning_rate=1e3"})),
      AllOf(HasSubstr("validation loss has exploded"), HasSubstr("of iteration 2, is kept")));
  EXPECT_TRUE(read_file(folder / "model_id.last.safetensors") == good);
}

TEST_F(Train, NamesBadInputAndLeavesEarlierFilesAlone) {
  train({"--max_iters=1"});
  const auto error_with = [&](const Words& flags) { return failure(train_command(flags)); };
  EXPECT_THAT(error_with({"--input_h5=absent.h5"}), HasSubstr("--input_h5: absent.h5"));
  EXPECT_THAT(error_with({"--crop_size=64"}), HasSubstr("36 pixels a side"));
  EXPECT_THAT(error_with({"--start_from=shapes"}), HasSubstr("--start_from: shapes is a folder"));
  EXPECT_THAT(error_with({"--checkpoint_path=data.h5/x"}), HasSubstr("--checkpoint_path"));
  EXPECT_THAT(error_with({"--cnn_model=data.h5", "--cnn_width=1"}),
              HasSubstr("not a safetensors, Torch7 or Caffe file"));
  EXPECT_THAT(error_with({"--cnn_model=model_id.safetensors", "--cnn_width=1"}),
              HasSubstr("--start_from"));
  EXPECT_THAT(error_with({"--references=absent.json"}), HasSubstr("absent.json"));

  Json data = read_json("data.json");
  data["ix_to_word"].erase(std::to_string(data["ix_to_word"].size()));
  folder.write("short.json", data.dump());
  EXPECT_THAT(error_with({"--input_json=short.json"}),
              AllOf(HasSubstr("/labels"), HasSubstr("row")));
  EXPECT_FALSE(exists(folder / "model_id.earlier1.json"));
}

TEST_F(Train, FallsBackToTheCpuUnlessAGpuWasAskedFor) {
  launch.environment["LIMN_CUDA_MODULE"] = folder / "absent.so";
  device_flags = {};
  const Outcome fallen = run(train_command({"--max_iters=1"}));
  EXPECT_EQ(fallen.status, 0);
  EXPECT_THAT(fallen.err, AllOf(HasSubstr("using the CPU"), HasSubstr("absent.so")));
  EXPECT_THAT(failure(train_command({"--gpuid=0"})),
              AllOf(HasSubstr("absent.so"), HasSubstr("--gpuid -1")));
}

}  // namespace
}  // namespace limn::test
