#include "limn/eval/held_out.h"

#include <fmt/format.h>

#include <algorithm>

#include <nlohmann/json.hpp>
#include "limn/eval/evaluation.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/weights/checkpoint.h"

namespace limn {

TrainingImages recall_training_images(const Checkpoint& checkpoint) {
  TrainingImages images;
  std::vector<std::string> words;
  checkpoint.read_metadata([&](const nlohmann::json& root) {
    images = TrainingImages::from_text(
        {root.value("trained_on", ""), root.value("trained_on_fingerprints", "")});
    words = root.value("vocab", words);
  });
  const FieldValues& settings = checkpoint.settings();
  if (images.knows_pixels() || !settings.contains("input_h5") || !settings.contains("input_json"))
    return images;
  try {
    const Dataset own(to_string(settings.at("input_h5")), to_string(settings.at("input_json")));
    if (own.vocabulary().words() == words) images.identify_from(TrainingImages(own));
  } catch (const Error&) {
    throw_if_interrupted();
  }
  return images;
}

HeldOut select_held_out(const TrainingImages& trained_on, const Dataset& dataset, Split split,
                        int64_t limit) {
  std::span<const int64_t> rest = dataset.images_in(split);
  const size_t wanted = limit < 0 ? rest.size() : limit;
  HeldOut chosen;
  // Recognising an image may mean reading it, so the split is taken a piece at a time.
  for (size_t piece = wanted; !rest.empty() && chosen.images.size() < wanted; piece *= 2) {
    const std::span<const int64_t> images = rest.first(std::min(piece, rest.size()));
    rest = rest.subspan(images.size());
    const std::vector<bool> known = trained_on.recognize(dataset, images);
    for (size_t i = 0; i < images.size() && chosen.images.size() < wanted; ++i) {
      if (!known[i]) {
        chosen.images.push_back(images[i]);
      } else if (chosen.left_out++ == 0) {
        chosen.example = dataset.name(images[i]);
      }
    }
  }
  return chosen;
}

void log_left_out(int64_t left_out, int64_t kept, const std::string& example) {
  if (left_out == 0) return;
  log_warning(fmt::format(
      "{} of these {} images, such as {}, were in the model's training set, and are left out",
      left_out, left_out + kept, example));
}

std::vector<int64_t> select_validation_images(const TrainingImages& trained_on,
                                              const Dataset& dataset, int64_t limit) {
  const HeldOut chosen = select_held_out(trained_on, dataset, Split::kVal, limit);
  if (!chosen.images.empty() || chosen.left_out == 0) {
    log_left_out(chosen.left_out, std::ssize(chosen.images), chosen.example);
    return chosen.images;
  }
  // No fair choice of the best model is possible then, but the curves still show that it learns.
  log_warning(fmt::format(
      "every val image, such as {}, is in the model's training set, so validation shows only how "
      "well it fits that; prepare data with other pictures for val",
      chosen.example));
  const std::span<const int64_t> images = first_images(dataset, Split::kVal, limit);
  return {images.begin(), images.end()};
}

}  // namespace limn
