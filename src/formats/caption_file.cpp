#include "limn/formats/caption_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <utility>

#include "caption_layouts.h"
#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "text_input.h"

namespace limn {
namespace {

constexpr const char* kLayouts =
    "limn reads JSON and JSON Lines, tables such as CSV with a column of images and one of "
    "captions, and folders with a .txt file beside each image";

/// The name counts only when the content shows no layout, so that a stray first line in a JSON file
/// is reported as a syntax error.
CaptionSet parse_captions(std::string_view text, const Path& file) {
  const std::string_view start = trim(text);
  if (start.empty()) return {};
  // A file's name may start with a bracket too.
  const bool opens_list =
      start.starts_with('[') &&
      (start.ends_with(']') || trim(start.substr(1, 1000)).find_first_of(R"({[")") == 0);
  if (opens_list || start.starts_with('{')) return parse_json_captions(text, file);
  const bool named_json =
      file.extension().native().starts_with(".json") && start.find('\t') == std::string_view::npos;
  if (named_json) return parse_json_captions(text, file);
  if (std::optional<CaptionSet> table = parse_caption_table(text, file)) return std::move(*table);
  if (start.starts_with('[')) return parse_json_captions(text, file);
  throw Error(fmt::format("{} has no column of images and column of captions; {}", file.string(),
                          kLayouts));
}

/// Hugging Face's name for the captions of the folder that they are in.
std::optional<Path> metadata_in(const Path& folder) {
  for (const char* name : {"metadata.jsonl", "metadata.csv"}) {
    if (std::error_code ignored; exists(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

/// A file or folder of captions, and what its place says of its images.
struct Source {
  Path path;
  Path prefix;  ///< Goes before their paths.
  std::optional<Split> split;
};

/// Its metadata file, or else those of its train, validation and test, or else itself.
std::vector<Source> sources_in(const Path& folder, const Path& prefix) {
  if (const std::optional<Path> file = metadata_in(folder)) return {{*file, prefix}};
  std::vector<Source> sources;
  for (const char* part : {"train", "validation", "valid", "val", "dev", "test"}) {
    if (const auto file = metadata_in(folder / part))
      sources.push_back({*file, prefix / part, parse_split(part)});
  }
  // With only train/, the splits are still to be made.
  if (sources.size() == 1) sources[0].split.reset();
  if (sources.empty()) sources.push_back({folder, prefix});
  return sources;
}

/// Several folders may use the same names for different images, so their own names are kept.
std::vector<Source> expand(std::span<const Path> paths) {
  const bool several = paths.size() > 1;
  std::vector<Source> sources;
  for (const Path& path : paths) {
    const Path folder = path.parent_path().filename();
    if (std::error_code ignored; is_directory(path, ignored)) {
      std::ranges::move(sources_in(path, several ? path : ""), std::back_inserter(sources));
    } else if (several && path.stem() == "metadata") {
      sources.push_back({path, folder, parse_split(folder.native())});
    } else {
      sources.push_back({path});
    }
  }
  return sources;
}

CaptionSet read_source(const Path& source) {
  std::error_code ignored;
  CaptionSet set = is_directory(source, ignored) ? read_caption_folder(source)
                                                 : parse_captions(read_text(source), source);
  const auto is_usable = [](const CaptionedImage& image) { return image.problem.empty(); };
  if (std::ranges::any_of(set.images, is_usable)) return set;
  if (set.images.empty() && set.strays.empty()) {
    throw Error(fmt::format("{} lists no images", source.string()));
  }
  throw Error(fmt::format(
      "{} has no usable captions ({}); {}", source.string(),
      set.images.empty() ? set.strays[0].file + ": " + set.strays[0].reason : set.images[0].problem,
      kLayouts));
}

}  // namespace

std::string to_string(const ImageId& id) {
  const auto* number = std::get_if<int64_t>(&id);
  return number ? std::to_string(*number) : std::get<std::string>(id);
}

std::string to_string(Split split) {
  constexpr std::array kNames{"train", "val", "test"};
  return kNames.at(static_cast<size_t>(split));
}

std::optional<Split> parse_split(std::string_view name) {
  const std::string lower = ascii_lower_case(trim(name));
  if (lower == "train" || lower == "training" || lower == "restval") return Split::kTrain;
  if (lower == "val" || lower == "dev" || lower == "valid" || lower == "validation") {
    return Split::kVal;
  }
  if (lower == "test" || lower == "testing") return Split::kTest;
  return std::nullopt;
}

CaptionSet read_caption_files(std::span<const Path> sources) {
  CaptionSet all{.in_rows = true};
  for (const Source& source : expand(sources)) {
    throw_if_interrupted();
    CaptionSet set = read_source(source.path);
    for (CaptionedImage& image : set.images) {
      if (!image.file_path.empty()) image.file_path = source.prefix / image.file_path;
      if (!image.split) image.split = source.split;
    }
    if (set.in_rows) join_rows(set.images);
    all.in_rows &= set.in_rows;
    std::ranges::move(set.images, std::back_inserter(all.images));
    std::ranges::move(set.strays, std::back_inserter(all.strays));
    if (all.tokenizer.empty()) all.tokenizer = set.tokenizer;
  }
  if (all.in_rows && sources.size() > 1) join_rows(all.images);
  return all;
}

std::vector<std::string> read_name_list(const Path& file) {
  const std::string text = read_text(file);
  std::vector<std::string> names;
  for (const TextLine& line : filled_lines(text)) names.emplace_back(line.text);
  return names;
}

}  // namespace limn
