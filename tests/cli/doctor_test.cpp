#include "cli/tiny_run.h"

namespace limn::test {
namespace {

/// Each check's status, detail and remedy in one text, by its name.
using Findings = std::map<std::string, std::string>;

template <class Run>
class Examined : public Run {
 protected:
  Findings examine(Words command) {
    command.front() = "doctor";
    const Outcome outcome = this->run(command + Words{"--json"});
    const Json result = Json::parse(outcome.out);
    Findings findings;
    bool failed = false;
    for (const Json& check : result.at("checks")) {
      const std::string status = check.at("status");
      const std::string remedy = check.at("remedy");
      EXPECT_EQ(remedy.empty(), status == "ok") << check;
      failed |= status == "fail";
      findings[check.at("name")]
          .append(status)
          .append(": ")
          .append(check.at("detail"))
          .append(" -> " + remedy);
    }
    EXPECT_EQ(outcome.status, failed ? 1 : 0) << outcome.err;
    return findings;
  }
  Findings examine_run(const Words& flags) { return examine(this->train_command(flags)); }

  Findings examine_machine(const std::map<std::string, std::string>& variables,
                           const Words& flags = {}) {
    const Launch before = this->launch;
    this->launch.environment["LD_LIBRARY_PATH"] = build_folder() / "tests/nvml";
    this->launch.environment.insert(variables.begin(), variables.end());
    Findings findings = examine(Words{"doctor"} + flags);
    this->launch = before;
    return findings;
  }
};

auto is(const std::string& status, const std::string& text) {
  return AllOf(::testing::StartsWith(status + ": "), HasSubstr(text));
}

using Doctor = Examined<TinyRun>;
using DoctorOnGpu = Examined<TinyRunEmulated>;

TEST_F(DoctorOnGpu, MakesEveryCheckAndChangesNothing) {
  const auto files = [&] {
    return std::distance(std::filesystem::directory_iterator(folder.path()), {});
  };
  const auto before = files();
  launch.environment["LD_LIBRARY_PATH"] = build_folder() / "tests/nvml";
  Findings found =
      examine_run({"--finetune_cnn_after=5", "--feature_cache=features", "--checkpoint_path=runs"});
  for (const char* name : {"gpu", "libraries", "gpu_code", "gpu_memory", "pinned_memory", "handles",
                           "arithmetic", "ecc", "labels", "splits", "unknown_words", "references",
                           "images", "weights", "positions", "memory_plan", "step", "output"}) {
    EXPECT_THAT(found[name], is("ok", "")) << name;
  }
  for (const char* name : {"driver", "visible_devices", "jit_cache", "host_memory"})
    EXPECT_TRUE(found.contains(name)) << name;
  EXPECT_THAT(found["libraries"], AllOf(HasSubstr("cuDNN 9."), HasSubstr("libcudnn")));
  EXPECT_THAT(found["gpu_memory"],
              HasSubstr("7.00 GiB free before starting; 8.00 GiB free with a context; 7.95"));
  EXPECT_THAT(found["step"],
              HasSubstr("computing features, cached features, fine-tuning, validation"));
  EXPECT_EQ(files(), before);
}

TEST_F(DoctorOnGpu, NamesACardThatIsBusyOrFaulty) {
  Findings shared =
      examine_machine({{"NVML_PROCESSES", "2"}, {"NVML_MIG", "1"}, {"NVML_UNCORRECTED", "3"}});
  EXPECT_THAT(shared["gpu_memory"],
              AllOf(is("warn", "other processes are using it (2)"), HasSubstr("MIG")));
  EXPECT_THAT(shared["ecc"], is("fail", "5 corrected and 3 uncorrected"));
  EXPECT_THAT(examine_machine({{"NVML_PROCESSES", "1"},
                               {"NVML_MODE", "3"},
                               {"LIMN_EMULATED_FAULT", "cudaSetDevice"}})["gpu_memory"],
              is("fail", "allows one process"));
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_TROUBLE", "arithmetic"}})["arithmetic"],
              is("fail", "the matrix product in fp32 is wrong"));

  Findings full = examine_machine({{"LIMN_EMULATED_MEMORY_MIB", "36"}});
  EXPECT_THAT(full["gpu"], is("fail", "cudnnCreate"));
  EXPECT_THAT(full["gpu_memory"], is("warn", "36.0 MiB free with a context; that is very little"));
}

TEST_F(DoctorOnGpu, NamesACardThatIsTooOldOrTooNew) {
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_CAPABILITY", "61"},
                               {"LIMN_EMULATED_FAULT", "cudaLaunchKernelEx:1:209"}})["gpu_code"],
              is("fail", "-DCMAKE_CUDA_ARCHITECTURES=61, CUDA 12"));
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_CAPABILITY", "200"},
                               {"LIMN_EMULATED_FAULT", "cudnnCreate"}})["gpu_code"],
              HasSubstr("newer than this cuDNN"));
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_DRIVER", "11040"}})["libraries"],
              is("fail", "update the driver"));
}

TEST_F(DoctorOnGpu, BlamesTheCacheOnlyIfTheGpuStartsWithoutIt) {
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_TROUBLE", "cache"}})["jit_cache"],
              is("fail", "the cache is at fault"));
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_FAULT", "cudnnCreate"}})["jit_cache"],
              Not(HasSubstr("at fault")));
}

TEST_F(DoctorOnGpu, OutlivesADriverThatHangsOrCrashes) {
  Findings hung = examine_machine({{"LIMN_EMULATED_TROUBLE", "hang"}}, {"--time_limit=0.5"});
  EXPECT_THAT(hung["gpu"], is("fail", "no answer within 0.5 seconds"));
  EXPECT_TRUE(hung.contains("host_memory"));
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_TROUBLE", "crash"}})["gpu"],
              is("fail", "crashed (Aborted)"));
}

TEST_F(DoctorOnGpu, NamesTheFirstOperationThatFails) {
  EXPECT_THAT(
      examine_machine({{"LIMN_EMULATED_FAULT", "cudnnBackendExecute:27"}})["step"],
      AllOf(is("fail", "conv2d_backward_filter("), HasSubstr("CUDNN_STATUS_EXECUTION_FAILED")));
}

TEST_F(DoctorOnGpu, GivesTheBatchThatFits) {
  launch.environment["LIMN_EMULATED_MEMORY_MIB"] = "52";
  EXPECT_THAT(examine_run({"--batch_size=64", "--finetune_cnn_after=0"})["memory_plan"],
              is("warn", "train will use --micro_batch"));
  EXPECT_THAT(examine_run({"--cnn_width=1"})["memory_plan"], is("fail", "one image at a time"));
}

TEST_F(DoctorOnGpu, SavesAProfileThatTheEmulatorCanPlanWith) {
  EXPECT_THAT(examine_machine({}, {"--cudnn_profile=card.json"})["cudnn_profile"],
              is("ok", "card.json"));
  EXPECT_EQ(read_json("card.json")["deviceVer"], 900);
  EXPECT_THAT(examine_machine({{"LIMN_EMULATED_PROFILE", "card.json"}})["step"],
              is("ok", "emulated"));
}

TEST_F(Doctor, PassesOnAMachineWithOnlyACpu) {
  launch.environment["LIMN_CUDA_MODULE"] = folder / "absent.so";
  device_flags = {};
  Findings found = examine({"doctor"});
  EXPECT_THAT(found["gpu"], is("warn", "limn uses the CPU"));
  EXPECT_THAT(found["step"], is("ok", "ran on cpu"));
  EXPECT_THAT(examine({"doctor", "--gpuid=0"})["gpu"], is("fail", "absent.so"));
}

TEST_F(Doctor, NamesWhatIsWrongWithTheData) {
  const Json good = read_json("data.json");
  const auto with = [&](const std::function<void(Json&)>& change) {
    Json data = good;
    change(data);
    folder.write("data.json", data.dump());
    return examine_run({});
  };
  EXPECT_THAT(with([](Json& data) { data["images"].erase(0); })["labels"], is("fail", "lists 19"));
  EXPECT_THAT(with([](Json& data) { data["ix_to_word"]["1"] = "UNK"; })["unknown_words"],
              is("warn", "--word_count_threshold"));
  EXPECT_THAT(with([](Json& data) { data["images"][0].erase("captions"); })["references"],
              is("warn", "--references"));
  EXPECT_THAT(with([](Json& data) {
                for (Json& image : data["images"]) image["split"] = "val";
              })["splits"],
              is("fail", "no train images"));
  EXPECT_THAT(
      with([](Json& data) { data["images"][0]["id"] = data["images"][19]["id"]; })["splits"],
      is("warn", "is in train and again in val"));
  EXPECT_THAT(run(train_command({"--max_iters=0"})).err, HasSubstr("is in train and again in val"));
}

TEST_F(Doctor, RefusesWhatTrainWould) {
  EXPECT_THAT(examine({"doctor", "--batch_size=8"})["labels"], is("fail", "coco/data.h5"));
  EXPECT_THAT(examine_run({"--precision=fp16"})["memory_plan"], is("fail", "has no fp16"));
  for (const char* flag : {"--feature_cache=shapes", "--feature_cache=data.h5"}) {
    EXPECT_THAT(examine_run({flag})["feature_cache"], is("fail", "is not a feature cache"));
  }
  EXPECT_THAT(examine_run({"--feature_cache=new/features"})["feature_cache"], is("ok", "takes"));
}

TEST_F(Doctor, ComparesASavedModelWithTheData) {
  train({"--max_iters=1"});
  EXPECT_THAT(examine({"doctor", "--resume"})["weights"], is("ok", "0 new, 0 dropped"));
  prepare({"--image_size=40", "--word_count_threshold=8"});
  EXPECT_THAT(examine_run({"--start_from=model_id.safetensors"})["weights"],
              is("warn", "--image_size 36"));
  EXPECT_THAT(examine_run({"--resume"})["weights"], is("fail", "vocabulary is not that of"));
  Findings absent = examine_run({"--start_from=absent", "--checkpoint_path=data.h5/runs"});
  EXPECT_THAT(absent["weights"], is("fail", "absent does not exist"));
  EXPECT_THAT(absent["output"], is("fail", "is not a folder"));
}

}  // namespace
}  // namespace limn::test
