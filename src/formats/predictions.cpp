#include "limn/formats/predictions.h"

#include <fmt/format.h>

#include "json_input.h"
#include "limn/core/error.h"
#include "limn/formats/limits.h"
#include "text_input.h"

namespace limn {
namespace {

using nlohmann::json;

constexpr std::string_view kExpected =
    R"(expected a list like [{"image_id": 42, "caption": "a dog"}])";

PredictedCaption read_entry(const json& entry, size_t number, const Path& file) {
  const auto fault = [&](std::string_view what) {
    return Error(fmt::format("prediction {} of {} {}; {}", number, file.string(), what, kExpected));
  };
  const json* path = find_member(entry, {"file", "file_name", "file_path"});
  const json* name = find_member(entry, {"image_id"});
  if (!name || (path && entry.contains("counted"))) name = path;
  if (!name) throw fault("has no image_id");
  const std::optional<ImageId> id = as_image_id(*name);
  if (!id) throw fault("has an image_id that is neither a whole number nor text");
  const json* caption = find_member(entry, {"caption"});
  if (!caption || !caption->is_string()) {
    throw fault(fmt::format("(image {}) has no caption text", to_string(*id)));
  }
  if (const size_t bytes = caption->get_ref<const std::string&>().size();
      bytes > kMaxCaptionBytes) {
    throw Error(fmt::format("prediction {} of {} has {} bytes, and the limit is {}", number,
                            file.string(), bytes, kMaxCaptionBytes));
  }
  return {.image_id = to_string(*id),
          .file = path && path->is_string() ? path->get<std::string>() : "",
          .caption = caption->get<std::string>()};
}

}  // namespace

PredictionFile read_predictions(const Path& file) {
  json root = parse_json(read_text(file), file);
  if (root.contains("caption")) root = json::array({root});  // A file of one line.
  const json* entries =
      root.is_array() ? &root : find_member(root, {"predictions", "val_predictions"});
  if (!entries || !entries->is_array() || entries->empty()) {
    throw Error(fmt::format("{} holds no predictions; {}", file.string(), kExpected));
  }
  const json* basis = root.contains("val_basis") ? &root["val_basis"] : &root;
  const auto fact = [&](const char* key) {
    const json* value = find_member(*basis, {key});
    return value && value->is_string() ? value->get<std::string>() : "";
  };
  PredictionFile result{
      .split = fact("split"), .decoding = fact("decoding"), .tokenizer = fact("tokenizer")};
  for (const json& entry : *entries) {
    result.predictions.push_back(read_entry(entry, result.predictions.size() + 1, file));
  }
  return result;
}

}  // namespace limn
