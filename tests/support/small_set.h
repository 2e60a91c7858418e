#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "limn/data/dataset.h"
#include "limn/data/prepare.h"
#include "support/support.h"

namespace limn::test {

/// A train image for each list of captions, in that order: 8 pixels a side, and brighter to the
/// right.
inline Dataset small_set(const TempFolder& folder,
                         const std::vector<std::vector<std::string>>& captions,
                         PrepareSettings settings = {.word_count_threshold = 0}) {
  Image ramp{8, 8};
  for (int i = 0; i < 8 * 8 * 3; ++i) ramp.rgb.push_back(i / 3 % 8 * 30);
  nlohmann::json records;
  for (const auto& own : captions) {
    const std::string name = std::to_string(records.size()) + ".png";
    ramp.rgb.back() = 210 + records.size() % 2;  // A set of one picture would be refused.
    write_file_atomically(folder / name, encode_png(ramp));
    records.push_back({{"file_path", name}, {"captions", own}, {"split", "train"}});
  }
  settings.caption_files = {folder.write("captions.json", records.dump())};
  settings.images_root = folder.path();
  settings.output_h5 = folder / "data.h5";
  settings.output_json = folder / "data.json";
  settings.image_size = 8;
  Progress silent;
  prepare(settings, silent);
  return {settings.output_h5, settings.output_json};
}

}  // namespace limn::test
