// Matches the names of lines with each other, and with files.
#include <fmt/format.h>

#include <algorithm>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/data/transcripts.h"
#include "limn/process/process_progress.h"
#include "limn/text/sentence_piece.h"

namespace limn {
namespace {

std::string with_slashes(std::string name) {
  std::ranges::replace(name, '\\', '/');
  return name;
}

std::string comparable_name(const std::string& given) {
  std::string name = Path(with_slashes(given)).lexically_normal();
  // A Mac spells an accent in a file's name as a second character.
  if (is_utf8(name)) name = plain_line(name);
  const std::string lower = ascii_lower_case(name);
  if (const size_t at = lower.rfind(".xml#"); at != std::string::npos) return name.erase(at, 4);
  if (lower.ends_with(".gt.txt")) return name.erase(name.size() - 7);
  if (lower.ends_with(".xml") || has_image_ending(name)) name.erase(name.rfind('.'));
  // OCRopus and kraken call a line's picture 1.bin.png or 1.nrm.png.
  if (name.ends_with(".bin") || name.ends_with(".nrm")) name.erase(name.size() - 4);
  return name;
}

}  // namespace

std::string name_in_page(const Page& page, size_t line) {
  return page.file().string() + '#' + page.lines()[line].id;
}

std::string id_of_line(const std::string& name) {
  const std::string whole = comparable_name(name);
  return whole.substr(whole.rfind('/') + 1);
}

void NameIndex::add(const std::string& name, size_t index) {
  const std::string whole = comparable_name(name);
  whole_[whole].push_back(index);
  for (size_t slash = 0; (slash = whole.find('/', slash)) != std::string::npos;)
    tails_[whole.substr(++slash)].push_back(index);
}

std::vector<size_t> NameIndex::find(const std::string& name) const {
  std::string rest = comparable_name(name);
  if (!whole_.contains(rest) && tails_.contains(rest)) return tails_.at(rest);
  for (; !whole_.contains(rest); rest.erase(0, rest.find('/') + 1)) {
    if (rest.find('/') == std::string::npos) return {};
  }
  return whole_.at(rest);
}

std::vector<size_t> NameIndex::find_anywhere(const std::string& name) const {
  for (std::string rest = with_slashes(name);; rest.erase(0, rest.find('/') + 1)) {
    std::vector<size_t> found = find(rest);
    if (!found.empty() || rest.find('/') == std::string::npos) return found;
  }
}

std::optional<Path> LinePictures::at_path(const std::string& name, const Path& folder) const {
  for (const Path& start : root_.empty() ? std::vector<Path>{folder, ""} : std::vector{root_}) {
    Path file = start / with_slashes(name);
    if (std::error_code absent; is_regular_file(file, absent)) return file;
  }
  return std::nullopt;
}

Path LinePictures::find(const std::string& name, const Path& folder) {
  if (const std::optional<Path> file = at_path(name, folder)) return *file;
  const Path root = !root_.empty() ? root_ : folder.empty() ? "." : folder;
  const auto [entry, is_new] = listings_.try_emplace(root);
  auto& [files, index] = entry->second;
  if (is_new) {
    files = list_images(root, ProcessProgress());
    for (size_t i = 0; i < files.size(); ++i) index.add(files[i].lexically_relative(root), i);
  }
  const std::vector<size_t> found = index.find(name);
  if (found.size() == 1) return files[found[0]];
  // OCRopus keeps a grey picture of each line beside the binary one.
  if (found.size() == 2 && files[found[0]].stem().extension() == ".bin" &&
      Path(files[found[0]]).replace_extension().replace_extension(".nrm") ==
          Path(files[found[1]]).replace_extension())
    return files[found[1]];
  if (found.empty()) {
    throw Error(fmt::format("no picture under {} has this name{}", root.string(),
                            root_.empty() ? "; give ``images_root``" : ""));
  }
  throw Error(
      fmt::format("its picture may be {} or {}; give its path, or a narrower ``images_root``",
                  files[found[0]].string(), files[found[1]].string()));
}

}  // namespace limn
