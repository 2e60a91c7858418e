// A small prepared data set, and the commands that train on it in a moment.
#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "support/backends.h"
#include "support/process.h"

namespace limn::test {

inline constexpr const char* kBest = "model_id.safetensors";
inline constexpr const char* kLast = "model_id.last.safetensors";

using Json = nlohmann::json;
using Tensors = std::map<std::string, std::vector<float>>;

/// Flags for tiny models that between them have every encoder and decoder but the default ones.
const std::vector<Words>& other_architectures();

/// The tests of the other tasks try these recipes, which need other data.
inline bool is_for_another_task(const Path& recipe) {
  const Words names{"translate", "multi30k", "transcribe", "washington", "handwriting"};
  return std::find(names.begin(), names.end(), recipe.stem().string()) != names.end();
}

/// Everything runs in a folder of its own, with shapes/ and the pair data.h5 and data.json: 10
/// train, 5 val and 5 test images of 36 pixels.
class TinyRun : public ::testing::Test {
 protected:
  void SetUp() override;
  void prepare(const Words& flags) const;

  /// The words of a `train` command with a narrow random CNN. Later flags win.
  Words train_command(const Words& flags) const;
  /// Runs limn in the folder, on this test's device.
  Outcome run(const Words& arguments, const std::string& input = "") const;
  /// These expect success.
  Json run_json(const Words& arguments) const;
  Json train(const Words& flags) const { return run_json(train_command(flags)); }
  Json eval(const Words& flags) const;
  /// Expects this exit status, and returns the last line of standard error.
  std::string failure(const Words& arguments, int status = 1) const;

  Json read_json(const Path& name) const;
  Tensors read_tensors(const Path& name) const;
  Json read_metadata(const Path& name) const;

  TempFolder folder;
  Launch launch{.folder = folder.path()};
  Words device_flags{"--gpuid", "-1", "--threads", "1"};
};

/// The same on the emulated module, whose faults can be chosen.
class TinyRunEmulated : public TinyRun {
 protected:
  void SetUp() override;
};

/// The same on the CPU, the emulated module and a real card.
class TinyRunOnEveryDevice : public TinyRun, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override;
};

}  // namespace limn::test
