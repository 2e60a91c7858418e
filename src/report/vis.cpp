#include "limn/report/vis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "limn/core/interrupt.h"
#include "limn/core/log.h"

namespace limn {
namespace {

std::string copy_name(size_t index) { return fmt::format("imgs/img{}.jpg", index + 1); }

/// From `folder`, with every byte that could mean something in an address encoded.
std::string address_of(const Path& file, const Path& folder) {
  std::error_code ignored;
  if (!is_regular_file(file, ignored)) return "";
  const std::string path = relative(file, folder, ignored);
  std::string address;
  for (const unsigned char c : path) {
    const bool plain = std::isalnum(c) != 0 || c == '/' || c == '.';
    address += plain ? std::string(1, c) : fmt::format("%{:02X}", c);
  }
  return address;
}

}  // namespace

std::string vis_json(std::span<const VisEntry> entries, bool with_file_names) {
  nlohmann::json list = nlohmann::json::array();
  for (const VisEntry& entry : entries) {
    nlohmann::json& item = list.emplace_back(nlohmann::json{{"caption", entry.caption}});
    std::visit([&](const auto& id) { item["image_id"] = id; }, entry.image_id);
    if (entry.counted) item["counted"] = true;
    if (entry.counted || with_file_names) item["file_name"] = entry.file_name;
  }
  return list.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

void write_vis_json(const Path& folder, std::span<const VisEntry> entries, bool with_file_names) {
  make_folder(folder);
  write_file_atomically(folder / "vis.json", vis_json(entries, with_file_names) + "\n");
}

bool write_vis_images(const Path& folder, std::span<const VisEntry> entries) {
  make_folder(folder / "imgs");
  const auto is_in_the_way = [&](const VisEntry& entry) {
    std::error_code ignored;
    return equivalent(canonical(entry.original, ignored).parent_path(), folder / "imgs", ignored);
  };
  if (std::ranges::any_of(entries, is_in_the_way)) {
    log_warning(
        fmt::format("the images are not copied, since they are in {} themselves and "
                    "would overwrite each other; choose another --vis_dir",
                    (folder / "imgs").string()));
    return false;
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    throw_if_interrupted();
    const VisEntry& entry = entries[index];
    const Path copy = folder / copy_name(index);
    if (std::error_code ignored; !is_regular_file(entry.original, ignored) && entry.stored_image) {
      write_jpeg(copy, entry.stored_image());
    } else if (const std::string bytes = read_file(entry.original); is_web_image(bytes)) {
      File(copy, File::Mode::kReplace).write_at(0, std::as_bytes(std::span(bytes)));
    } else {
      write_jpeg(copy, decode_image(bytes));
    }
  }
  return true;
}

void write_vis_page(const Path& folder, const PageHead& head, std::span<const VisEntry> entries,
                    bool has_copies) {
  std::vector<Card> cards;
  for (const VisEntry& entry : entries) {
    const std::string id = to_string(entry.image_id);
    const bool one_name = entry.file_name.empty() || entry.file_name == id;
    cards.push_back(
        {.name = one_name ? id : fmt::format("{}: {}", id, entry.file_name),
         .picture = has_copies ? copy_name(cards.size()) : address_of(entry.original, folder),
         .caption = entry.caption,
         .references = entry.references,
         .cider = entry.cider,
         .attention = entry.attention});
  }
  write_gallery(folder / "index.html", head, cards);
}

}  // namespace limn
