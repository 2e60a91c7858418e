#include "caption_layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

#include "limn/formats/limits.h"

namespace limn {

void blame(CaptionedImage& image, std::string fault) {
  if (image.problem.empty()) image.problem = std::move(fault);
}

void set_split(CaptionedImage& image, std::string_view name) {
  if (name.empty()) return;
  image.split = parse_split(name);
  if (!image.split) {
    blame(image, fmt::format("has the split '{:.40}', not train, val or test", name));
  }
}

void check_captions(CaptionedImage& image) {
  if (image.captions.empty()) blame(image, "has no captions");
  std::erase_if(image.captions, [&](const std::string& caption) {
    if (caption.size() <= kMaxCaptionBytes) return false;
    blame(image, fmt::format("has a caption of {} bytes, and the limit is {}", caption.size(),
                             kMaxCaptionBytes));
    return true;
  });
}

std::string tidy_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  size_t start = 0;
  while (path.compare(start, 3, ".//") != 0 && path.compare(start, 2, "./") == 0) start += 2;
  return path.substr(start);
}

void join_rows(std::vector<CaptionedImage>& rows) {
  std::vector<CaptionedImage> images;
  std::unordered_map<std::string, size_t> position_of;
  bool ids_number_rows = false;
  for (CaptionedImage& row : rows) {
    const std::string name = row.file_path.empty() && row.id ? to_string(*row.id) : row.file_path;
    const auto [entry, is_new] = position_of.try_emplace(name, images.size());
    if (is_new || name.empty()) {
      images.push_back(std::move(row));
      continue;
    }
    CaptionedImage& image = images[entry->second];
    std::ranges::move(row.captions, std::back_inserter(image.captions));
    blame(image, row.problem);
    if (!image.id) image.id = row.id;
    ids_number_rows |= row.id && to_string(*row.id) != to_string(*image.id);
    if (!image.split) image.split = row.split;
    if (row.split && row.split != image.split) {
      blame(image, fmt::format("its rows put it in both {} and {}", to_string(*image.split),
                               to_string(*row.split)));
    }
  }
  for (CaptionedImage& image : images) {
    if (ids_number_rows && !image.file_path.empty()) image.id.reset();
  }
  rows = std::move(images);
}

}  // namespace limn
