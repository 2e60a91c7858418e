#pragma once

#include "support/process.h"

namespace limn::test {

/// x265 and libjbig are under the GPL, and limn's packages are not. The unpacked package at `top`
/// must decode TIFF without either.
inline void expect_no_gpl_codecs(const Path& top) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(top)) {
    const std::string name = entry.path().filename();
    EXPECT_THAT(name, Not(::testing::ContainsRegex("^lib(heif|x26[45])")));
    if (name.starts_with("libjbig")) {
      EXPECT_NE(read_file(entry).find("not in limn's packages"), std::string::npos) << entry;
    }
  }
  const TempFolder folder;
  copy_file(source_folder() / "data/fixtures/fuzz/image/tiff_lzw.tiff", folder / "a.tif");
  folder.write("a.txt", "a picture");
  const Outcome outcome = Process({top / "bin/limn", "prepro", "--images_root=.", "--num_val=0",
                                   "--word_count_threshold=0"},
                                  {.folder = folder.path()})
                              .finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

}  // namespace limn::test
