#include "limn/backend/cpu.h"
#include "limn/runtime/pipeline.h"
#include "limn/train/run_checkpoint.h"
#include "support/support.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

ModelBuilder narrow_vgg(int size) {
  Progress silent;
  FieldValues values = dropout_of(0, 0, 0, 0);
  values.insert({{"cnn_model", "random"},
                 {"cnn_width", 0.125},
                 {"crop_size", int64_t{size}},
                 {"frequency_bias", int64_t{0}}});
  return new_model(values, {Vocabulary({"a", "b"}), 4, size}, 1, silent);
}

class MappedWeights : public ::testing::Test {
 protected:
  void SetUp() override { save(file, *original); }

  static void save(const Path& path, const Model& model) {
    save_model(path, model, {model.config().values()});
  }

  std::unique_ptr<Model> load() {
    return saved_model(std::make_shared<Checkpoint>(file)).build(device, all_trainable());
  }

  static std::vector<float> vectors_from(Model& model) {
    Pipeline pipeline(model);
    return model.device().backend().download<float>(
        pipeline.encode(pipeline.collate(pictures(3, 64)))[0].pooled.tensor());
  }

  bool file_is_mapped() const {
    return read_file("/proc/self/maps").find(file.string()) != std::string::npos;
  }

  TempFolder folder;
  Path file = folder / "model.safetensors";
  nn::Device device{open_cpu_backend(), DType::kFloat32};
  std::unique_ptr<Model> original = narrow_vgg(64).build(device);
};

TEST_F(MappedWeights, GiveTheSameResultsAndCanBeSetAside) {
  const auto model = load();
  EXPECT_EQ(vectors_from(*model), vectors_from(*original));
  EXPECT_TRUE(file_is_mapped());

  nn::Scope(model->parameters(), "").evict();
  EXPECT_FALSE(file_is_mapped());
  save(folder / "again.safetensors", *model);
  const Checkpoint again(folder / "again.safetensors");
  for (const auto& [name, values] : values_in(*original, &nn::Parameter::master))
    EXPECT_TRUE(read_all(again.tensors(), name) == values) << name;
  EXPECT_FALSE(file_is_mapped());
  EXPECT_EQ(vectors_from(*model), vectors_from(*original));
}

TEST_F(MappedWeights, LeaveTheirFileWhenUnfrozen) {
  const auto model = load();
  vectors_from(*model);
  nn::Scope(model->parameters(), "encoder.").evict();
  for (nn::ParameterGroup& group : model->parameters().groups()) group.unfreeze();
  EXPECT_FALSE(file_is_mapped());
  std::filesystem::resize_file(file, 0);
  EXPECT_EQ(vectors_from(*model), vectors_from(*original));
}

TEST_F(MappedWeights, AreNeitherUsedNorSavedOnceOverwritten) {
  const auto model = load();
  vectors_from(*model);
  const std::vector<std::byte> zeros(std::filesystem::file_size(file));
  File(file, File::Mode::kUpdate).write_at(0, zeros);
  EXPECT_THAT(error_of([&] { vectors_from(*model); }),
              HasSubstr("model.safetensors was overwritten"));
  EXPECT_THAT(error_of([&] { save(folder / "again.safetensors", *model); }),
              HasSubstr("was overwritten"));
  EXPECT_FALSE(exists(folder / "again.safetensors"));
}

TEST(FrozenEncoder, HasNoFp32CopyOnAGpuAndIsStillSavedExactly) {
  if (const std::string why = why_absent("emulated"); !why.empty()) GTEST_SKIP() << why;
  nn::Device gpu(open_backend("emulated"), DType::kBFloat16);
  nn::Device cpu(open_cpu_backend(), DType::kFloat32);
  const ModelBuilder builder = narrow_vgg(32);
  const auto model = builder.build(gpu, group_rules(optimizer_rules({}, {})));
  for (const nn::Parameter& parameter : model->parameters().all()) {
    if (parameter.read_in_fp32) continue;
    EXPECT_EQ(static_cast<bool>(parameter.master), !parameter.name.starts_with("encoder."))
        << parameter.name;
  }

  const TempFolder folder;
  save_model(folder / "start.safetensors", *model);
  const auto again = saved_model(std::make_shared<Checkpoint>(folder / "start.safetensors"))
                         .build(gpu, group_rules(optimizer_rules({}, {})));
  // A run must still be able to save after the file that it started from has been overwritten.
  std::filesystem::resize_file(folder / "start.safetensors", 0);
  save_model(folder / "model.safetensors", *again);
  const Checkpoint saved(folder / "model.safetensors");
  for (const auto& [name, values] : values_in(*builder.build(cpu), &nn::Parameter::master))
    EXPECT_TRUE(read_all(saved.tensors(), name) == values) << name;
}

TEST(FrozenEncoder, KeepsNoActivationsAndGivesWhatATrainedOneDoes) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  const auto model = narrow_vgg(224).build(device, all_trainable());
  nn::ParameterGroup& encoder = model->parameters().groups().front();
  // More than two slices, the last of them short.
  constexpr int64_t kImages = 70;
  const DeviceBatch images(device, model->collate_sources(pictures(kImages, 224), {}));
  const Temporary key = device.upload(nn::random_key(1));
  size_t in_use = 0;
  const auto features = [&] {
    nn::Tape tape(device, key);
    const size_t before = device.arena().bytes_in_use();
    const nn::Value result = model->feature_extractor()->extract(tape, images);
    in_use = device.arena().bytes_in_use() - before;
    return device.backend().download<float>(result.tensor());
  };

  const std::vector<float> frozen = features();
  EXPECT_EQ(in_use, frozen.size() * sizeof(float));
  EXPECT_FALSE(encoder.gradients());
  encoder.unfreeze();
  EXPECT_THAT(features(), ::testing::Pointwise(::testing::FloatNear(1e-4F), frozen));
  EXPECT_GT(in_use, kImages * 224 * 224 * 8 * sizeof(float));
}

}  // namespace
}  // namespace limn::test
