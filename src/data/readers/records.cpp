#include "records.h"

#include <fmt/format.h>

#include <algorithm>

#include "field_names.h"
#include "limn/core/limits.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "text_input.h"

namespace limn {
namespace {

/// The file's extension counts only when the contents show no layout, so that a stray first line in
/// a JSON file is reported as a syntax error. A leading bracket is not enough, since an image's
/// name may start with one.
bool is_json(std::string_view text, const Path& file) {
  return text.starts_with('{') ||
         (text.starts_with('[') &&
          (text.ends_with(']') || trim(text.substr(1, 1000)).find_first_of(R"({[")") == 0)) ||
         (file.extension().native().starts_with(".json") && !text.empty() &&
          text.find('\t') == std::string_view::npos);
}

std::string tidy_path(std::string path) {
  std::ranges::replace(path, '\\', '/');
  while (path.starts_with("./") && !path.starts_with(".//")) path.erase(0, 2);
  return path;
}

/// Removes the image placeholder from a conversation's prompt, because a model's template adds its
/// own.
std::string tidy_prompt(std::string prompt) {
  for (size_t at = 0; (at = prompt.find("<image>", at)) != std::string::npos;) prompt.erase(at, 7);
  return is_missing(prompt) ? "" : std::string(trim(prompt));
}

/// A row's values, sorted by their roles.
struct Parts {
  std::vector<std::string> files;
  std::vector<std::string> prompts;
  std::vector<Rows::Value> captions;
  std::vector<uint32_t> flagged;  ///< The JSON objects that are marked as unfit.
  Path folder;
  std::string_view split;
  std::optional<ImageId> id;

  Parts(const Rows& rows, size_t row, std::span<const Role> roles) {
    for (const Rows::Value& value : rows.values_of(row)) {
      const std::string_view text = rows.text(value);
      const Role role = roles[value.field];
      if (role == Role::kCaption) captions.push_back(value);
      if (role == Role::kPrompt) prompts.push_back(tidy_prompt(std::string(text)));
      if (text.empty()) continue;
      if (role == Role::kImage && files.size() <= kMaxRecordImages &&
          std::ranges::count(files, text) == 0)
        files.emplace_back(without_caption_number(text));
      if (role == Role::kFolder) folder = text;
      if (role == Role::kSplit) split = text;
      if (role == Role::kId) id = value.type == Rows::Type::kText ? std::string(text) : to_id(text);
      if (role == Role::kFlag && (to_id(text) == ImageId(1) || ascii_lower_case(text) == "true"))
        flagged.push_back(value.object);
    }
  }
};

/// Returns how many captions were left out because they are flagged.
int64_t add_captions(CaptionedImage& image, const Parts& parts, const Rows& rows, bool keeps_all) {
  const size_t prompts = parts.prompts.size();
  int64_t flagged = 0;
  for (size_t i = 0; i < parts.captions.size(); ++i) {
    const Rows::Value& value = parts.captions[i];
    const std::string_view text = rows.text(value);
    if (std::ranges::count(parts.flagged, value.object) > 0) {
      ++flagged;
    } else if (prompts > 1 && prompts != parts.captions.size()) {
      image.problem = fmt::format("has {} prompts for {} captions", prompts, parts.captions.size());
    } else if (value.type == Rows::Type::kOther) {
      image.problem = "has a caption that is not text";
    } else if (text.size() > kMaxCaptionBytes) {
      image.problem = fmt::format("has a caption of {} bytes, and the limit is {}", text.size(),
                                  kMaxCaptionBytes);
    } else if (keeps_all || !is_missing(text) || (text.empty() && !rows.is_table)) {
      // An empty text in JSON is kept, since the official scorer counts it.
      image.captions.emplace_back(text);
      if (prompts > 0) image.prompts.push_back(parts.prompts[prompts > 1 ? i : 0]);
    }
  }
  image.is_withdrawn = flagged > 0 && image.captions.empty();
  return flagged;
}

}  // namespace

Rows read_rows(const Path& source, const ReadOptions& options) {
  Rows rows{source};
  std::error_code ignored;
  if (is_directory(source, ignored)) {
    read_sidecars(options, rows);
  } else if (const std::string text = read_text(source, options.encoding);
             is_json(trim(text), source)) {
    read_json(text, rows);
  } else if (trim(text).empty()) {
    throw Error(source.string() + " is empty");
  } else {
    read_table(text, options, rows);
  }
  if (!rows.rows.empty()) return rows;
  std::string reason = is_directory(source, ignored) ? describe_shard(source) : "";
  if (reason.empty()) {
    reason =
        (rows.strays.empty() ? "" : rows.strays[0].file + ": " + rows.strays[0].reason + "; ") +
        "limn reads JSON and JSON Lines, tables such as CSV with a column of images and one of "
        "captions, and folders with a .txt file beside each image. For sentences or "
        "transcripts, give prepro or score a ``task``";
  }
  throw Error(fmt::format("{} lists no images with captions; {}", source.string(), reason));
}

void read_records(Rows& rows, const Request& request,
                  const std::function<void(CaptionedImage, bool)>& take) {
  const std::vector<Role> roles = pick_fields(rows, request);
  bool is_whole = request.for_predictions;
  for (size_t i = 0; i < roles.size(); ++i)
    is_whole |= roles[i] == Role::kCaption && rows.fields[i].is_list && !rows.is_table;
  const bool has_one_caption = std::ranges::count(roles, Role::kCaption) == 1;
  const bool needs_file = !is_whole && std::ranges::count(roles, Role::kImage) > 0;
  int64_t flagged = 0;
  for (size_t index = 0; index < rows.rows.size(); ++index) {
    throw_if_interrupted();
    const Rows::Row& row = rows.rows[index];
    const Parts parts(rows, index, roles);
    CaptionedImage image{
        .file_path = parts.files.empty() ? "" : tidy_path(parts.folder / parts.files[0]),
        .id = parts.id,
        .split = parse_split(parts.split),
        .folder_hint = rows.metadata["folder"]};
    if (!image.split && !parts.split.empty() && !request.for_predictions)
      image.problem = fmt::format("has the split '{:.40}', not train, val or test", parts.split);
    flagged += add_captions(image, parts, rows, request.for_predictions);

    // Extra cells can only belong to a caption without quotes, in the last column.
    const bool runs_on = row.runs_on && has_one_caption &&
                         roles[rows.values_of(index).back().field] == Role::kCaption;
    std::string fault = rows.faults.contains(index) && !runs_on ? rows.faults[index] : "";
    if (fault.empty() && image.file_path.empty() && (!image.id || needs_file))
      fault = "names no image";
    if (parts.files.size() > kMaxRecordImages)
      fault = fmt::format("names more than {} images", kMaxRecordImages);
    if (fault.empty() && image.captions.empty() && image.problem.empty())
      fault = image.is_withdrawn ? "has only captions that are flagged as unfit" : "has no caption";
    if (!fault.empty()) image.problem = fault;
    if (!image.problem.empty()) image.problem = rows.place(row) + " " + image.problem;
    if (!fault.empty() && !is_whole) {
      if (!image.is_withdrawn)
        rows.strays.push_back(
            {image.file_path.empty() ? rows.source.string() : image.file_path, image.problem});
      continue;
    }
    if (parts.files.size() < 2 || !fault.empty()) {
      take(std::move(image), is_whole);
      continue;
    }
    take(image, is_whole);
    image.companion_of = image.file_path;
    image.id.reset();
    for (size_t i = 1; i < parts.files.size() && !request.for_predictions; ++i) {
      image.file_path = tidy_path(parts.folder / parts.files[i]);
      take(image, is_whole);
    }
  }
  if (flagged > 0)
    log_info(fmt::format("{}: left out {} captions that are marked is_rejected or is_precanned",
                         rows.source.string(), flagged));
}

}  // namespace limn
