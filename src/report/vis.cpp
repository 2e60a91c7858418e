#include "limn/report/vis.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

#include "html.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"

namespace limn {
namespace {

constexpr const char* kJson = "vis.json";
constexpr const char* kPage = "index.html";

std::string copy_name(size_t index) { return fmt::format("imgs/img{}.jpg", index + 1); }

/// Returns the URL of `file` relative to `folder`, with every special byte percent-encoded.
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

/// limn writes its results compactly, with sorted keys and a final newline.
bool is_limns_json(const std::string& text) {
  const nlohmann::json parsed = nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false);
  return text.starts_with(R"([{"caption":")") && !parsed.is_discarded() &&
         parsed.dump() + "\n" == text;
}

std::string web_copy(const VisEntry& entry) {
  if (std::error_code ignored; !is_regular_file(entry.original, ignored) && entry.stored_image)
    return encode_jpeg(entry.stored_image());
  const std::string bytes = read_file(entry.original);
  return is_web_image(bytes) ? bytes : encode_jpeg(decode_image(bytes));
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

VisFolder::VisFolder(const Path& folder, bool wants_json) : folder_(folder, "``vis_dir``") {
  make_folder(folder);
  is_unlisted_ = !folder_.has_manifest() && html::is_own_page(page());
  if (const Path json = folder / kJson; is_unlisted_ && is_regular_file(json)) {
    if (const std::string text = read_file(json); is_limns_json(text)) folder_.claim(kJson, text);
  }
  if (wants_json) folder_.require_replaceable(kJson);
}

Path VisFolder::page() const { return folder_.path() / kPage; }

void VisFolder::write_json(std::span<const VisEntry> entries, bool with_file_names) {
  folder_.write(kJson, vis_json(entries, with_file_names) + "\n");
}

/// Without a manifest, limn cannot tell its own copies from the user's pictures, so they are moved
/// and never replaced or deleted.
void VisFolder::move_unlisted_copies_aside() const {
  const Path copies = folder_.path() / "imgs";
  Path aside;
  for (int n = 1; aside.empty() || exists(aside); ++n)
    aside = fmt::format("{}.earlier{}", copies.string(), n);
  size_t moved = 0;
  for (Path file; is_regular_file(symlink_status(file = folder_.path() / copy_name(moved)));
       ++moved) {
    make_folder(aside);
    rename(file, aside / file.filename());
  }
  if (moved > 0)
    log_warning(fmt::format("{} earlier images are moved to {}", moved, aside.string()));
}

void VisFolder::write_images(std::span<const VisEntry> entries) {
  const auto give_up = [](const std::string& obstacle) {
    log_warning(
        fmt::format("the images are not copied, since {}; choose another ``vis_dir``", obstacle));
  };
  const Path copies = folder_.path() / "imgs";
  const auto is_among_copies = [&](const VisEntry& entry) {
    std::error_code ignored;
    return equivalent(canonical(entry.original, ignored).parent_path(), copies, ignored);
  };
  if (std::ranges::any_of(entries, is_among_copies))
    return give_up(fmt::format("they are in {} themselves", copies.string()));
  if (is_unlisted_ && !is_symlink(copies)) move_unlisted_copies_aside();
  for (size_t index = 0; index < entries.size(); ++index) {
    if (folder_.may_replace(copy_name(index))) continue;
    return give_up(fmt::format("{} is in the way, and limn has no record of writing it",
                               (folder_.path() / copy_name(index)).string()));
  }
  for (size_t index = 0; index < entries.size(); ++index) {
    throw_if_interrupted();
    folder_.write(copy_name(index), web_copy(entries[index]));
  }
  has_copies_ = true;
}

void VisFolder::write_page(const PageHead& head, std::span<const VisEntry> entries) {
  folder_.start_manifest();
  std::vector<Card> cards;
  for (const VisEntry& entry : entries) {
    const std::string id = to_string(entry.image_id);
    const bool one_name = entry.file_name.empty() || entry.file_name == id;
    cards.push_back({.name = one_name ? id : fmt::format("{}: {}", id, entry.file_name),
                     .picture = has_copies_ ? copy_name(cards.size())
                                            : address_of(entry.original, folder_.path()),
                     .caption = entry.caption,
                     .references = entry.references,
                     .score = entry.cider,
                     .attention = entry.attention,
                     .model = entry.model,
                     .rivals = entry.rivals});
  }
  write_gallery(page(), head, cards);
}

}  // namespace limn
