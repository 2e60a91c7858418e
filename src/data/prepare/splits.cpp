#include "splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <random>
#include <ranges>

#include <set>
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr uint32_t kNeuralTalkSeed = 123;

/// A seed sequence that gives std::mt19937 the state which Python's `random.seed(key)` does: the
/// generator's reference seeding from an array, here of one number.
struct PythonSeed {
  using result_type = uint32_t;

  template <class Iterator>
  void generate(Iterator out, Iterator /*end*/) const {
    constexpr uint32_t kSize = std::mt19937::state_size;
    std::array<uint32_t, kSize> state{19650218};
    const auto folded = [&](uint32_t i) { return state[i] ^ (state[i] >> 30); };
    for (uint32_t i = 1; i < kSize; ++i) state[i] = 1812433253 * folded(i - 1) + i;
    for (uint32_t step = 0; step < 2 * kSize - 1; ++step) {
      const uint32_t i = step % (kSize - 1) + 1;
      state[i] = step < kSize ? (state[i] ^ (folded(i - 1) * 1664525)) + key
                              : (state[i] ^ (folded(i - 1) * 1566083941)) - i;
      if (i == kSize - 1) state[0] = state[i];
    }
    state[0] = 0x80000000;
    std::ranges::copy(state, out);
  }

  uint32_t key;
};

/// Python 2's `random.shuffle`. With any other order, a model from NeuralTalk2 would be tested on
/// images that it was trained on.
void shuffle_as_neuraltalk(std::vector<CaptionedImage>& images) {
  PythonSeed seed{kNeuralTalkSeed};
  std::mt19937 generator(seed);
  for (size_t count = images.size(); count > 1; --count) {
    const uint64_t high = generator() >> 5;
    const uint64_t low = generator() >> 6;
    const double uniform = static_cast<double>(high << 26 | low) * 0x1p-53;
    std::swap(images[count - 1], images[static_cast<size_t>(uniform * count)]);
  }
}

bool is_fraction(double amount) { return amount > 0 && amount < 1; }

/// Hashes the image's name to a position between 0 and 1.
double place_of(const CaptionedImage& image) {
  const std::string name = !image.file_path.empty()
                               ? Path(image.file_path).lexically_normal().string()
                               : to_string(image.id.value_or(""));
  return static_cast<double>(hash_text(name) >> 11) * 0x1p-53;
}

/// The val split takes the lowest positions and the test split the highest, so that resizing one
/// moves none of the other's images. The images end up sorted by position, whatever order the rows
/// had.
void hold_out_fractions(std::vector<CaptionedImage>& images, double val, double test) {
  std::multimap<double, CaptionedImage> by_place;
  for (CaptionedImage& image : images) {
    const double place = place_of(image);
    if (is_fraction(val) && place < val) image.split = Split::kVal;
    if (is_fraction(test) && place >= 1 - test) image.split = Split::kTest;
    by_place.emplace(place, std::move(image));
  }
  std::ranges::move(by_place | std::views::values, images.begin());

  // With only a handful of images a split may get none. It then takes the nearest one.
  const auto fill = [](auto&& in_order, Split split) {
    const auto nearest =
        std::ranges::find_if(in_order, [](const auto& image) { return image.problem.empty(); });
    if (nearest != in_order.end() && !nearest->split) nearest->split = split;
  };
  if (is_fraction(val)) fill(images, Split::kVal);
  if (is_fraction(test)) fill(images | std::views::reverse, Split::kTest);
}

void split_by_amounts(std::vector<CaptionedImage>& images, const SplitRule& rule) {
  if (!rule.num_val && rule.needs_val)
    return split_by_amounts(images, {.num_val = 0, .num_test = rule.num_test});
  if (!rule.num_val) {
    throw UsageError(
        "the captions come with no splits; give ``num_val`` (a count, which may be 0, or a "
        "fraction), or ``train_list``, ``val_list`` and ``test_list``");
  }
  const int64_t count = std::ssize(images);
  const bool has_fraction = is_fraction(*rule.num_val) || is_fraction(rule.num_test);
  if (has_fraction) {
    hold_out_fractions(images, *rule.num_val, rule.num_test);
  } else {
    shuffle_as_neuraltalk(images);
  }
  // A fraction was handled above and truncates to 0 here. A count that is given beside a fraction
  // takes its images from the same end as a fraction would.
  auto val = static_cast<int64_t>(*rule.num_val);
  auto test = static_cast<int64_t>(rule.num_test);
  for (int64_t i = 0; i < count; ++i) {
    CaptionedImage& image = images[has_fraction && test > 0 ? count - 1 - i : i];
    if (image.split) continue;
    image.split = val > 0 ? Split::kVal : test > 0 ? Split::kTest : Split::kTrain;
    if (image.split != Split::kTrain) --(val > 0 ? val : test);
  }
  const bool overlap = *rule.num_val < 1 && rule.num_test < 1 && *rule.num_val + rule.num_test > 1;
  if (val + test > 0 || overlap) {
    throw Error(
        fmt::format("``num_val`` {} and ``num_test`` {} ask for more than the {} images given",
                    *rule.num_val, rule.num_test, count));
  }
}

/// The pictures of one record share its captions, so they must share its split.
void split_whole_records(std::vector<CaptionedImage>& images, const SplitRule& rule) {
  const auto tail =
      std::ranges::stable_partition(images, &std::string::empty, &CaptionedImage::companion_of);
  std::vector<CaptionedImage> companions(tail.begin(), tail.end());
  images.erase(tail.begin(), tail.end());
  split_by_amounts(images, rule);
  if (companions.empty()) return;
  std::map<std::string, std::optional<Split>> split_of;
  for (const CaptionedImage& image : images) split_of[image.file_path] = image.split;
  for (CaptionedImage& image : companions) {
    image.split = split_of[image.file_path] = split_of[image.companion_of].value_or(Split::kTrain);
    images.push_back(std::move(image));
  }
}

struct Listing {
  Split split;
  bool matched = false;
};
using Listings = std::map<std::string, Listing>;

[[noreturn]] void reject_overlap(const std::string& name, const SplitRule& rule, Split a, Split b) {
  throw Error(fmt::format("{} is in both {} and {}; an image can be in one split only", name,
                          rule.lists.at(a).string(), rule.lists.at(b).string()));
}

Listings read_listings(const SplitRule& rule, const std::string& encoding) {
  Listings listings;
  for (const auto& [split, file] : rule.lists) {
    for (const std::string& name : read_name_list(file, encoding)) {
      const Split first = listings.try_emplace(name, Listing{split}).first->second.split;
      if (first != split) reject_overlap(name, rule, first, split);
    }
  }
  return listings;
}

std::array<std::string, 4> names_of(const CaptionedImage& image) {
  const Path path = image.file_path;
  return {image.file_path, image.folder_hint / path, path.filename(), path.stem()};
}

void split_by_lists(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                    SkipList& skipped) {
  const SplitRule& rule = settings.splits;
  Listings listings = read_listings(rule, settings.reading.encoding);
  for (CaptionedImage& image : images) {
    image.split.reset();
    for (const std::string& name : names_of(image)) {
      const auto found = listings.find(name);
      if (found == listings.end()) continue;
      Listing& listing = found->second;
      if (image.split && image.split != listing.split) {
        reject_overlap(image.file_path, rule, *image.split, listing.split);
      }
      image.split = listing.split;
      listing.matched = true;
    }
  }
  const size_t left_out = std::erase_if(images, [](const auto& image) { return !image.split; });
  if (images.empty()) {
    throw Error(
        fmt::format("none of the {} captioned images is named in {} or another split list; "
                    "a list has one file name on each line",
                    left_out, rule.lists.begin()->second.string()));
  }
  if (left_out > 0) log_info(fmt::format("images in no list, and so left out: {}", left_out));
  for (const auto& [name, listing] : listings) {
    if (listing.matched) continue;
    skipped.add(name, fmt::format("it is listed in {} but has no captions",
                                  rule.lists.at(listing.split).string()));
  }
}

void keep_own_splits(std::vector<CaptionedImage>& images) {
  for (CaptionedImage& image : images) {
    if (!image.split && image.problem.empty()) {
      image.problem = "it has no split, though other records have";
    }
  }
}

}  // namespace

void assign_splits(std::vector<CaptionedImage>& images, const PrepareSettings& settings,
                   SkipList& skipped) {
  const SplitRule& rule = settings.splits;
  if (!rule.lists.empty()) {
    split_by_lists(images, settings, skipped);
  } else if (std::ranges::any_of(images, [](const auto& image) { return !!image.split; })) {
    keep_own_splits(images);
  } else {
    return split_whole_records(images, rule);
  }
  if (rule.num_val.value_or(0) > 0 || rule.num_test > 0) {
    log_warning("the splits are given, so ``num_val`` and ``num_test`` are ignored");
  }
}

void ensure_val_split(std::vector<CaptionedImage>& images) {
  constexpr size_t kMostHeldOut = 200;
  // CIDEr needs two images, and with under five there are none to spare.
  constexpr size_t kFewestHeldOut = 2;
  constexpr size_t kFewestImages = 5;
  std::multimap<double, const CaptionedImage*> by_place;
  for (const CaptionedImage& image : images) {
    if (image.split == Split::kVal) return;
    if (image.split == Split::kTrain && image.companion_of.empty())
      by_place.emplace(place_of(image), &image);
  }
  if (by_place.size() < kFewestImages) return;
  const size_t count = std::clamp(by_place.size() / 10, kFewestHeldOut, kMostHeldOut);
  // The names are hashed, so the choice does not depend on the order of the rows.
  std::set<std::string> held_out;
  for (auto next = by_place.begin(); next != by_place.end() && held_out.size() < count; ++next)
    held_out.insert(next->second->file_path);
  for (CaptionedImage& image : images) {
    if (image.split == Split::kTrain &&
        held_out.contains(image.companion_of.empty() ? image.file_path : image.companion_of))
      image.split = Split::kVal;
  }
  log_info(fmt::format("holding {} of {} images out for validation; ``num_val`` changes that",
                       count, by_place.size()));
}

}  // namespace limn
