// What a model learns to do, and the words that messages use for it.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace limn {

enum class TaskKind : uint8_t { kCaption, kTranslate, kTranscribe };

struct TaskTerms {
  std::string_view name;      ///< As the setting `task` spells it. It is also the command.
  std::string_view model;     ///< "captioner"
  std::string_view example;   ///< "image"
  std::string_view examples;  ///< "images"
  std::string_view outputs;   ///< "captions"
  std::string_view unit;      ///< What `batch_size` and `micro_batch` count.
  std::string_view metric;    ///< The score that picks the best model.
};

constexpr TaskTerms terms_of(TaskKind task) {
  constexpr std::array kTerms{
      TaskTerms{"caption", "captioner", "image", "images", "captions", "images", "CIDEr"},
      TaskTerms{"translate", "translator", "sentence", "sentences", "translations", "tokens",
                "BLEU"},
      TaskTerms{"transcribe", "line reader", "line", "lines", "transcripts", "lines", "CER"}};
  return kTerms.at(static_cast<size_t>(task));
}

/// A run keeps the highest score, so it multiplies a metric by this.
constexpr double sign_of(std::string_view metric) {
  return metric == "loss" || metric == "CER" ? -1 : 1;
}

}  // namespace limn
