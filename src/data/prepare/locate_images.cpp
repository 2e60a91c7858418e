#include "locate_images.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <unordered_map>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/image/image.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/text/tokenizer.h"

namespace limn {
namespace {

namespace fs = std::filesystem;
using Images = std::vector<CaptionedImage>;

// The search for a missing image has to stay quick on network storage, or in a home folder.
constexpr size_t kImagesTried = 16;
constexpr size_t kSubfoldersTried = 64;
constexpr size_t kFilesListed = 2'000'000;

std::optional<Path> find_below(const Path& root, const CaptionedImage& image) {
  // Downloaders name a picture after its id.
  if (is_url(image.file_path))
    return image.id ? find_picture(root, to_string(*image.id)) : std::nullopt;
  const std::optional<Path> path = find_picture(root, image.file_path);
  return path || image.folder_hint.empty()
             ? path
             : find_picture(root, image.folder_hint / Path(image.file_path));
}

bool is_whole_path(const std::string& path) {
  return path.starts_with('/') || path.find(":/") == 1;
}

Path without_ending(const Path& path) {
  return has_image_ending(path.native()) ? Path(path).replace_extension() : path;
}

/// Label Studio puts eight hexadecimal digits and a hyphen before the name of an upload.
constexpr size_t kUploadPrefix = 9;
bool is_upload(const std::string& name) {
  return name.find_first_not_of("0123456789abcdef") == 8 && name[8] == '-';
}

std::string folder_of(const Path& path) {
  return folded_text(path.parent_path().filename().native());
}

/// Reduces a file name to a key that ignores the usual mismatches: the folder, the extension, case,
/// Unicode form, spaces or %20, and zeros or a prefix before a number, as in
/// COCO_val2014_000000000042.
std::string loose_name(const Path& path) {
  std::string name = folded_text(without_ending(path).filename().native());
  for (size_t at = 0; (at = name.find("%20", at)) != std::string::npos;) name.erase(at, 3);
  if (is_upload(name)) name.erase(0, kUploadPrefix);
  std::erase(name, ' ');
  const size_t digits = name.find_last_not_of("0123456789") + 1;
  const size_t zeros = std::min(name.find_first_not_of('0', digits), name.size()) - digits;
  return zeros > 5 ? name.substr(digits + zeros) : name.erase(digits, zeros);
}

/// An index of the pictures below the root, which is used to explain why a path was not found.
class NearNames {
 public:
  explicit NearNames(const Path& root) : root_(root) {
    std::error_code error;
    const Path start = root / "./";
    fs::recursive_directory_iterator entry(start, fs::directory_options::skip_permission_denied,
                                           error);
    for (size_t seen = 0; !error && entry != fs::end(entry) && seen < kFilesListed;
         entry.increment(error), ++seen) {
      throw_if_interrupted();
      const std::string path = entry->path().native().substr(start.native().size());
      if (!has_image_ending(path)) continue;
      files_[loose_name(path)].push_back(path);
      if (!folder_of(path).empty())
        files_[folder_of(path) / Path(loose_name(path))].push_back(path);
      folders_.insert(folder_of(path));
    }
  }

  /// Returns why `path` was not found. If only one file can be meant, it corrects `path` instead
  /// and returns an empty string.
  std::string explain(std::string& path) {
    if (is_url(path)) {
      return "it is a URL, and limn downloads no pictures; fetch them, for example with "
             "img2dataset "
             "--output_format files, and give that folder as ``images_root`` without "
             "``captions``";
    }
    // Label Studio serves a local file as /data/local-files/?d=photos/a.jpg.
    const size_t query = path.find("/?d=");
    const Path name = path.substr(query == std::string::npos ? 0 : query + 4);
    // Many folders may each have a 0.png, so a folder with the right name is tried first.
    const std::vector<std::string>& beside = files_[folder_of(name) / Path(loose_name(name))];
    const std::vector<std::string>& near = beside.empty() ? files_[loose_name(name)] : beside;
    const bool lacks_ending = !has_image_ending(path);
    const std::vector<std::string> wanted = parts_of(name);
    // A path from another machine is matched from its end. Any other must match whole.
    std::vector<std::string> best;
    size_t longest = is_whole_path(path) ? 1 : wanted.size();
    for (const std::string& file : std::span(near).first(std::min<size_t>(near.size(), 1000))) {
      const std::vector<std::string> parts =
          parts_of(lacks_ending ? without_ending(file) : Path(file));
      const size_t shared = std::ranges::mismatch(parts, wanted).in1 - parts.begin();
      // The folder that the path names exists here, so a file in another folder is not what it
      // means.
      if (shared == 1 && parts.size() > 1 && folders_.contains(folder_of(name))) continue;
      if (shared < longest || (!is_whole_path(path) && parts != wanted)) continue;
      if (shared > std::exchange(longest, shared)) best.clear();
      best.push_back(file);
    }
    if (best.size() == 1 && near.size() <= 1000 && exists(root_ / best[0]))
      return path = best[0], "";
    if (best.size() == 1 && near.size() <= 1000) return best[0] + " is a link that leads nowhere";
    if (best.size() > 1) return fmt::format("it could mean {} or {}", best[0], best[1]);
    if (const std::string file = name.filename(); is_whole_path(path) && is_upload(file)) {
      std::string original = "/" / name.parent_path() / file.substr(kUploadPrefix);
      if (explain(original).empty()) return path = original, "";
    }
    if (near.empty())
      return is_whole_path(path) ? "it is a path from another machine, and no picture has that name"
                                 : "no picture has a name like it";
    const Path file = near[0];
    const char* difference =
        parts_of(lacks_ending ? without_ending(file) : file)[0] == wanted[0] ? "in another folder"
        : parts_of(without_ending(file))[0] == parts_of(without_ending(path))[0]
            ? "with another ending"
            : "whose name has other padding";
    return fmt::format("there is {}, {}; correct the names in the captions, or the files'",
                       file.string(), difference);
  }

 private:
  /// Splits a path into components, last first. They are folded, because Windows and macOS ignore
  /// case and Unicode form.
  static std::vector<std::string> parts_of(const Path& path) {
    std::vector<std::string> parts;
    for (const Path& part : path.lexically_normal())
      parts.insert(parts.begin(), folded_text(part.native()));
    return parts;
  }

  Path root_;
  std::set<std::string> folders_;
  std::unordered_map<std::string, std::vector<std::string>> files_;
};

/// Looks in, beside and above the root and the captions for a folder that holds a sample of the
/// images.
std::optional<Path> better_root(const Images& images, const PrepareSettings& settings) {
  std::vector<Path> roots;
  for (const Path& start :
       {settings.images_root, settings.caption_files[0].parent_path(), Path()}) {
    for (const char* step : {".", "..", "../.."}) {
      const Path folder = roots.emplace_back((start / step).lexically_normal());
      const size_t limit = roots.size() + kSubfoldersTried;
      std::error_code error;
      std::error_code broken_link;
      fs::directory_iterator entry(folder, error);
      for (; !error && entry != fs::end(entry) && roots.size() < limit; entry.increment(error)) {
        if (entry->is_directory(broken_link)) roots.push_back(entry->path().lexically_normal());
      }
    }
  }
  // A file or two may be missing from the right root too.
  const size_t tried = std::min(images.size(), kImagesTried);
  const auto count = [&](const Path& root) {
    size_t found = 0;
    for (size_t i = 0; i < tried; ++i)
      found += find_below(root, images[i * images.size() / tried]) ? 1 : 0;
    return found;
  };
  const Path best = std::ranges::max(roots, {}, count);
  if (4 * count(best) < 3 * tried || count(best) <= 2 * count(settings.images_root))
    return std::nullopt;
  return best.has_filename() || !best.has_relative_path() ? best : best.parent_path();
}

}  // namespace

void locate_images(Images& images, const PrepareSettings& settings, SkipList& skipped) {
  const Path& root = settings.images_root;
  std::vector<std::string> paths(images.size());
  std::map<size_t, std::string> causes;
  std::optional<NearNames> near_names;
  for (size_t i = 0; i < images.size(); ++i) {
    throw_if_interrupted();
    const std::optional<Path> found = find_below(root, images[i]);
    paths[i] = found.value_or(images[i].file_path);
    if (found) continue;
    if (!near_names) near_names.emplace(root);
    causes[i] = near_names->explain(paths[i]);
  }
  if (!causes.empty()) {
    // A corrected path is only a guess if another record leads to the same file.
    std::unordered_map<std::string_view, std::set<std::string_view>> names;
    for (const auto& entry : causes) names[paths[entry.first]];
    for (size_t i = 0; i < images.size(); ++i) {
      if (names.contains(paths[i])) names[paths[i]].insert(images[i].file_path);
    }
    for (auto& [i, cause] : causes) {
      if (cause.empty() && names[paths[i]].size() > 1)
        cause = fmt::format("it could mean {}, as another record's name does", paths[i]);
    }
    if (const auto guessed =
            std::ranges::find(causes, "", [](const auto& entry) { return entry.second; });
        guessed != causes.end()) {
      const size_t i = guessed->first;
      log_info(
          fmt::format("found {} images under names that differ in case, in Unicode form or by "
                      "another machine's folders, such as {} for {}",
                      std::erase_if(causes, [](const auto& entry) { return entry.second.empty(); }),
                      escape_controls(paths[i]), escape_controls(images[i].file_path)));
    }
  }
  if (!causes.empty()) {
    auto [first, cause] = *causes.begin();
    const std::string& name = images[first].file_path;
    const std::string shard = is_url(name) ? "" : describe_shard(root);
    if (const std::optional<Path> better = better_root(images, settings)) {
      cause = fmt::format("``images_root`` {} would find them", shell_quoted(*better));
    } else if (!shard.empty() && cause.starts_with("no picture")) {
      cause = "they may be packed, since " + shard;
    }
    const std::string summary =
        fmt::format("{} of the {} images are missing from {}, such as {}: {}", causes.size(),
                    images.size(), fs::absolute(root / ".").lexically_normal().string(),
                    escape_controls(name), escape_controls(cause));
    if (causes.size() == images.size()) throw Error(summary);
    for (const auto& [i, reason] : causes)
      skipped.add(images[i],
                  fmt::format("there is no file {}: {}",
                              is_url(images[i].file_path) ? "for it"
                                                          : (root / images[i].file_path).string(),
                              reason));
    log_warning(summary);
  }
  for (size_t i = 0; i < images.size(); ++i)
    images[i].file_path = causes.contains(i) ? "" : std::move(paths[i]);
  std::erase_if(images, [](const CaptionedImage& image) { return image.file_path.empty(); });
}

}  // namespace limn
