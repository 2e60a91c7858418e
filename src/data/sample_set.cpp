#include <fmt/format.h>

#include <system_error>

#include "limn/core/error.h"
#include "limn/core/interrupt.h"
#include "limn/data/scenes.h"

namespace limn {
namespace {

// Every text in the file is ours and plain ASCII, so it needs no JSON library to escape it.
constexpr std::string_view kOpening = R"({"info": {"description": "Shapes drawn by limn synth"},)";

/// Old captions go before new pictures come, so that a stopped run leaves none that are wrong.
void remove_earlier_captions(const Path& file) {
  std::error_code absent;
  if (!std::filesystem::exists(file, absent)) return;
  if (!read_file(file).starts_with(kOpening)) {
    throw Error(file.string() + " exists and is not a sample set's; choose another --output_dir");
  }
  std::filesystem::remove(file);
}

void add_item(std::string& list, const std::string& item) {
  list += (list.empty() ? "\n" : ",\n") + item;
}

}  // namespace

int64_t write_sample_set(const SampleSet& set, Progress& progress) {
  remove_earlier_captions(set.captions_file());
  make_folder(set.images_folder());
  std::string images;
  std::string annotations;
  int64_t captions = 0;
  ProgressScope task(progress, {.title = "Drawing", .unit = "images", .total = set.image_count});
  for (int64_t id = 1; id <= set.image_count; ++id) {
    throw_if_interrupted();
    const Scene scene = draw_scene(set.seed, id, static_cast<int>(set.image_size));
    const std::string name = fmt::format("{:06}.png", id);
    write_png(set.images_folder() / name, scene.image);
    add_item(images,
             fmt::format(R"({{"id": {0}, "file_name": "{1}", "width": {2}, "height": {2}}})", id,
                         name, set.image_size));
    for (const std::string& caption : scene.captions) {
      add_item(annotations, fmt::format(R"({{"id": {}, "image_id": {}, "caption": "{}"}})",
                                        ++captions, id, caption));
    }
    task.update(id);
  }
  write_file_atomically(set.captions_file(),
                        fmt::format("{}\n\"images\": [{}\n],\n\"annotations\": [{}\n]}}\n",
                                    kOpening, images, annotations));
  return captions;
}

}  // namespace limn
