// What `limn transcribe` is given to read.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "limn/layout/page.h"

namespace limn::cli {

/// A picture of one line, or a page.
struct LineInput {
  Path file;
  Path picture;
  std::shared_ptr<const Page> page;
  std::string error;
  Path within;  ///< Its path from the folder that was given, or else its name.
};

/// A path may be a picture, a page, a list of either, or a folder. A folder that has pages stands
/// for those, and any other for its pictures.
std::vector<LineInput> find_line_inputs(const std::vector<std::string>& paths,
                                        const Path& images_root, const std::string& encoding);

}  // namespace limn::cli
