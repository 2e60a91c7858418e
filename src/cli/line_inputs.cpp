#include "line_inputs.h"

#include <fmt/format.h>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/data/transcripts.h"
#include "limn/process/log.h"
#include "limn/process/process_progress.h"

namespace limn::cli {
namespace {

std::string ending_of(const Path& file) { return ascii_lower_case(file.extension().string()); }

LineInput open_line_input(const Path& file, const Path& images_root) {
  LineInput input{.file = file, .picture = file, .within = file.filename()};
  if (ending_of(file) != ".xml") return input;
  input.error = failure_of([&] {
    auto page = std::make_shared<const Page>(file);
    input.picture = page->find_picture(images_root);
    if (page->lines().empty()) log_warning(escape_controls(file.string() + " has no lines"));
    input.page = std::move(page);
  });
  return input;
}

void add_folder(const Path& folder, const Path& images_root, std::vector<LineInput>& inputs) {
  const std::vector<Path> pages = list_pages(folder);
  const std::vector<Path> pictures = list_images(folder, ProcessProgress());
  if (pages.empty() && pictures.empty())
    throw Error(folder.string() + " has no pictures, and no PAGE or ALTO files");
  if (!pages.empty() && pictures.size() > pages.size()) {
    log_warning(fmt::format("{} has {} pictures, and only those of its {} pages are read",
                            folder.string(), pictures.size(), pages.size()));
  }
  for (const Path& file : pages.empty() ? pictures : pages)
    inputs.emplace_back(open_line_input(file, images_root)).within =
        file.lexically_relative(folder);
}

/// An entry may go on with its transcript, and may name a page by its picture.
LineInput open_listed(const std::string& entry, const Path& folder, LinePictures& pictures,
                      const Path& images_root) {
  Path file;
  const auto find = [&](const std::string& name) {
    return failure_of([&] { file = pictures.find(name, folder); });
  };
  const std::string error = find(entry);
  if (!error.empty() && !find(entry.substr(0, entry.find_first_of(" \t"))).empty())
    return {.file = entry, .error = error};
  const Path page = Path(file).replace_extension(".xml");
  return open_line_input(exists(page) && Page::recognizes(page) ? page : file, images_root);
}

}  // namespace

std::vector<LineInput> find_line_inputs(const std::vector<std::string>& paths,
                                        const Path& images_root, const std::string& encoding) {
  std::vector<LineInput> inputs;
  LinePictures pictures(images_root);
  for (const Path path : paths) {
    if (std::error_code absent; is_directory(path, absent)) {
      add_folder(path, images_root, inputs);
    } else if (ending_of(path) == ".txt" || ending_of(path) == ".lst") {
      for (const std::string& entry : read_name_list(path, encoding))
        inputs.push_back(open_listed(entry, path.parent_path(), pictures, images_root));
    } else {
      inputs.push_back(open_line_input(path, images_root));
    }
  }
  return inputs;
}

}  // namespace limn::cli
