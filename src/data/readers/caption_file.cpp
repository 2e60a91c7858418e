#include "limn/data/caption_file.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "limn/image/image.h"
#include "records.h"
#include "text_input.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

/// Merges the records that name the same image, and keeps the position of the first.
class RecordMerger {
 public:
  /// `is_whole` says that the record has all of its image's captions. As in NeuralTalk2, such
  /// records stay separate if they have the same file but different ids.
  void add(CaptionedImage record, bool is_whole) {
    const std::string id =
        record.id && (is_whole || record.file_path.empty()) ? to_string(*record.id) : "";
    const auto [entry, is_new] =
        position_of_.try_emplace(record.file_path + '\n' + id, images_.size());
    if (!is_whole && record.id && !record.file_path.empty())
      ids_number_rows_ |=
          owner_of_id_.emplace(to_string(*record.id), entry->second).first->second != entry->second;
    if (is_new || entry->first.size() == 1) return images_.push_back(std::move(record));
    CaptionedImage& image = images_[entry->second];
    // Two people may write the same caption, but a whole list that comes again is a repeat.
    const bool is_repeat = (is_whole || record.captions.size() > 1) &&
                           record.captions == image.captions && record.prompts == image.prompts;
    if (!is_repeat) {
      if (!record.prompts.empty()) image.prompts.resize(image.captions.size());
      std::ranges::move(record.captions, std::back_inserter(image.captions));
      std::ranges::move(record.prompts, std::back_inserter(image.prompts));
      if (!image.prompts.empty()) image.prompts.resize(image.captions.size());
    }
    if (image.problem.empty()) image.problem = record.problem;
    if (!image.id) image.id = record.id;
    ids_number_rows_ |= record.id && to_string(*record.id) != to_string(*image.id);
    if (!image.split) image.split = record.split;
    if (record.split && record.split != image.split) {
      image.problem = fmt::format("its rows put it in both {} and {}", to_string(*image.split),
                                  to_string(*record.split));
    }
  }

  std::vector<CaptionedImage> take(bool drops_ids = false) {
    for (CaptionedImage& image : images_) {
      if ((drops_ids || ids_number_rows_) && !image.file_path.empty()) image.id.reset();
    }
    return std::move(images_);
  }

 private:
  std::vector<CaptionedImage> images_;
  std::unordered_map<std::string, size_t> position_of_;
  std::unordered_map<std::string, size_t> owner_of_id_;
  bool ids_number_rows_ = false;  ///< An image has several ids, or an id several images.
};

/// Finds the metadata file that holds a folder's captions in Hugging Face's ImageFolder layout.
std::optional<Path> metadata_in(const Path& folder) {
  for (const char* name : {"metadata.jsonl", "metadata.csv"}) {
    if (std::error_code ignored; exists(folder / name, ignored)) return folder / name;
  }
  return std::nullopt;
}

struct Source {
  Path path;
  Path folder;  ///< The folder that the source's image paths are relative to.
  Path prefix;  ///< What goes before those paths when they are relative to `images_root`.
  std::optional<Split> split;
};

/// Expands a path into caption sources. A folder means its metadata file, or else those of its
/// split subfolders, or else the text files beside its pictures.
std::vector<Source> sources_in(const Path& path, bool is_alone) {
  const Path parent = path.parent_path();
  if (std::error_code ignored; !is_directory(path, ignored)) {
    // A pipe has no folder of its own.
    if (!is_regular_file(path, ignored) || parent == "/dev") return {{path}};
    if (is_alone || path.stem() != "metadata") return {{path, parent}};
    return {{path, parent, parent.filename(), parse_split(parent.filename().native())}};
  }
  const Path prefix = is_alone ? "" : path;
  if (const std::optional<Path> file = metadata_in(path)) return {{*file, path, prefix}};
  std::vector<Source> sources;
  for (const char* part : {"train", "validation", "valid", "val", "dev", "test"}) {
    if (const auto file = metadata_in(path / part))
      sources.push_back({*file, path / part, prefix / part, parse_split(part)});
  }
  // With only train/, the splits are still to be made.
  if (sources.size() == 1) sources[0].split.reset();
  if (sources.empty()) sources.push_back({path, path, prefix});
  return sources;
}

Path relative_to(const Path& folder, const Path& base) {
  const auto whole = [](const Path& path) { return fs::absolute(path / "./").lexically_normal(); };
  const Path path = whole(folder).lexically_relative(whole(base));
  return path == "." ? "" : path;
}

bool is_inside(const Path& folder, const Path& base) {
  const Path path = relative_to(folder, base);
  return path.empty() || *path.begin() != "..";
}

/// Without `images_root`, paths are kept relative to the innermost folder that holds every source.
Path common_root(std::span<const Path> paths, std::span<const Source> sources) {
  const auto is_folder = [](const Path& path) { return fs::is_directory(path); };
  if (std::ranges::any_of(paths, is_folder)) return paths.size() == 1 ? paths[0] : "";
  Path root = sources[0].folder;
  for (const Source& source : sources) {
    while (!is_inside(source.folder, root)) root = (root / "..").lexically_normal();
  }
  return root;
}

/// The folder that a source's paths start from, if that is not the root. Files in different folders
/// may each have a 1.png of their own, and those are different images.
std::optional<Path> own_folder(const Source& source, std::span<const Source> sources,
                               std::span<const CaptionedImage> images,
                               const std::optional<Path>& root) {
  const auto has_pictures = [&](const Path& folder) {
    return std::ranges::any_of(images | std::views::take(16), [&](const CaptionedImage& image) {
      return !image.file_path.empty() && find_picture(folder, image.file_path);
    });
  };
  if (root == Path() || (!root && !source.prefix.empty())) return source.folder;
  if (sources.size() == 1 || !source.prefix.empty()) return std::nullopt;
  for (const Source& other :
       root && !is_inside(*root, source.folder) ? sources : std::span<const Source>()) {
    // With the root at dogs/images, the pictures of cats/captions.csv are in cats/images.
    Path twin = source.folder / relative_to(*root, other.folder);
    if (is_inside(*root, other.folder) && has_pictures(twin)) return twin;
  }
  if (has_pictures(source.folder) && !(root && has_pictures(*root))) return source.folder;
  return std::nullopt;
}

/// Returns the source's images, and adds the rest of what it says to `set`.
std::vector<CaptionedImage> read_source(const Path& source, const ReadOptions& options,
                                        CaptionSet& set, bool& are_whole) {
  Rows rows = read_rows(source, options);
  RecordMerger merger;
  read_records(rows, {options}, [&](CaptionedImage image, bool is_whole) {
    are_whole = is_whole;
    merger.add(std::move(image), is_whole);
  });
  std::vector<CaptionedImage> images = merger.take();
  if (std::ranges::none_of(images, &std::string::empty, &CaptionedImage::problem)) {
    const std::string reason = !images.empty()        ? images[0].problem
                               : !rows.strays.empty() ? rows.strays.back().reason
                                                      : "all are flagged";
    throw Error(fmt::format("{} has no usable captions: {}", source.string(), reason));
  }
  std::ranges::move(rows.strays, std::back_inserter(set.strays));
  if (set.tokenizer.empty()) set.tokenizer = rows.metadata["tokenizer"];
  return images;
}

void refuse_one_caption(const CaptionSet& set, const Path& source) {
  const std::string* first = nullptr;
  int64_t images = 0;
  for (const CaptionedImage& image : set.images) {
    images += image.captions.empty() || !image.companion_of.empty() ? 0 : 1;
    for (const std::string& caption : image.captions) {
      if (first == nullptr) first = &caption;
      if (caption != *first) return;
    }
  }
  if (images < 3) return;
  throw Error(fmt::format(
      "all {} images of {} have the same caption, \"{:.70}\", so it has been misread; choose the "
      "field of captions with ``caption_column``",
      images, source.string(), *first));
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

CaptionSet read_caption_files(std::span<const Path> paths, const ReadOptions& options,
                              const std::optional<Path>& images_root) {
  std::vector<Source> sources;
  for (const Path& path : paths)
    std::ranges::move(sources_in(path, paths.size() == 1), std::back_inserter(sources));
  if (sources.empty()) return {};
  CaptionSet set{.root = images_root.value_or("")};
  if (set.root.empty()) set.root = common_root(paths, sources);
  RecordMerger merger;
  std::unordered_map<std::string, std::string> folder_of_id;
  bool folders_share_ids = false;
  for (const Source& source : sources) {
    bool are_whole = false;
    std::vector<CaptionedImage> images = read_source(source.path, options, set, are_whole);
    const std::optional<Path> own = own_folder(source, sources, images, images_root);
    const Path prefix = !own                                     ? source.prefix
                        : own->is_absolute() && set.root.empty() ? *own
                                                                 : relative_to(*own, set.root);
    for (CaptionedImage& image : images) {
      if (image.id && sources.size() > 1) {
        // Folders that each number their own images may well use the same numbers.
        folders_share_ids |=
            folder_of_id.emplace(to_string(*image.id), prefix).first->second != prefix;
      }
      if (image.file_path.empty() && image.id && !prefix.empty())
        image.file_path = to_string(*image.id);
      for (std::string* path : {&image.file_path, &image.companion_of}) {
        if (!path->empty() && !prefix.empty() && !is_url(*path)) *path = prefix / *path;
      }
      if (!image.split) image.split = source.split;
      merger.add(std::move(image), are_whole);
    }
  }
  set.images = merger.take(folders_share_ids);
  refuse_one_caption(set, paths[0]);
  return set;
}

std::optional<Path> find_picture(const Path& root, const Path& path) {
  std::error_code ignored;
  const auto status = [&](const Path& file) { return fs::status(root / file, ignored); };
  if (has_image_ending(path.native()))
    return exists(status(path)) ? std::optional(path) : std::nullopt;
  if (is_regular_file(status(path))) return path;
  for (const std::string_view ending : image_endings()) {
    std::string capitals(ending);
    for (char& c : capitals) c = static_cast<char>(std::toupper(c));
    for (const Path& whole : {Path(path) += ending, Path(path) += capitals}) {
      if (exists(status(whole))) return whole;
    }
  }
  return std::nullopt;
}

std::vector<std::string> read_name_list(const Path& file, const std::string& encoding) {
  const std::string contents = read_text(file, encoding);
  std::vector<std::string> names;
  for (std::string_view text = contents; !text.empty();) {
    if (const std::string_view name = trim(take_line(text)); !name.empty())
      names.emplace_back(name);
  }
  return names;
}

}  // namespace limn
