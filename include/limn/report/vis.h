// NeuralTalk2's vis folder: vis.json, which is also a COCO result file, imgs/img<k>.jpg, and a page
// that shows them.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "limn/core/file.h"
#include "limn/formats/caption_file.h"
#include "limn/formats/image.h"
#include "limn/report/pages.h"

namespace limn {

struct VisEntry {
  ImageId image_id;
  std::string caption;
  std::string file_name;
  Path original;  ///< Where the picture's file should be.
  /// The stored pixels, for when it is not there. May be empty.
  std::function<Image()> stored_image;
  bool counted = false;  ///< The id is only its place in a folder, so its file must name it.
  std::vector<std::string> references;
  std::optional<double> cider;
  AttentionMaps attention;
};

/// The list that vis.json holds, as JSON text.
std::string vis_json(std::span<const VisEntry> entries, bool with_file_names);
void write_vis_json(const Path& folder, std::span<const VisEntry> entries, bool with_file_names);
/// False if it had to leave them where they are.
bool write_vis_images(const Path& folder, std::span<const VisEntry> entries);
/// Without the copies, the page points at the original files.
void write_vis_page(const Path& folder, const PageHead& head, std::span<const VisEntry> entries,
                    bool has_copies);

}  // namespace limn
