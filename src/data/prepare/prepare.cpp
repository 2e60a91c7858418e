#include "limn/data/prepare.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "catalogue.h"
#include "encode_captions.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"
#include "limn/data/hdf5.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "locate_images.h"
#include "pair_tie.h"
#include "pixels.h"
#include "prepare_outputs.h"
#include "skip_list.h"
#include "splits.h"
#include "store_pixels.h"

namespace limn {
namespace {

using Images = std::vector<CaptionedImage>;

void drop_images_with_problems(Images& images, SkipList& skipped) {
  for (const CaptionedImage& image : images) {
    if (!image.problem.empty()) skipped.add(image, image.problem);
  }
  std::erase_if(images, [](const CaptionedImage& image) { return !image.problem.empty(); });
  if (images.empty()) throw Error("no image can be used; mend the faults listed above");
}

void drop_bad_records(Images& images, TokenizerKind tokenizer, SkipList& skipped) {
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

/// An image's path serves as its id, because it survives reordering and the original captions use
/// it too.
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

/// Reads the captions and applies every check that needs no image to be decoded.
Images select_images(PrepareSettings& settings, SkipList& skipped) {
  CaptionSet set =
      read_caption_files(settings.caption_files, settings.reading, settings.images_root);
  settings.images_root = set.root;
  for (const Skipped& stray : set.strays) skipped.add(stray.file, stray.reason);
  Images& images = set.images;
  assign_splits(images, settings, skipped);
  settings.tokenizer = choose_tokenizer(images, settings.tokenizer);
  drop_bad_records(images, *settings.tokenizer, skipped);
  locate_images(images, settings, skipped);
  if (settings.splits.needs_val && !settings.splits.num_val) ensure_val_split(images);
  assign_ids(images);
  return std::move(images);
}

void refuse_one_picture(const Images& images, std::span<const ImageFingerprint> fingerprints) {
  const auto is_first = [&](const auto& each) { return each.resized == fingerprints[0].resized; };
  if (images.size() < 3 || !std::ranges::all_of(fingerprints, is_first)) return;
  throw Error(fmt::format(
      "all {} images, such as {} and {}, are the same picture, so they have been misread; see "
      "whether the files are placeholders from a failed download, or choose another field with "
      "``image_column``",
      images.size(), images[0].file_path, images[1].file_path));
}

void report_copies(const Images& images, std::span<const ImageFingerprint> fingerprints) {
  std::unordered_map<uint64_t, const CaptionedImage*> trained;
  for (size_t i = 0; i < images.size(); ++i) {
    if (images[i].split == Split::kTrain) trained[fingerprints[i].resized] = &images[i];
  }
  int64_t copies = 0;
  std::string example;
  for (size_t i = 0; i < images.size(); ++i) {
    const auto twin = trained.find(fingerprints[i].resized);
    if (images[i].split == Split::kTrain || twin == trained.end() || copies++ > 0) continue;
    example = fmt::format("{} is {}", images[i].file_path, twin->second->file_path);
  }
  if (copies == 0) return;
  log_warning(fmt::format(
      "{} of the val and test images have the very pixels of a training image ({}), so they will "
      "be left out of the scores",
      copies, example));
}

void report(const PrepareSummary& summary) {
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

std::vector<Path> inputs_of(const PrepareSettings& settings, const Images& images) {
  std::vector<Path> inputs = settings.caption_files;
  for (const auto& list : settings.splits.lists) inputs.push_back(list.second);
  for (const CaptionedImage& image : images)
    inputs.push_back(settings.images_root / image.file_path);
  return inputs;
}

uint64_t digest_of(const Images& images, const PrepareSettings& settings, std::string_view reader) {
  uint64_t digest = hash_text(reader, settings.image_size);
  for (const CaptionedImage& image : images) {
    const Path file = settings.images_root / image.file_path;
    std::error_code unreadable;
    digest = hash_text(fmt::format("{} {} {} {} {}", image.file_path, to_string(image.id.value()),
                                   to_string(image.split.value()), file_size(file, unreadable),
                                   last_write_time(file, unreadable).time_since_epoch().count()),
                       digest);
    for (const std::string& caption : image.captions) digest = hash_text(caption, digest);
    for (const std::string& prompt : image.prompts) digest = hash_text(prompt, digest);
  }
  return hash_text(settings.strict ? "strict" : "", digest);
}

PrepareSummary store(Images images, const PrepareSettings& settings, SkipList& skipped,
                     Progress& progress) {
  require_replaceable_outputs({settings.output_h5, settings.output_json},
                              inputs_of(settings, images));
  // The encoding is chosen now, so that a hopeless threshold fails before the slow decoding. It is
  // chosen again if images drop out.
  Encoding encoding = choose_encoding(images, settings);

  make_folder(settings.output_h5.parent_path());
  make_folder(settings.output_json.parent_path());
  AtomicFile h5_file(settings.output_h5);
  AtomicFile json_file(settings.output_json);
  Hdf5Writer writer(h5_file.file());
  log_info(fmt::format("decoding {} images", images.size()));
  const StoredPixels stored = store_pixels(writer, images, settings, progress);

  const size_t tried = images.size();
  drop_images_with_problems(images, skipped);
  refuse_one_picture(images, stored.fingerprints);
  if (settings.strict && !skipped.entries().empty()) {
    throw Error(fmt::format(
        "``strict`` allows no bad records, and found the {} listed above; mend them, or leave out "
        "``strict`` to skip them",
        skipped.entries().size()));
  }
  if (images.size() < tried) encoding = choose_encoding(images, settings);

  writer.end_stream("/images", {std::ssize(images), 3, settings.image_size, settings.image_size});
  const WordChoice& words = encoding.words;
  const int64_t captions = write_labels(writer, images, words, encoding.max_length);
  write_fingerprints(writer, stored.fingerprints);
  const std::string pair_id =
      write_pair_id(writer, words.vocabulary, encoding.max_length, images, stored.fingerprints);
  writer.finish();
  write_catalogue(json_file.file(), words.vocabulary, images, pair_id);
  commit_both(h5_file, json_file);

  PrepareSummary summary{.images = std::ssize(images),
                         .captions = captions,
                         .vocabulary_size = words.vocabulary.size(),
                         .unknown_rate = words.unknown_rate,
                         .word_count_threshold = encoding.word_count_threshold,
                         .max_length = encoding.max_length,
                         .cut_rate = static_cast<double>(encoding.cut_captions) / captions,
                         .tokenizer = *settings.tokenizer,
                         .splits = count_splits(images),
                         .conversions = stored.conversions,
                         .skipped = skipped.entries()};
  if (!settings.for_raw_text) report_encoding(encoding, captions, settings);
  report_copies(images, stored.fingerprints);
  report(summary);
  return summary;
}

}  // namespace

PrepareSummary prepare(PrepareSettings settings, Progress& progress) {
  require_distinct_outputs({settings.output_h5, settings.output_json});
  SkipList skipped;
  Images images = select_images(settings, skipped);
  return store(std::move(images), settings, skipped, progress);
}

NamedData::NamedData(const std::string& stem, uint64_t digest)
    : h5(fmt::format("{}-{:.12}.h5", stem, to_hex(digest))),
      json(Path(h5).replace_extension(".json")) {}

uint64_t prepare_once(PrepareSettings settings, const std::string& stem, std::string_view reader,
                      Progress& progress) {
  SkipList skipped;
  Images images = select_images(settings, skipped);
  const uint64_t digest = digest_of(images, settings, reader);
  const NamedData files(stem, digest);
  settings.output_h5 = files.h5;
  settings.output_json = files.json;
  if (exists(files.h5) && exists(files.json)) {
    log_info(fmt::format("reusing the data in {}", files.h5.string()));
  } else {
    store(std::move(images), settings, skipped, progress);
  }
  return digest;
}

}  // namespace limn
