// NeuralTalk2's vis folder: vis.json, which is also a COCO result file, imgs/img<k>.jpg, and a page
// that shows them.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "limn/core/output_folder.h"
#include "limn/data/caption_file.h"
#include "limn/image/image.h"
#include "limn/report/pages.h"

namespace limn {

struct VisEntry {
  ImageId image_id;
  std::string caption;
  std::string file_name;
  Path original;  ///< Where the picture's file should be.
  /// Returns the prepared data set's pixels, for when the original is missing. May be empty.
  std::function<Image()> stored_image;
  /// The id is only the image's position in a folder, so the file name must identify it.
  bool counted = false;
  std::vector<std::string> references;
  std::optional<double> cider;
  AttentionMaps attention;
  std::string model;  ///< Whose `caption` is, if there are rivals.
  std::vector<RivalCaption> rivals;
};

/// The list that vis.json holds, as JSON text.
std::string vis_json(std::span<const VisEntry> entries, bool with_file_names);

class VisFolder {
 public:
  /// With `wants_json`, throws if somebody else's vis.json is in the way.
  VisFolder(const Path& folder, bool wants_json);

  Path page() const;
  void write_json(std::span<const VisEntry> entries, bool with_file_names);
  /// Copies the pictures into imgs/. If any copy would replace a file that limn did not write, it
  /// warns and copies nothing.
  void write_images(std::span<const VisEntry> entries);
  /// If `write_images` has made no copies, the page points at the original files.
  void write_page(const PageHead& head, std::span<const VisEntry> entries);

 private:
  void move_unlisted_copies_aside() const;

  OutputFolder folder_;
  bool is_unlisted_ = false;  ///< The folder has limn's page, but no manifest.
  bool has_copies_ = false;
};

}  // namespace limn
