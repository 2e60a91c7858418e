#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include "image_codecs.h"
#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/core/hash.h"

namespace limn {
namespace {

namespace fs = std::filesystem;

constexpr auto kImageEndings = std::to_array<std::string_view>(
    {".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".ppm", ".pgm", ".pbm", ".pnm", ".jpe",
     ".jfif", ".tif", ".tiff", ".heic", ".heif", ".avif"});

struct Listing {
  const Progress& progress;
  const std::function<void(const Path&)>& visit;
  std::set<uint64_t> visited;  ///< The hashes of canonical paths.
  std::set<Path> links;        ///< Links to folders that are still to be followed.

  void add(const Path& folder) {
    if (!visited.insert(hash_text(canonical(folder).native())).second) return;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      progress.throw_if_cancelled();
      std::error_code broken_link;
      if (!entry.is_directory(broken_link)) {
        if (is_image(entry)) visit(entry);
        continue;
      }
      // Hidden folders, such as .git and .ipynb_checkpoints, hold no part of a data set.
      if (entry.path().filename().native().starts_with('.')) continue;
      if (entry.is_symlink()) {
        links.insert(entry);
      } else {
        add(entry);
      }
    }
  }
};

bool contains(const Path& folder, const Path& inner) {
  return std::ranges::mismatch(folder, inner).in1 == folder.end();
}

}  // namespace

std::span<const std::string_view> image_endings() { return kImageEndings; }

bool has_image_ending(std::string_view name) {
  const size_t dot = name.rfind('.');
  return dot != std::string_view::npos &&
         std::ranges::count(kImageEndings, ascii_lower_case(name.substr(dot, 8))) > 0;
}

bool is_image(const fs::directory_entry& file) {
  std::error_code broken_link;
  const std::string name = file.path().filename();
  // macOS stores a file's metadata in an AppleDouble file, which has the same name after "._".
  if (name.starts_with("._")) return false;
  if (has_image_ending(name)) return true;
  if (name.ends_with(".txt") || !file.is_regular_file(broken_link)) return false;
  if (::access(file.path().c_str(), R_OK) != 0) return false;
  const std::string_view format = format_of(File(file, File::Mode::kRead));
  // Cameras' raw files and maps' overviews have TIFF's signature and lie beside the real pictures,
  // so a TIFF with an unknown extension is left out.
  return format == "TIFF" ? !file.path().has_extension() : !format.empty();
}

void visit_images(const Path& folder, const Progress& progress,
                  const std::function<void(const Path&)>& visit) try {
  Listing listing{progress, visit};
  listing.add(folder);
  // Links come last, so that a folder which has a real name here is listed under it.
  while (!listing.links.empty()) {
    const Path link = listing.links.extract(listing.links.begin()).value();
    const Path target = canonical(link);
    // A link back up is a loop, which would also bring in everything beside the folder.
    if (contains(target, canonical(folder)) || contains(target, canonical(link.parent_path())))
      continue;
    listing.add(link);
  }
} catch (const fs::filesystem_error& error) {
  const Path& culprit = error.path1().empty() ? folder : error.path1();
  throw Error(fmt::format("cannot list {}: {}", culprit.string(), error.code().message()));
}

std::vector<Path> list_images(const Path& folder, const Progress& progress) {
  std::vector<Path> files;
  visit_images(folder, progress, [&](const Path& file) { files.push_back(file); });
  std::ranges::sort(files);
  return files;
}

}  // namespace limn
