#include "limn/doctor/data.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "limn/core/memory.h"
#include "limn/doctor/machine.h"
#include "limn/eval/evaluation.h"
#include "limn/eval/scoring.h"
#include "limn/process/interrupt.h"
#include "limn/text/word_choice.h"

namespace limn::doctor {
namespace {

constexpr std::array kSplits{Split::kTrain, Split::kVal, Split::kTest};

/// `name_of` gives an empty text for an image that has no such name.
template <class Name>
void find_repeats(Check& check, const Dataset& dataset, std::string_view kind,
                  const Name& name_of) {
  std::unordered_map<std::string, Split> seen;
  int64_t repeats = 0;
  std::string example;
  for (const Split split : kSplits) {
    for (const int64_t image : dataset.images_in(split)) {
      const auto [first, fresh] = seen.emplace(name_of(image), split);
      if (fresh || first->first.empty()) continue;
      ++repeats;
      if (!example.empty() && first->second == split) continue;
      example = fmt::format("{} is in {} and again in {}", first->first, to_string(first->second),
                            to_string(split));
    }
  }
  if (repeats == 0) return;
  check.warn(fmt::format("{} of the images repeat another's {} ({})", repeats, kind, example),
             "list each image once in the captions, and run limn prepro again");
}

/// Nothing on a file system that reports no size at all, as some network ones do.
std::optional<size_t> free_space(const Path& place) {
  std::error_code error;
  const std::filesystem::space_info space = std::filesystem::space(place, error);
  if (error || space.capacity == 0) return std::nullopt;
  return space.available;
}

}  // namespace

Check check_splits(const Dataset& dataset) {
  Check check{"splits"};
  find_repeats(check, dataset, "file", [&](int64_t image) { return dataset.file_path(image); });
  if (check.status != Status::kOk) return check;
  find_repeats(check, dataset, "id",
               [&](int64_t image) { return limn::to_string(dataset.id(image)); });
  return check.status == Status::kOk ? check.note("no id or file occurs twice") : check;
}

Check check_unknown_words(const Dataset& dataset) {
  const auto unknown = dataset.vocabulary().find(std::string(Vocabulary::kUnknown));
  int64_t words = 0;
  int64_t unknowns = 0;
  for (const int64_t image : dataset.images_in(Split::kTrain)) {
    for (int64_t i = 0; i < dataset.caption_count(image); ++i) {
      const Caption caption = dataset.caption(image, i);
      words += std::ssize(caption);
      if (unknown) unknowns += std::ranges::count(caption, *unknown);
    }
  }
  const double percent = 100.0 * unknowns / std::max<int64_t>(words, 1);
  Check check{"unknown_words"};
  check.note(fmt::format("{:.2f}% of the training words are UNK", percent));
  if (percent <= 100 * kHighUnknownRate) return check;
  return check.warn(
      "a model will lack many of the words that it needs",
      "run limn prepro without ``word_count_threshold``, which is then chosen to fit");
}

Check check_references(const Dataset& dataset, const ValidationSettings& settings) {
  Check check{"references"};
  const auto images = first_images(dataset, Split::kVal, settings.val_images_use);
  if (settings.val_images_use == 0) return check.note("none are needed without validation");
  if (images.empty()) {
    return check.warn("the data has no val images, so there is no validation",
                      "run prepro with ``num_val``");
  }
  if (settings.references.empty() && !dataset.has_raw_captions()) {
    return check.warn(
        "the data has no raw captions, so its scores do not compare with published ones",
        "add ``references`` FILE");
  }
  const Scorer throws_if_any_are_missing(dataset, images, settings.reference_file());
  return check.note(fmt::format("all {} validation images have captions", images.size()));
}

Check check_images(const Dataset& dataset) {
  const int64_t count = std::min<int64_t>(dataset.image_count(), 256);
  std::vector<uint8_t> planes(int64_t{3} * dataset.image_size() * dataset.image_size());
  int64_t blank = 0;
  for (int64_t i = 1; i <= count; ++i) {
    throw_if_interrupted();
    dataset.read_pixels(i * dataset.image_count() / count - 1, planes);
    blank += std::ranges::count(planes, planes.front()) == std::ssize(planes) ? 1 : 0;
  }
  Check check{"images"};
  check.note(fmt::format("read {} of {}, from all through the file", count, dataset.image_count()));
  if (20 * blank <= count) return check;
  return check.warn(fmt::format("{} of those are blank", blank),
                    "the file may not have been finished; run prepro again");
}

Check check_output(const RunPaths& paths, const MemoryPlan& plan, bool resuming) {
  Check check{"output"};
  const Path folder = nearest_existing(paths.last().parent_path());
  const std::string advice = "choose another ``checkpoint_path``";
  std::error_code error;
  if (!is_directory(folder, error)) return check.fail(folder.string() + " is not a folder", advice);
  if (access(folder.c_str(), W_OK | X_OK) != 0) {
    return check.fail(folder.string() + " cannot be written to", advice);
  }
  const std::optional<size_t> room = free_space(folder);
  if (!room) return check.note(folder.string() + " can be written to");

  // Each file is written beside the one that it replaces.
  const size_t first_save = plan.run_file_bytes + (resuming ? 0 : plan.model_file_bytes);
  const size_t later_saves = first_save + (resuming ? 0 : plan.run_file_bytes);
  check.note(fmt::format("{} has {} free, and the checkpoints need {}", folder.string(),
                         describe_bytes(*room), describe_bytes(later_saves)));
  if (*room < first_save) {
    check.fail("not even the first would fit", "free some space, or " + advice);
  } else if (*room < later_saves) {
    check.warn("only the first save would fit", "free some space, or " + advice);
  }
  return check;
}

Check check_feature_cache(const Path& file, const Dataset& dataset, size_t bytes_each) {
  Check check{"feature_cache"};
  const std::string advice = "give ``feature_cache`` another file";
  std::error_code error;
  const bool made = exists(file, error);
  if (made && !(is_regular_file(file, error) && FeatureCache::may_replace(file))) {
    return check.fail(file.string() + " exists and is not a feature cache", advice);
  }
  const Path place = nearest_existing(file);
  if ((!made && !is_directory(place, error)) || access(place.c_str(), W_OK) != 0) {
    return check.fail(file.string() + " cannot be written", advice);
  }
  const size_t images =
      dataset.images_in(Split::kTrain).size() + dataset.images_in(Split::kVal).size();
  const size_t bytes = images * bytes_each;
  check.note(fmt::format("{} takes {}", file.string(), describe_bytes(bytes)));
  const std::optional<size_t> room = free_space(place);
  if (!room || bytes <= *room + (made ? file_size(file) : 0)) return check;
  return check.fail(fmt::format("only {} is free there", describe_bytes(*room)), advice);
}

}  // namespace limn::doctor
