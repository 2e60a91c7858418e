// Checkpoints are safetensors files with everything else as JSON in the header: docs/formats.md.
#pragma once

#include <list>
#include <optional>

#include "limn/train/model.h"
#include "limn/train/optimizer.h"
#include "limn/train/run_state.h"
#include "limn/train/settings.h"
#include "limn/weights/tensor_file.h"

namespace limn {

struct CheckpointHeader {
  Architecture architecture;
  Vocabulary vocabulary;
  int max_length = 0;
  SettingValues settings;
  int64_t iteration = 0;
  TrainingImages trained_on;
  std::optional<RunState> run;  ///< Only in a checkpoint that can be resumed.
};

class Checkpoint {
 public:
  /// limn's own, or NeuralTalk2's .t7. Reads the whole file once, to verify it.
  explicit Checkpoint(const Path& path);

  const Path& path() const { return file_.path(); }
  const CheckpointHeader& header() const { return header_; }

  /// Throws unless the file has a tensor of this name and shape.
  std::vector<float> read(const std::string& name, const Shape& shape) const;
  void load_weights(nn::ParameterGroup& group, nn::Parameter& parameter) const;
  void load_state(Optimizer& optimizer) const;
  /// Writes it again in today's format.
  void save_as(const Path& path) const;

 private:
  void require(const std::string& name, const Shape& shape) const;
  void load(Backend& backend, const std::string& name, const nn::Parameter& parameter,
            const Tensor& tensor) const;

  TensorFile file_;
  CheckpointHeader header_;
};

/// The file that --model or --start_from means. A missing X.t7 stands for X.safetensors, so that
/// NeuralTalk2's scripts find what the last run wrote.
Path find_checkpoint(const std::string& flag, const Path& given);

/// Both replace `path` atomically, and refuse weights that are not finite.
void save_model(const Path& path, const Model& model, const TrainSettings& settings,
                int64_t iteration);
void save_run(const Path& path, const Model& model, const TrainSettings& settings,
              const RunState& state, const std::list<Optimizer>& optimizers);

}  // namespace limn
