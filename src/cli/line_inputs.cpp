#include "line_inputs.h"

#include <fmt/format.h>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/data/transcripts.h"
#include "limn/process/process_progress.h"

namespace limn::cli {
namespace {

std::string ending_of(const Path& file) { return ascii_lower_case(file.extension().string()); }

LineInput open_line_input(const Path& file, const Path& images_root) {
  LineInput input{file, file};
  if (ending_of(file) != ".xml") return input;
  input.error = failure_of([&] {
    auto page = std::make_shared<const Page>(file);
    input.picture = page->find_picture(images_root);
    input.page = std::move(page);
  });
  return input;
}

}  // namespace

std::vector<LineInput> find_line_inputs(const std::vector<std::string>& paths,
                                        const Path& images_root, const std::string& encoding) {
  std::vector<LineInput> inputs;
  LinePictures pictures(images_root);
  for (const Path path : paths) {
    if (std::error_code absent; is_directory(path, absent)) {
      std::vector<Path> files = list_pages(path);
      if (files.empty()) files = list_images(path, ProcessProgress());
      if (files.empty()) throw Error(path.string() + " has no pictures, and no PAGE or ALTO files");
      for (const Path& file : files) inputs.push_back(open_line_input(file, images_root));
    } else if (ending_of(path) == ".txt" || ending_of(path) == ".lst") {
      for (const std::string& name : read_name_list(path, encoding)) {
        Path file;
        const std::string error =
            failure_of([&] { file = pictures.find(name, path.parent_path()); });
        inputs.push_back(error.empty() ? open_line_input(file, images_root)
                                       : LineInput{.file = name, .error = error});
      }
    } else {
      inputs.push_back(open_line_input(path, images_root));
    }
  }
  return inputs;
}

}  // namespace limn::cli
