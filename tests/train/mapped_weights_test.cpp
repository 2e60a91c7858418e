#include "limn/backend/cpu.h"
#include "limn/nn/transfer.h"
#include "limn/train/captioning.h"
#include "limn/train/checkpoint.h"
#include "limn/train/forward.h"
#include "support/support.h"

namespace limn::test {
namespace {

class MappedWeights : public ::testing::Test {
 protected:
  void SetUp() override {
    for (nn::ParameterGroup* group : original.captioner->groups()) nn::initialize(*group, 1);
    save_model(file, original, {}, 0);
    std::ranges::generate(images.pixels, [n = 0]() mutable { return n++ % 251; });
  }

  std::vector<float> vectors_from(const Model& model) {
    return device.backend().download<float>(
        encode_images({&model, 1}, images)[0].images.vector.tensor());
  }
  bool file_is_mapped() const {
    return read_file("/proc/self/maps").find(file.string()) != std::string::npos;
  }

  TempFolder folder;
  Path file = folder / "model.safetensors";
  nn::Device device{open_cpu_backend(), DType::kFloat32};
  Model original{
      std::make_unique<Captioner>(
          device, Architecture{{64, 64}, random_encoder("vgg16", 0.125, 64), {.classes = 3}}),
      Vocabulary({"a", "b"}), 4};
  ImageBatch images = ImageBatch::of_pixels(3, 64);
};

TEST_F(MappedWeights, GiveTheSameResultsAndCanBeSetAside) {
  const Model model = load_model(device, Checkpoint(file));
  EXPECT_EQ(vectors_from(model), vectors_from(original));
  EXPECT_TRUE(file_is_mapped());

  for (nn::ParameterGroup* group : model.captioner->groups()) group->evict();
  EXPECT_FALSE(file_is_mapped());
  save_model(folder / "again.safetensors", model, {}, 0);
  EXPECT_TRUE(read_file(folder / "again.safetensors") == read_file(file));
  EXPECT_FALSE(file_is_mapped());
  EXPECT_EQ(vectors_from(model), vectors_from(original));
}

TEST_F(MappedWeights, LeaveTheirFileWhenUnfrozen) {
  const Model model = load_model(device, Checkpoint(file));
  vectors_from(model);
  model.captioner->evict_encoder();
  for (nn::ParameterGroup* group : model.captioner->groups()) group->unfreeze();
  EXPECT_FALSE(file_is_mapped());
  std::filesystem::resize_file(file, 0);
  EXPECT_EQ(vectors_from(model), vectors_from(original));
}

TEST_F(MappedWeights, AreNeitherUsedNorSavedOnceOverwritten) {
  const Model model = load_model(device, Checkpoint(file));
  vectors_from(model);
  const std::vector<std::byte> zeros(std::filesystem::file_size(file));
  File(file, File::Mode::kUpdate).write_at(0, zeros);
  EXPECT_THAT(error_of([&] { vectors_from(model); }),
              HasSubstr("model.safetensors was overwritten"));
  EXPECT_THAT(error_of([&] { save_model(folder / "again.safetensors", model, {}, 0); }),
              HasSubstr("was overwritten"));
  EXPECT_FALSE(exists(folder / "again.safetensors"));
}

TEST(FrozenEncoder, KeepsNoActivationsAndGivesWhatATrainedOneDoes) {
  nn::Device device(open_cpu_backend(), DType::kFloat32);
  Captioner captioner(device, {{224, 224}, random_encoder("vgg16", 0.125, 224), {.classes = 3}});
  nn::initialize(captioner.encoder_group(), 1);
  // More than two slices, the last of them short.
  constexpr int64_t kImages = 70;
  ImageBatch batch = ImageBatch::of_pixels(kImages, 224);
  std::ranges::generate(batch.pixels, [n = 0]() mutable { return n++ % 251; });
  const ImageTensors images = upload_images(device, batch);
  const Temporary key = device.upload(nn::random_key(1));
  size_t in_use = 0;
  const auto features = [&] {
    nn::Tape tape(device, key);
    const size_t before = device.arena().bytes_in_use();
    const nn::Value result = captioner.features(tape, images);
    in_use = device.arena().bytes_in_use() - before;
    return device.backend().download<float>(result.tensor());
  };

  const std::vector<float> frozen = features();
  EXPECT_EQ(in_use, frozen.size() * sizeof(float));
  EXPECT_FALSE(captioner.encoder_group().gradients());
  captioner.encoder_group().unfreeze();
  EXPECT_THAT(features(), ::testing::Pointwise(::testing::FloatNear(1e-4F), frozen));
  EXPECT_GT(in_use, kImages * 224 * 224 * 8 * sizeof(float));
}

}  // namespace
}  // namespace limn::test
