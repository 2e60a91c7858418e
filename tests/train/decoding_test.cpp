// Decoding word by word on a device, against the decoder's whole-caption forward pass.
#include <algorithm>
#include <cmath>

#include "limn/nn/transfer.h"
#include "limn/train/captioning.h"
#include "limn/train/forward.h"
#include "limn/train/trainer.h"
#include "train/reference_model.h"

namespace limn::test {
namespace {

using Words = std::vector<int32_t>;

class Decoding : public ReferenceModelTest {
 protected:
  /// Briefly trained, so that its best captions are neither empty nor all alike.
  Model trained_model() {
    Model model = make_model();
    TrainSettings settings{.batch_size = batch.images.count, .learning_rate = 0.1};
    Batch features{.images = {.count = batch.images.count}, .captions = batch.captions};
    nn::Tape tape(device());
    const ImageTensors pixels = upload_images(device(), batch.images);
    features.images.features =
        device().backend().download<float>(model.captioner->features(tape, pixels).tensor());
    Trainer trainer(model, settings);
    for (int step = 0; step < 15; ++step) trainer.step(features, step);
    return model;
  }

  /// For captions of one length. END counts unless they are as long as the model allows.
  std::vector<double> log_probs(const Model& model, const ImageVectors& vectors, int32_t image,
                                const std::vector<Words>& captions) {
    std::vector<BatchCaption> rows;
    rows.reserve(captions.size());
    for (const Words& words : captions) rows.push_back({words, image});
    const PackedCaptions packed =
        pack_captions(rows, model.vocabulary.size(), model.max_length, device().info());
    const auto losses = device().backend().download<float>(caption_losses(model, vectors, packed));
    const size_t counted = std::min<size_t>(captions[0].size() + 1, model.max_length);
    std::vector<double> sums(captions.size());
    for (size_t i = 0; i < counted * sums.size(); ++i) sums[i % sums.size()] -= losses[i];
    return sums;
  }
};

TEST_P(Decoding, StepsAgreeWithTheWholeCaptionPass) {
  const Model model = trained_model();
  const std::vector<SearchMember> encoded = encode_images({&model, 1}, batch.images);
  const ImageVectors& vectors = encoded[0].images;
  for (const SearchOptions& how :
       {SearchOptions{}, {.beam_size = 3}, {.sample = true, .temperature = 2}}) {
    const std::vector<Captioned> found = decode({&model, 1}, encoded, {how, 5}, 0);
    ASSERT_EQ(found.size(), 3U);
    for (int32_t image = 0; image < 3; ++image) {
      EXPECT_NEAR(found[image].hypotheses[0].log_prob,
                  log_probs(model, vectors, image, {found[image].hypotheses[0].words})[0], 1e-4)
          << to_string(how);
    }
  }
}

TEST_P(Decoding, WideBeamEqualsExhaustiveSearch) {
  Model model = trained_model();
  model.max_length = 3;
  const std::vector<SearchMember> encoded = encode_images({&model, 1}, batch.images);
  const ImageVectors& vectors = encoded[0].images;
  const std::vector<Captioned> found = decode({&model, 1}, encoded, {{.beam_size = 1000}}, 0);

  for (int32_t image = 0; image < 3; ++image) {
    Hypothesis best{.log_prob = -INFINITY};
    std::vector<Words> captions(1);
    for (int length = 0; length <= model.max_length; ++length) {
      const std::vector<double> scores = log_probs(model, vectors, image, captions);
      const auto top = std::ranges::max_element(scores);
      if (*top > best.log_prob) best = {captions[top - scores.begin()], *top};
      std::vector<Words> longer;
      for (const Words& caption : captions) {
        for (int32_t word = 0; word < model.vocabulary.size(); ++word) {
          longer.emplace_back(caption).push_back(word);
        }
      }
      captions = longer;
    }
    EXPECT_FALSE(best.words.empty());
    EXPECT_EQ(found[image].hypotheses[0].words, best.words);
    EXPECT_NEAR(found[image].hypotheses[0].log_prob, best.log_prob, 1e-4);
  }
}

LIMN_TEST_ON_EVERY_BACKEND(Decoding);

}  // namespace
}  // namespace limn::test
