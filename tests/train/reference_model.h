// The tiny captioner and batch of data/fixtures/reference.safetensors, on each back end.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>
#include "limn/models/model_builder.h"
#include "limn/train/trainer.h"
#include "limn/weights/safetensors.h"
#include "support/backends.h"

namespace limn::test {

using NamedValues = std::map<std::string, std::vector<float>>;

/// |actual - expected| / |expected|, in the L2 norm.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected);

/// `&nn::Parameter::master` or `gradient`, in the file's layout, for each parameter that has it.
NamedValues values_in(const Model& model, Tensor nn::Parameter::*which);
std::vector<float> read_all(const TensorFile& file, const std::string& name);

/// What scripts/make_architectures.py wrote, and the pictures that it used.
Path architecture_fixture(const std::string& name);
std::vector<Example> pictures(int64_t count, int size);
/// Gives each example its captions, which are lists of tokens.
void add_targets(std::vector<Example>& examples, const nlohmann::json& captions);

/// The settings that a Trainer depends on.
struct Recipe {
  StepSettings step;
  OptimizerSettings optimizer;
  ScheduleSettings schedule;
};
Recipe recipe_from(const FieldValues& values);
/// Rules under which every part of a model can be trained.
std::vector<nn::GroupRule> all_trainable();

/// A Trainer that collates its own batches.
class ExampleTrainer : public Trainer {
 public:
  ExampleTrainer(Model& model, const Recipe& recipe, int64_t end = kNever,
                 Collective* ranks = nullptr)
      : Trainer(model, optimizer_rules(recipe.optimizer, {}),
                {recipe.step.seed, recipe.step.label_smoothing},
                {.end = end, .settings = recipe.schedule}, ranks),
        trained_(model),
        settings_(recipe.step) {}

  using Trainer::step;
  Result step(const std::vector<Example>& examples, int64_t iteration) {
    return step(collate_step(trained_, examples, settings_), iteration);
  }

 private:
  const Model& trained_;
  StepSettings settings_;
};

/// Of each row of the model's loss, without training.
std::vector<float> losses_of(const Model& model, const Encoded& encoded,
                             const std::vector<TargetRow>& targets);
FieldValues dropout_of(double encoder, double decoder, double embedding, double transformer);

class ReferenceModelTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  nn::Device& device() { return *device_; }
  void use_precision(DType precision);

  /// With the fixture's weights.
  std::unique_ptr<Model> make_model(FieldValues values = dropout_of(0, 0, 0, 0),
                                    int max_length = 0);
  /// The fixture's, with the CNN fine-tuned from the start.
  Recipe settings_for(const std::string& optimizer) const;
  std::vector<float> expected(const std::string& name) const;

  std::vector<Example> batch;
  double expected_loss = 0;
  int steps = 0;

 private:
  SafetensorsReader file_{source_folder() / "data/fixtures/reference.safetensors"};

  std::unique_ptr<nn::Device> device_;
};

}  // namespace limn::test
