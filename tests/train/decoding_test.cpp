// Decoding word by word on a device, against the decoder's whole-caption forward pass.
#include <algorithm>
#include <cmath>

#include "limn/runtime/pipeline.h"
#include "limn/train/trainer.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

using Tokens = std::vector<int32_t>;

class Decoding : public ReferenceModelTest {
 protected:
  /// Briefly trained, so that its best captions are neither empty nor all alike.
  std::unique_ptr<Model> trained_model(int max_length = 0) {
    std::unique_ptr<Model> model = make_model(dropout_of(0, 0, 0, 0), max_length);
    const std::vector<float> rows = model->extract_features(model->collate_sources(batch, {}));
    std::vector<Example> features = batch;
    for (size_t i = 0; i < features.size(); ++i) {
      features[i].read_features = [&rows, i](std::span<float> row) {
        std::copy_n(&rows[i * row.size()], row.size(), row.begin());
      };
    }
    ExampleTrainer trainer(*model, {{.batch_size = std::ssize(batch)}, {.learning_rate = 0.1}});
    for (int step = 0; step < 15; ++step) trainer.step(features, step);
    return model;
  }

  /// For captions of one length. END counts unless they are as long as the model allows.
  static std::vector<double> log_probs(const Model& model, const Encoded& vectors, int32_t image,
                                       const std::vector<Tokens>& captions) {
    std::vector<TargetRow> rows;
    rows.reserve(captions.size());
    for (const Tokens& words : captions) rows.push_back({words, image});
    const auto losses = losses_of(model, vectors, rows);
    const size_t counted = std::min<size_t>(captions[0].size() + 1, model.config().max_length);
    std::vector<double> sums(captions.size());
    for (size_t i = 0; i < counted * sums.size(); ++i) sums[i % sums.size()] -= losses[i];
    return sums;
  }
};

TEST_P(Decoding, StepsAgreeWithTheWholeCaptionPass) {
  const auto model = trained_model();
  Pipeline pipeline(*model);
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(batch));
  const Encoded& vectors = encoded[0];
  for (const DecodeOptions& how : {DecodeOptions{.beam_size = 1},
                                   {.beam_size = 3},
                                   {.sample_max = false, .temperature = 2, .seed = 5}}) {
    const std::vector<Pipeline::Result> found = pipeline.decode(encoded, how);
    ASSERT_EQ(found.size(), 3U);
    for (int32_t image = 0; image < 3; ++image) {
      EXPECT_NEAR(found[image].hypotheses[0].log_prob,
                  log_probs(*model, vectors, image, {found[image].hypotheses[0].tokens})[0], 1e-4)
          << how.describe(pipeline.tokenizer());
    }
  }
}

TEST_P(Decoding, WideBeamEqualsExhaustiveSearch) {
  const auto model = trained_model(3);
  Pipeline pipeline(*model);
  const std::vector<Encoded> encoded = pipeline.encode(pipeline.collate(batch));
  const Encoded& vectors = encoded[0];
  const std::vector<Pipeline::Result> found = pipeline.decode(encoded, {.beam_size = 1000});

  for (int32_t image = 0; image < 3; ++image) {
    Hypothesis best{.log_prob = -INFINITY};
    std::vector<Tokens> captions(1);
    for (int length = 0; length <= model->config().max_length; ++length) {
      const std::vector<double> scores = log_probs(*model, vectors, image, captions);
      const auto top = std::ranges::max_element(scores);
      if (*top > best.log_prob) best = {captions[top - scores.begin()], *top};
      std::vector<Tokens> longer;
      for (const Tokens& caption : captions) {
        for (int32_t word = 0; word < pipeline.tokenizer().size() - 1; ++word) {
          longer.emplace_back(caption).push_back(word);
        }
      }
      captions = longer;
    }
    EXPECT_FALSE(best.tokens.empty());
    EXPECT_EQ(found[image].hypotheses[0].tokens, best.tokens);
    EXPECT_NEAR(found[image].hypotheses[0].log_prob, best.log_prob, 1e-4);
  }
}

LIMN_TEST_ON_EVERY_BACKEND(Decoding);

}  // namespace
}  // namespace limn::test
