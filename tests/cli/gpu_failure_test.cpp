// The failures that people report of other trainers, and what limn says instead.
#include <regex>

#include "cli/tiny_run.h"

namespace limn::test {
namespace {

class GpuFailure : public TinyRunEmulated {
 protected:
  std::string failure_with(const std::string& variable, const std::string& value,
                           const Words& flags) {
    launch.environment["LIMN_EMULATED_" + variable] = value;
    std::string message = failure(train_command(flags));
    launch.environment.erase("LIMN_EMULATED_" + variable);
    EXPECT_EQ(std::ranges::count(message, '\n'), 1) << message;
    return message;
  }
};

TEST_F(GpuFailure, AHandleOnAFullCardFailsBeforeAnyDataIsRead) {
  EXPECT_THAT(failure_with("MEMORY_MIB", "36", {"--input_h5=absent.h5"}),
              AllOf(HasSubstr("cudnnCreate gave CUDNN_STATUS_INTERNAL_ERROR"),
                    HasSubstr("out of memory"), HasSubstr("of 36.0 MiB was free"),
                    HasSubstr("nvidia-smi"), Not(HasSubstr("absent.h5"))));
}

TEST_F(GpuFailure, ALabelOutOfRangeReachesNoKernel) {
  Json data = read_json("data.json");
  data["ix_to_word"].erase(std::to_string(data["ix_to_word"].size()));
  folder.write("short.json", data.dump());
  EXPECT_THAT(failure_with("COUNTS", "counts.json", {"--input_json=short.json"}),
              AllOf(HasSubstr("/labels"), HasSubstr("row"), HasSubstr("words are 1 to")));
  EXPECT_EQ(read_json("counts.json")["single_launches"], 1) << "only the one that tries the card";
}

TEST_F(GpuFailure, AKernelsFaultIsNoticedLateAndDebugSyncFindsIt) {
  const Words flags{"--max_iters=20", "--val_images_use=0"};
  EXPECT_THAT(failure_with("FAULT", "kernel:500", flags),
              AllOf(HasSubstr("while training at iteration"), HasSubstr("cudaErrorIllegalAddress"),
                    HasSubstr("index out of range"), HasSubstr("GiB was free"),
                    HasSubstr("an earlier kernel may be at fault; --debug_sync finds which"),
                    HasSubstr("Nothing had been saved")));
  const std::string found = failure_with("FAULT", "kernel:500", flags + Words{"--debug_sync"});
  EXPECT_TRUE(
      std::regex_search(found, std::regex(R"(at iteration \d+, \w+\(\w+ \w+\[.*\]\) failed on)")))
      << found;
  EXPECT_THAT(found, HasSubstr("every earlier operation is known to have succeeded"));
}

TEST_F(GpuFailure, AnExecutionFailureMidRunLeavesTheCheckpointWhole) {
  const Words flags{"--max_iters=6", "--save_checkpoint_every=2", "--val_images_use=0",
                    "--cuda_graphs=0"};
  // A frozen step has 13 convolutions.
  EXPECT_THAT(failure_with("FAULT", "cudnnBackendExecute:41", flags),
              AllOf(HasSubstr("while training at iteration 3 (or as early as 2)"),
                    HasSubstr("conv2d(input bf16[4, 32, 32, 8], filter bf16[8, 3, 3, 8]"),
                    HasSubstr("CUDNN_STATUS_EXECUTION_FAILED"), HasSubstr("of 8.00 GiB was free"),
                    HasSubstr("limn doctor"), HasSubstr("--debug_sync"),
                    HasSubstr("checkpoint of iteration 2 is unharmed")));
  EXPECT_EQ(train(flags + Words{"--resume"})["resumed_from"], 2);
  train(flags + Words{"--id=whole"});
  EXPECT_TRUE(read_tensors(kLast) == read_tensors("model_idwhole.last.safetensors"));
}

TEST_F(GpuFailure, AFaultWhileSavingOrReplayingHarmsNothing) {
  train({"--max_iters=1", "--val_images_use=0"});
  const std::string saved = read_file(folder / kLast);
  EXPECT_THAT(failure_with("FAULT", "cudaGraphLaunch:2", {"--resume", "--max_iters=9"}),
              AllOf(HasSubstr("replaying a CUDA graph"), HasSubstr("iteration 1 is unharmed")));
  EXPECT_THAT(
      failure_with("FAULT", "cudaStreamSynchronize:20", {"--resume", "--max_iters=2"}),
      AllOf(HasSubstr("while saving at iteration 2"), HasSubstr("iteration 1 is unharmed")));
  EXPECT_TRUE(read_file(folder / kLast) == saved);
}

TEST_F(GpuFailure, AGraphThatCannotBeMadeCostsOnlySpeed) {
  const Words flags{"--max_iters=3", "--micro_batch=2", "--val_images_use=0"};
  train(flags);
  const Tensors usual = read_tensors(kLast);
  // A part has about 45 products, so the 60th is inside the first recording.
  for (const char* fault : {"cudaGraphInstantiate", "cublasLtMatmul:60"}) {
    launch.environment["LIMN_EMULATED_FAULT"] = fault;
    const Outcome outcome = run(train_command(flags));
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.err, HasSubstr("going on more slowly")) << fault;
    EXPECT_TRUE(read_tensors(kLast) == usual);
  }
}

TEST_F(GpuFailure, DivergenceIsLaidAtItsOwnStepThoughSeenLate) {
  train({"--max_iters=2"});
  const Words flags{"--resume", "--max_iters=50", "--learning_rate=1e6"};
  EXPECT_THAT(failure(train_command(flags)), HasSubstr("diverged at iteration 3"));
}

TEST_F(GpuFailure, EachOldLibraryIsNamedWithItsFile) {
  for (const auto& [setting, name] :
       std::map<std::string, std::string>{{"cudart:11080", "the CUDA runtime is version 11.8"},
                                          {"cublasLt:111103", "cuBLASLt is version 11.11.3"},
                                          {"cudnn:80907", "cuDNN is version 8.9.7"}}) {
    EXPECT_THAT(failure_with("LIBRARY", setting, {}),
                AllOf(HasSubstr(name), HasSubstr(".so"), HasSubstr("or later"),
                      HasSubstr("LD_LIBRARY_PATH")));
  }
  EXPECT_THAT(failure_with("DRIVER", "11040", {}),
              AllOf(HasSubstr("up to 11.4"), HasSubstr("update the driver")));
  EXPECT_THAT(failure_with("DRIVER", "0", {}), HasSubstr("no NVIDIA driver"));
}

TEST_F(GpuFailure, ACardWithoutBfloat16TrainsInFloat16) {
  launch.environment["LIMN_EMULATED_CAPABILITY"] = "75";
  EXPECT_EQ(train({"--max_iters=3", "--finetune_cnn_after=1"})["precision"], "fp16");
  EXPECT_THAT(failure(train_command({"--precision=bf16"})), HasSubstr("has no bf16"));
  EXPECT_THAT(failure(train_command({"--precision=int8"})), HasSubstr("is for a CPU"));
}

}  // namespace
}  // namespace limn::test
