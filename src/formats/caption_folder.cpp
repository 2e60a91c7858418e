#include <fmt/format.h>

#include "caption_layouts.h"
#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "limn/formats/image.h"
#include "text_input.h"

namespace limn {
namespace {

std::optional<Path> text_beside(const Path& picture) {
  for (const char* ending : {".txt", ".TXT", ".caption"}) {
    for (const Path& file :
         {Path(picture.string() + ending), Path(picture).replace_extension(ending)}) {
      if (std::error_code ignored; is_regular_file(file, ignored)) return file;
    }
  }
  return std::nullopt;
}

void read_captions(const Path& file, CaptionedImage& image) {
  std::string text;
  try {
    text = read_text(file);
  } catch (const Error& error) {
    return blame(image, error.what());
  }
  for (const TextLine& line : filled_lines(text)) image.captions.emplace_back(line.text);
  check_captions(image);
  if (!image.problem.empty()) image.problem = fmt::format("{} {}", file.string(), image.problem);
}

}  // namespace

CaptionSet read_caption_folder(const Path& folder) {
  CaptionSet set;
  for (const Path& picture : list_images(folder)) {
    throw_if_interrupted();
    const std::string name = picture.lexically_relative(folder);
    if (const std::optional<Path> file = text_beside(picture)) {
      read_captions(*file, set.images.emplace_back(CaptionedImage{.file_path = name}));
    } else {
      set.strays.push_back({name, "there is no .txt file of captions beside it"});
    }
  }
  return set;
}

}  // namespace limn
