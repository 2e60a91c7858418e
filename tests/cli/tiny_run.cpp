#include "cli/tiny_run.h"

#include "limn/weights/safetensors.h"

namespace limn::test {

const std::vector<Words>& other_architectures() {
  static const std::vector<Words> all{
      {"--cnn_model=random:resnet18", "--crop_size=36", "--decoder=attention",
       "--augment=flip,distort"},
      {"--cnn_model=random:dinov2-small", "--crop_size=28", "--decoder=transformer",
       "--num_layers=2", "--num_heads=2", "--batch_size=2"}};
  return all;
}

void TinyRun::SetUp() {
  ASSERT_EQ(run_limn({"synth", "--num_images", "20", "--image_size", "48"}, launch).status, 0);
  prepare({});
}

void TinyRun::prepare(const Words& flags) const {
  const Outcome outcome =
      run_limn(Words{"prepro", "--input_json", "shapes/captions.json", "--images_root",
                     "shapes/images", "--num_val", "5", "--num_test", "5", "--image_size", "36",
                     "--word_count_threshold", "0"} +
                   flags,
               launch);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
}

Words TinyRun::train_command(const Words& flags) const {
  return Words{"train",
               "--input_h5=data.h5",
               "--input_json=data.json",
               "--cnn_model=random",
               "--cnn_width=0.01",
               "--crop_size=32",
               "--rnn_size=16",
               "--input_encoding_size=16",
               "--batch_size=4",
               "--seq_per_img=2",
               "--learning_rate=0.01",
               "--losses_log_every=1"} +
         device_flags + flags;
}

Outcome TinyRun::run(const Words& arguments, const std::string& input) const {
  Launch with_input = launch;
  with_input.input = input;
  if (std::ranges::count(Words{"info", "convert", "prepro", "score"}, arguments.front()) > 0)
    return run_limn(arguments, with_input);
  return run_limn(
      Words{arguments.front()} + device_flags + Words(arguments.begin() + 1, arguments.end()),
      with_input);
}

Json TinyRun::run_json(const Words& arguments) const {
  const Outcome outcome = run(arguments + Words{"--json"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return Json::parse(outcome.out);
}

Json TinyRun::eval(const Words& flags) const {
  return run_json(Words{"eval", "--model", "model_id.last.safetensors"} + flags);
}

std::string TinyRun::failure(const Words& arguments, int status) const {
  const Outcome outcome = run(arguments);
  EXPECT_EQ(outcome.status, status) << outcome.err;
  const size_t start = outcome.err.rfind("limn: ");
  return start == std::string::npos ? "" : outcome.err.substr(start);
}

Json TinyRun::read_json(const Path& name) const { return Json::parse(read_file(folder / name)); }

Tensors TinyRun::read_tensors(const Path& name) const {
  const SafetensorsReader file(folder / name);
  Tensors tensors;
  for (const auto& [tensor, shape] : file.shapes()) {
    tensors[tensor].resize(shape.elements());
    file.read(tensor, 0, tensors[tensor]);
  }
  return tensors;
}

Json TinyRun::read_metadata(const Path& name) const {
  return Json::parse(SafetensorsReader(folder / name).metadata().at("limn"));
}

void TinyRunEmulated::SetUp() {
  if (const std::string why = why_absent("emulated"); !why.empty()) GTEST_SKIP() << why;
  device_flags = {"--gpuid", "0"};
  launch.environment["LIMN_CUDA_MODULE"] = emulated_module();
  TinyRun::SetUp();
}

void TinyRunOnEveryDevice::SetUp() {
  if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
  device_flags = {"--gpuid", GetParam() == "cpu" ? "-1" : "0"};
  if (GetParam() == "emulated") launch.environment["LIMN_CUDA_MODULE"] = emulated_module();
  TinyRun::SetUp();
}

}  // namespace limn::test
