#include "pair_tie.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>

#include "limn/core/hash.h"
#include "limn/text/word_choice.h"
#include "pair_error.h"

namespace limn {
namespace {

constexpr int64_t kIdDigits = 16;
constexpr int64_t kSharedVocabularyFactor = 30;
constexpr int64_t kMostWordsCut = 32;

class ContentCheck {
 public:
  ContentCheck(const Labels& labels, const File& json_file, const Catalogue& catalogue)
      : labels_(labels), json_file_(json_file), catalogue_(catalogue) {
    for (const std::string& word : vocabulary_.words()) keys_.push_back(key_of(word));
  }

  /// Empty if the two files agree.
  std::string find_conflict() const {
    const bool has_captions = std::ranges::any_of(catalogue_.images, &CatalogueEntry::has_captions);
    return has_captions ? conflict_with_captions() : conflict_with_vocabulary();
  }

 private:
  std::string key_of(const std::string& word) const {
    return word_key(word, vocabulary_.tokenizer());
  }

  bool spells(Caption label, const std::string& caption) const {
    std::vector<std::string> words = training_words(caption, vocabulary_.tokenizer());
    words.resize(std::min<size_t>(words.size(), labels_.max_length()));
    return std::ranges::equal(label, words, [&](int32_t index, const std::string& word) {
      if (vocabulary_.words()[index] == Vocabulary::kUnknown)
        return word == Vocabulary::kUnknown || !vocabulary_.find(word);
      return keys_[index] == key_of(word);
    });
  }

  /// A few captions may have been corrected by hand, and so may any that serve only as references.
  std::string conflict_with_captions() const {
    constexpr int64_t kImagesCompared = 2000;
    constexpr double kMostEdited = 0.05;
    const int64_t count = std::ssize(catalogue_.images);
    const int64_t samples = std::min(count, kImagesCompared);
    int64_t compared = 0;
    int64_t differing = 0;
    std::string example;
    for (int64_t sample = 0; sample < samples; ++sample) {
      const int64_t image = sample * count / samples;
      const CatalogueEntry& entry = catalogue_.images[image];
      if (entry.split != Split::kTrain || !entry.has_captions) continue;
      const std::vector<std::string> captions = read_entry_texts(json_file_, entry, "captions");
      for (int64_t i = 0; i < labels_.caption_count(image); ++i) {
        const Caption label = labels_.caption(image, i);
        ++compared;
        const auto is_its_source = [&](const std::string& text) { return spells(label, text); };
        if (std::ranges::any_of(captions, is_its_source) || differing++ > 0) continue;
        example =
            fmt::format(R"(a label of image {} (counting from 1) reads "{}", where its first )"
                        R"(caption is "{}")",
                        image + 1, vocabulary_.decode(label), captions.front());
      }
    }
    if (differing <= std::max(1.0, kMostEdited * compared)) return "";
    return fmt::format("{} of {} labels match none of their image's captions; {}", differing,
                       compared, example);
  }

  bool is_in_order_of_first_use() const {
    std::vector<bool> seen(vocabulary_.size());
    int32_t highest = -1;
    int64_t balance = 0;
    for_each_word([&](int32_t word) {
      if (seen[word]) return;
      seen[word] = true;
      balance += word > highest ? 1 : -1;
      highest = std::max(highest, word);
    });
    return balance > 0;
  }

  void for_each_word(const std::function<void(int32_t)>& visit) const {
    for (int64_t image = 0; image < std::ssize(catalogue_.images); ++image) {
      for (int64_t i = 0; i < labels_.caption_count(image); ++i)
        std::ranges::for_each(labels_.caption(image, i), visit);
    }
  }

  /// Every word of a vocabulary came from a caption, and is unused only if that was cut short. So
  /// unused words are scattered, and a long run of them at the end shows a larger run's vocabulary.
  std::string conflict_with_vocabulary() const {
    std::vector<bool> used(vocabulary_.size());
    for_each_word([&](int32_t word) { used[word] = true; });
    const int64_t at_end = std::find(used.rbegin(), used.rend(), true) - used.rbegin();
    const int64_t highest = vocabulary_.size() - at_end;
    // A vocabulary that is many times too large has been taken from other data on purpose.
    if (at_end > kSharedVocabularyFactor * highest) return "";
    // Python 3 lists words as it first met them, so the last may all be in a caption's cut ending.
    if (at_end <= kMostWordsCut && is_in_order_of_first_use()) return "";
    const double unused_share =
        static_cast<double>(std::count(used.begin(), used.end(), false) - at_end + 1) /
        static_cast<double>(highest + 2);
    if (std::pow(unused_share, at_end) > 1e-6) return "";
    return fmt::format("the labels use only the first {} of the vocabulary's {} words", highest,
                       vocabulary_.size());
  }

  const Labels& labels_;
  const File& json_file_;
  const Catalogue& catalogue_;
  const Vocabulary& vocabulary_ = catalogue_.vocabulary;
  std::vector<std::string> keys_;
};

}  // namespace

std::string read_pair_id(const Path& h5_file) {
  if (!Hdf5Array::exists(h5_file, kPairIdArray)) return "";
  const Hdf5Array array(h5_file, kPairIdArray);
  if (array.shape() != std::vector{kIdDigits}) return "";
  return fmt::format("{:x}", fmt::join(array.read_rows(0, kIdDigits), ""));
}

std::string write_pair_id(Hdf5Writer& writer, const Vocabulary& vocabulary, int64_t max_length,
                          std::span<const CaptionedImage> images,
                          std::span<const ImageFingerprint> fingerprints) {
  uint64_t hash = hash_text(fmt::format("{}", fmt::join(vocabulary.words(), "\n")), max_length);
  for (size_t i = 0; i < images.size(); ++i) {
    const CaptionedImage& image = images[i];
    hash = hash_text(fmt::format("{}\n{}\n{}\n{}", fingerprints[i].resized, image.file_path,
                                 to_string(image.split.value()), fmt::join(image.captions, "\n")),
                     hash);
  }
  return write_pair_id(writer, hash);
}

std::string write_pair_id(Hdf5Writer& writer, uint64_t hash) {
  // One digit to an element survives a tool that converts every array to a narrower type.
  std::array<uint32_t, kIdDigits> digits{};
  for (int64_t i = 0; i < kIdDigits; ++i) digits[i] = hash >> 4 * (kIdDigits - 1 - i) & 15;
  writer.add(kPairIdArray, {kIdDigits}, digits);
  return to_hex(hash);
}

void require_one_pair(const Path& h5_file, const Labels& labels, const File& json_file,
                      const Catalogue& catalogue) {
  const std::string id = catalogue.pair_id.empty() ? "" : read_pair_id(h5_file);
  std::string conflict;
  if (id.empty()) {
    conflict = ContentCheck(labels, json_file, catalogue).find_conflict();
  } else if (id != catalogue.pair_id) {
    conflict = fmt::format("their pair ids are {} and {}", id, catalogue.pair_id);
  }
  if (conflict.empty()) return;
  reject_pair(fmt::format("{} and {} do not belong together: {}", h5_file.string(),
                          json_file.path().string(), conflict));
}

}  // namespace limn
