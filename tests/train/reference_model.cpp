#include "train/reference_model.h"

#include <cmath>
#include <nlohmann/json.hpp>

#include "backend/host_array.h"
#include "limn/models/captioner_config.h"
#include "limn/models/decoder.h"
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

std::vector<Example> pictures(int64_t count, int size) {
  std::vector<Example> examples;
  for (int64_t image = 0; image < count; ++image) {
    const auto draw = [image, size](std::span<uint8_t> planes) {
      for (int64_t i = 0; i < std::ssize(planes); ++i) {
        const int64_t x = i % size;
        const int64_t y = image * 3 * size + i / size;
        planes[i] = (x * x / 7 + 3 * y + x * y / 11) % 256;
      }
    };
    examples.push_back({draw, size});
  }
  return examples;
}

void add_targets(std::vector<Example>& examples, const nlohmann::json& captions) {
  for (size_t i = 0; i < examples.size(); ++i) {
    for (const auto& tokens : captions.at(i))
      examples[i].targets.push_back({tokens.get<std::vector<int32_t>>()});
  }
}

Recipe recipe_from(const FieldValues& values) {
  Recipe recipe;
  for (const Fields& fields :
       {recipe.step.fields(), recipe.optimizer.fields(), recipe.schedule.fields()})
    assign(fields, values);
  return recipe;
}

std::vector<nn::GroupRule> all_trainable() {
  return group_rules(optimizer_rules({.finetune_cnn_after = 0}, {}));
}

std::vector<float> losses_of(const Model& model, const Encoded& encoded,
                             const std::vector<TargetRow>& targets) {
  nn::Tape tape(model.device());
  const DeviceBatch batch(model.device(), model.collate_targets(targets));
  return model.device().backend().download<float>(model.loss(tape, encoded, batch, 0));
}

FieldValues dropout_of(double encoder, double decoder, double embedding, double transformer) {
  return {{"cnn_dropout", encoder},
          {"drop_prob_lm", decoder},
          {"embedding_dropout", embedding},
          {"transformer_dropout", transformer}};
}

void ReferenceModelTest::SetUp() {
  if (const std::string why = why_absent(GetParam()); !why.empty()) GTEST_SKIP() << why;
  use_precision(DType::kFloat32);

  const nlohmann::json facts = facts_of(file_);
  expected_loss = facts["loss"];
  steps = facts["steps"];

  // Each image has a crop of its own, which is cut out here.
  const int64_t size = file_.shapes().at("pixels")[2];
  const int crop = facts["crop_size"];
  const std::vector<float> pixels = expected("pixels");
  const std::vector<int64_t> corners = facts["corners"];
  for (size_t image = 0; image < corners.size() / 2; ++image) {
    const auto cut_out = [=](std::span<uint8_t> planes) {
      for (int64_t row = 0; row < int64_t{3} * crop; ++row) {
        const int64_t y = (3 * image + row / crop) * size + corners[2 * image] + row % crop;
        std::copy_n(&pixels[y * size + corners[2 * image + 1]], crop, &planes[row * crop]);
      }
    };
    batch.push_back({cut_out, crop});
  }
  add_targets(batch, facts["captions"]);
}

void ReferenceModelTest::use_precision(DType precision) {
  device_ = std::make_unique<nn::Device>(open_backend(GetParam()), precision);
}

std::unique_ptr<Model> ReferenceModelTest::make_model(FieldValues values, int max_length) {
  const nlohmann::json facts = facts_of(file_);
  TensorShapes encoder;
  for (const auto& [name, shape] : file_.shapes()) {
    if (name.starts_with("encoder.")) encoder[name.substr(name.find('.') + 1)] = shape;
  }
  const Shape& embedding = file_.shapes().at("decoder.embedding.weight");
  const int crop = facts["crop_size"];
  values.insert({{"crop_size", int64_t{crop}},
                 {"input_encoding_size", embedding[1]},
                 {"num_layers", int64_t{1}},
                 {"rnn_size", file_.shapes().at("decoder.output.weight")[1]},
                 {"frequency_bias", int64_t{0}}});
  std::vector<std::string> words(embedding[0] - 1);
  for (size_t i = 0; i < words.size(); ++i) words[i] = "w" + std::to_string(i);

  const auto config = std::make_shared<CaptionerConfig>();
  assign(config->fields(), values);
  config->encoder = recognize_encoder(encoder);
  config->adopt(
      {Vocabulary(words), max_length > 0 ? max_length : facts["max_length"].get<int>(), crop});
  std::unique_ptr<Model> model = ModelBuilder{config}.build_blank(device(), all_trainable());
  for (nn::Parameter& parameter : model->parameters().all()) {
    EXPECT_EQ(parameter.file_shape, file_.shapes().at(parameter.name)) << parameter.name;
    parameter.load(std::bind_front(&TensorFile::read, &file_, parameter.name));
  }
  return model;
}

Recipe ReferenceModelTest::settings_for(const std::string& optimizer) const {
  const nlohmann::json facts = facts_of(file_);
  FieldValues values;
  for (const auto& item : facts["settings"].items())
    values[item.key()] = item.value().get<double>();
  Recipe settings = recipe_from(values);
  settings.step.batch_size = std::ssize(batch);
  settings.optimizer.finetune_cnn_after = 0;
  settings.optimizer.optim = settings.optimizer.cnn_optim = optimizer;
  settings.optimizer.learning_rate = facts.at("rates").at(optimizer);
  settings.optimizer.cnn_learning_rate =
      settings.optimizer.learning_rate * facts["cnn_rate_share"].get<double>();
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
  for (const nn::Parameter& parameter : model.parameters().all()) {
    if (!(parameter.*which)) continue;
    std::vector<float>& values = named[parameter.name];
    nn::fetch(model.device().backend(), parameter, parameter.*which,
              [&](std::span<const float> piece) {
                values.insert(values.end(), piece.begin(), piece.end());
              });
  }
  return named;
}

}  // namespace limn::test
