#include "train/reference_model.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "backend/host_array.h"
#include "limn/nn/transfer.h"

namespace limn::test {
namespace {

nlohmann::json facts_of(const SafetensorsReader& file) {
  return nlohmann::json::parse(file.metadata().at("facts"));
}

}  // namespace

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  EXPECT_EQ(actual.size(), expected.size());
  RelativeError error;
  for (size_t i = 0; i < expected.size(); ++i) error.add(actual.at(i), expected[i]);
  return error.value();
}

Path architecture_fixture(const std::string& name) {
  return source_folder() / "data/fixtures/architectures" / (name + ".safetensors");
}

ImageBatch pictures(int64_t count, int size) {
  ImageBatch images = ImageBatch::of_pixels(count, size);
  for (int64_t i = 0; i < std::ssize(images.pixels); ++i) {
    const int64_t x = i % size;
    const int64_t y = i / size;
    images.pixels[i] = (x * x / 7 + 3 * y + x * y / 11) % 256;
  }
  return images;
}

void ReferenceModelTest::SetUp() {
  if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
  use_precision(DType::kFloat32);

  const nlohmann::json facts = facts_of(file_);
  expected_loss = facts["loss"];
  steps = facts["steps"];
  words_ = facts["captions"];
  for (const auto& captions : words_) batch.captions.emplace_back(captions.begin(), captions.end());
  const Shape& shape = file_.shapes().at("pixels");
  const std::vector<float> pixels = expected("pixels");
  batch.images = {.count = shape[0],
                  .size = static_cast<int>(shape[2]),
                  .pixels = std::vector<uint8_t>(pixels.begin(), pixels.end()),
                  .corners = facts["corners"]};
}

void ReferenceModelTest::use_precision(DType precision) {
  device_ = std::make_unique<nn::Device>(open_backend(GetParam()), precision);
}

Model ReferenceModelTest::make_model(DropoutRates dropout) {
  const nlohmann::json facts = facts_of(file_);
  TensorShapes encoder;
  for (const auto& [name, shape] : file_.shapes()) {
    if (name.starts_with("encoder.")) encoder[name.substr(name.find('.') + 1)] = shape;
  }
  const Shape& embedding = file_.shapes().at("decoder.embedding.weight");
  const Architecture architecture{
      .preprocessing = {.image_size = batch.images.size, .crop_size = facts["crop_size"]},
      .encoder = recognize_encoder(encoder),
      .decoder = {.input_encoding_size = embedding[1],
                  .rnn_size = file_.shapes().at("decoder.output.weight")[1],
                  .classes = embedding[0]}};
  std::vector<std::string> words(embedding[0] - 1);
  for (size_t i = 0; i < words.size(); ++i) words[i] = "w" + std::to_string(i);

  Model model{std::make_unique<Captioner>(device(), architecture, dropout), Vocabulary(words),
              facts["max_length"]};
  for (nn::ParameterGroup* group : model.captioner->groups()) {
    for (const nn::Parameter& parameter : group->parameters()) {
      EXPECT_EQ(parameter.file_shape, file_.shapes().at(parameter.name)) << parameter.name;
      nn::store(device().backend(), parameter, parameter.master,
                [&](int64_t first, std::span<float> to) { file_.read(parameter.name, first, to); });
    }
    group->round_weights();
  }
  return model;
}

TrainSettings ReferenceModelTest::settings_for(const std::string& optimizer) const {
  const nlohmann::json facts = facts_of(file_);
  SettingValues values;
  for (const auto& item : facts["settings"].items())
    values[item.key()] = item.value().get<double>();
  TrainSettings settings = settings_from(values);
  settings.batch_size = batch.images.count;
  settings.finetune_cnn_after = 0;
  settings.optim = settings.cnn_optim = optimizer;
  settings.learning_rate = facts.at("rates").at(optimizer);
  settings.cnn_learning_rate = settings.learning_rate * facts["cnn_rate_share"].get<double>();
  return settings;
}

std::vector<float> ReferenceModelTest::expected(const std::string& name) const {
  return read_all(file_, name);
}

std::vector<float> read_all(const TensorFile& file, const std::string& name) {
  std::vector<float> values(file.shapes().at(name).elements());
  file.read(name, 0, values);
  return values;
}

NamedValues values_in(const Model& model, Tensor nn::Parameter::*which) {
  NamedValues named;
  for (const nn::ParameterGroup* group : model.captioner->groups()) {
    for (const nn::Parameter& parameter : group->parameters()) {
      if (!(parameter.*which)) continue;
      std::vector<float>& values = named[parameter.name];
      nn::fetch(group->device().backend(), parameter, parameter.*which,
                [&](std::span<const float> piece) {
                  values.insert(values.end(), piece.begin(), piece.end());
                });
    }
  }
  return named;
}

}  // namespace limn::test
