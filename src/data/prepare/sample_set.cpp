#include <fmt/format.h>

#include <unordered_set>

#include "limn/core/error.h"
#include "limn/core/output_folder.h"
#include "limn/data/scenes.h"
#include "limn/image/image_fingerprint.h"
#include "limn/process/interrupt.h"

namespace limn {
namespace {

// Every text in the file is ours and plain ASCII, so it needs no JSON library to escape it.
constexpr std::string_view kOpening = R"({"info": {"description": "Shapes drawn by limn synth"},)";

constexpr const char* kCaptions = "captions.json";

std::string picture_name(int64_t id) { return fmt::format("{:06}.png", id); }

Path picture_path(int64_t id) { return Path("images") / picture_name(id); }

/// No other program's encoder gives a picture the very bytes that limn's does.
bool is_limns_picture(const std::string& bytes) {
  try {
    return encode_png(decode_image(bytes)) == bytes;
  } catch (const Error&) {
    return false;
  }
}

/// A file that the manifest does not list may still show by its contents that it is limn's.
void require_own(OutputFolder& folder, const Path& name) {
  if (folder.may_replace(name)) return;
  if (const Path file = folder.path() / name; is_regular_file(file)) {
    const std::string bytes = read_file(file);
    if (name == kCaptions ? bytes.starts_with(kOpening) : is_limns_picture(bytes))
      folder.claim(name, bytes);
  }
  folder.require_replaceable(name);
}

/// A picture that came twice could be in both train and test, so a repeat is drawn again. Tiny
/// pictures run out of variety, so the attempts are limited.
Scene draw_new_scene(const SampleSet& set, int64_t id, std::unordered_set<uint64_t>& drawn) {
  constexpr int64_t kAttempts = 16;
  Scene scene;
  for (int64_t attempt = 0; attempt < kAttempts; ++attempt) {
    scene = draw_scene(set.seed, id + (attempt << 32), static_cast<int>(set.image_size));
    if (drawn.insert(hash_pixels(scene.image.rgb)).second) break;
  }
  return scene;
}

void add_item(std::string& list, const std::string& item) {
  list += (list.empty() ? "\n" : ",\n") + item;
}

}  // namespace

int64_t write_sample_set(const SampleSet& set, Progress& progress) {
  OutputFolder folder(set.folder, "``output_dir``");
  require_own(folder, kCaptions);
  for (int64_t id = 1; id <= set.image_count; ++id) require_own(folder, picture_path(id));
  // The old captions are removed before any picture is replaced, so that an interrupted run leaves
  // no wrong captions.
  std::filesystem::remove(set.captions_file());

  std::unordered_set<uint64_t> drawn;
  std::string images;
  std::string annotations;
  int64_t captions = 0;
  ProgressScope task(progress, {.title = "Drawing", .unit = "images", .total = set.image_count});
  for (int64_t id = 1; id <= set.image_count; ++id) {
    throw_if_interrupted();
    const Scene scene = draw_new_scene(set, id, drawn);
    folder.write(picture_path(id), encode_png(scene.image));
    add_item(images,
             fmt::format(R"({{"id": {0}, "file_name": "{1}", "width": {2}, "height": {2}}})", id,
                         picture_name(id), set.image_size));
    for (const std::string& caption : scene.captions) {
      add_item(annotations, fmt::format(R"({{"id": {}, "image_id": {}, "caption": "{}"}})",
                                        ++captions, id, caption));
    }
    task.update(id);
  }
  folder.write(kCaptions, fmt::format("{}\n\"images\": [{}\n],\n\"annotations\": [{}\n]}}\n",
                                      kOpening, images, annotations));
  return captions;
}

}  // namespace limn
