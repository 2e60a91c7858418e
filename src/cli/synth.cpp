#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "flags.h"
#include "limn/data/dataset.h"
#include "limn/data/scenes.h"
#include "limn/report/progress_display.h"
#include "output.h"

namespace limn::cli {

void synth(const Arguments& arguments) {
  SampleSet set;
  std::string folder = "shapes";
  bool json = false;
  Flags flags("synth", "Draws the sample data set: pictures of shapes, with five captions each.");
  flags.add("output_dir", &folder, "Where images/ and captions.json go");
  flags.add("num_images", &set.image_count, "How many pictures to draw").between(1, 999'999);
  flags.add("image_size", &set.image_size, "The pictures' side, in pixels")
      .between(16, kMaxImageSize);
  flags.add("seed", &set.seed, "The same seed draws the same scenes");
  flags.add("json", &json, "Print the result as JSON");
  flags.example("limn synth --output_dir shapes --num_images 3000");
  if (!flags.parse(arguments)) return;

  set.folder = folder;
  const int64_t captions = write_sample_set(set, *make_progress_display());
  const std::string images_root = set.images_folder();
  const std::string captions_file = set.captions_file();
  if (json) {
    print_json({{"images", set.image_count},
                {"captions", captions},
                {"images_root", images_root},
                {"captions_file", captions_file}});
  } else {
    print_line(fmt::format("Wrote {} pictures to {} and {} captions to {}", set.image_count,
                           images_root, captions, captions_file));
  }
}

}  // namespace limn::cli
