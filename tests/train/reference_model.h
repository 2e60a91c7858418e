// The tiny captioner and batch of data/fixtures/reference.safetensors, on each back end.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "limn/data/batch.h"
#include "limn/train/model.h"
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
ImageBatch pictures(int64_t count, int size);

class ReferenceModelTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  nn::Device& device() { return *device_; }
  void use_precision(DType precision);

  /// With the fixture's weights.
  Model make_model(DropoutRates dropout = {});
  /// The fixture's, with the CNN fine-tuned from the start.
  TrainSettings settings_for(const std::string& optimizer) const;
  std::vector<float> expected(const std::string& name) const;

  Batch batch;
  double expected_loss = 0;
  int steps = 0;

 private:
  SafetensorsReader file_{source_folder() / "data/fixtures/reference.safetensors"};
  std::vector<std::vector<std::vector<int32_t>>> words_;
  std::unique_ptr<nn::Device> device_;
};

}  // namespace limn::test
