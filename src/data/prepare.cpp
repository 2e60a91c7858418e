#include "limn/data/prepare.h"

#include <fmt/format.h>

#include <algorithm>
#include <system_error>
#include <unordered_map>

#include "catalogue.h"
#include "encode_captions.h"
#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "limn/core/log.h"
#include "limn/formats/hdf5.h"
#include "locate_images.h"
#include "skip_list.h"
#include "splits.h"
#include "store_pixels.h"

namespace limn {
namespace {

namespace fs = std::filesystem;
using Images = std::vector<CaptionedImage>;

/// Also for files that do not exist yet.
bool same_file(const Path& first, const Path& second) {
  std::error_code error;
  const Path resolved = fs::weakly_canonical(fs::absolute(first), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(second), error);
}

/// Every name that preparing writes to.
std::vector<Path> written_paths(const PrepareSettings& settings) {
  return {settings.output_h5, settings.output_h5.string() + ".partial", settings.output_json,
          settings.output_json.string() + ".partial"};
}

void check_outputs(const PrepareSettings& settings) {
  const std::vector<Path> outputs = written_paths(settings);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    std::error_code absent;
    const fs::file_status status = fs::status(*output, absent);
    if (!output->has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
      throw UsageError(fmt::format("'{}' is not a file; --output_h5 and --output_json name files",
                                   output->string()));
    }
    if (std::any_of(outputs.begin(), output,
                    [&](const Path& o) { return same_file(o, *output); })) {
      throw UsageError(fmt::format("--output_h5 and --output_json both write {}; give two names",
                                   output->string()));
    }
  }
}

void protect_inputs(const PrepareSettings& settings, const Images& images) {
  std::error_code absent;
  for (const Path& output : written_paths(settings)) {
    if (!fs::exists(output, absent)) continue;
    const auto protect = [&](const Path& input) {
      if (!fs::equivalent(input, output, absent)) return;
      throw UsageError(fmt::format(
          "{} is an input and would be overwritten; choose another --output_json or --output_h5",
          input.string()));
    };
    for (const Path& file : settings.caption_files) protect(file);
    for (const auto& list : settings.splits.lists) protect(list.second);
    for (const CaptionedImage& image : images) protect(settings.images_root / image.file_path);
  }
}

void drop_images_with_problems(Images& images, SkipList& skipped) {
  for (const CaptionedImage& image : images) {
    if (!image.problem.empty()) skipped.add(image, image.problem);
  }
  std::erase_if(images, [](const CaptionedImage& image) { return !image.problem.empty(); });
  if (images.empty()) throw Error("no image can be used; mend the faults listed above");
}

void drop_bad_records(Images& images, Tokenizer tokenizer, SkipList& skipped) {
  for (CaptionedImage& image : images) {
    throw_if_interrupted();
    if (!image.problem.empty()) continue;
    drop_bad_captions(image, tokenizer, skipped);
    if (image.captions.empty()) image.problem = "it has no usable caption";
    // Many tables have only the file's name, as an id and without its ending.
    if (image.file_path.empty()) image.file_path = to_string(image.id.value());
  }
  drop_images_with_problems(images, skipped);
}

/// A path is an id that survives any reordering, and that the original captions know the image by.
void assign_ids(Images& images) {
  std::unordered_map<std::string, const CaptionedImage*> owners;
  for (CaptionedImage& image : images) {
    if (!image.id) image.id = image.file_path;
    const auto [owner, is_new] = owners.emplace(to_string(*image.id), &image);
    if (!is_new) {
      throw Error(fmt::format(
          "the id {} is a duplicate: the records of {} and {} both have it; join them, or give "
          "each its own id",
          owner->first, owner->second->file_path, image.file_path));
    }
  }
}

/// All that can be checked without decoding an image.
Images select_images(PrepareSettings& settings, SkipList& skipped) {
  CaptionSet set = read_caption_files(settings.caption_files);
  for (const Skipped& stray : set.strays) skipped.add(stray.file, stray.reason);
  Images& images = set.images;
  assign_splits(images, settings.splits, skipped);
  drop_bad_records(images, settings.tokenizer, skipped);
  if (settings.images_root.empty()) settings.images_root = default_images_root(images, settings);
  locate_images(images, settings, skipped);
  assign_ids(images);
  return std::move(images);
}

void report(const PrepareSummary& summary, const PrepareSettings& settings) {
  log_info(fmt::format("the vocabulary has {} words; {:.2f}% of the captions' words became UNK",
                       summary.vocabulary_size, 100 * summary.unknown_rate));
  if (summary.unknown_rate > kHighUnknownRate) {
    log_warning(fmt::format("a model will say UNK often; try a --word_count_threshold below {}",
                            settings.word_count_threshold));
  }
  std::string conversions;
  for (const auto& [kind, count] : summary.conversions) {
    conversions += fmt::format("{}{} {}", conversions.empty() ? "" : ", ", count, kind);
  }
  if (!conversions.empty()) log_info("images converted to upright 8-bit RGB: " + conversions);
  if (summary.splits.at(Split::kTrain) == 0) log_warning("no image is in the train split");
}

std::map<Split, int64_t> count_splits(const Images& images) {
  std::map<Split, int64_t> counts{{Split::kTrain, 0}, {Split::kVal, 0}, {Split::kTest, 0}};
  for (const CaptionedImage& image : images) ++counts[image.split.value()];
  return counts;
}

/// Everything that can be slow or fail comes before the first rename.
void commit_both(AtomicFile& first, AtomicFile& second) {
  first.file().sync();
  second.file().sync();
  throw_if_interrupted();
  first.commit();
  second.commit();
}

}  // namespace

PrepareSummary prepare(PrepareSettings settings, Progress& progress) {
  check_outputs(settings);
  SkipList skipped;
  Images images = select_images(settings, skipped);
  protect_inputs(settings, images);
  check_tokenizer(images, settings.tokenizer);
  // Chosen now so that a hopeless threshold fails before the slow part, and again if images drop
  // out.
  WordChoice words = choose_vocabulary(images, settings);

  make_folder(settings.output_h5.parent_path());
  make_folder(settings.output_json.parent_path());
  AtomicFile h5_file(settings.output_h5);
  AtomicFile json_file(settings.output_json);
  Hdf5Writer writer(h5_file.file());
  log_info(fmt::format("decoding {} images", images.size()));
  const auto conversions = store_pixels(writer, images, settings, progress);

  const size_t tried = images.size();
  drop_images_with_problems(images, skipped);
  if (settings.strict && !skipped.entries().empty()) {
    throw Error(fmt::format(
        "--strict allows no bad records, and found the {} listed above; mend them, or leave out "
        "--strict to skip them",
        skipped.entries().size()));
  }
  if (images.size() < tried) words = choose_vocabulary(images, settings);

  writer.end_stream("/images", {std::ssize(images), 3, settings.image_size, settings.image_size});
  const int64_t captions = write_labels(writer, images, words, settings.max_length);
  writer.finish();
  write_catalogue(json_file.file(), words.vocabulary, images);
  commit_both(h5_file, json_file);

  PrepareSummary summary{.images = std::ssize(images),
                         .captions = captions,
                         .vocabulary_size = words.vocabulary.size(),
                         .unknown_rate = words.unknown_rate,
                         .splits = count_splits(images),
                         .conversions = conversions,
                         .skipped = skipped.entries()};
  report(summary, settings);
  return summary;
}

}  // namespace limn
