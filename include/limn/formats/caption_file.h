// The caption files that users bring, read into one plain form.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "limn/core/file.h"

namespace limn {

/// A number or a text, written back to JSON as it came.
using ImageId = std::variant<int64_t, std::string>;
std::string to_string(const ImageId& id);

enum class Split : uint8_t { kTrain, kVal, kTest };
std::string to_string(Split split);
/// "restval" is train; "dev", "valid" and "validation" are val.
std::optional<Split> parse_split(std::string_view name);

struct CaptionedImage {
  std::string file_path;  ///< As the file gives it; empty if it gives none.
  std::optional<ImageId> id;
  std::optional<Split> split;
  std::vector<std::string> captions;  ///< Raw text.
  /// Where the layout suggests that `file_path` may be below the root if it is not directly there:
  /// "val2014" for COCO's captions_val2014.json.
  std::string folder_hint;
  /// Why the record cannot be used; empty if it can. Bad records keep their place in the list,
  /// because NeuralTalk2's split depends on the position of every record.
  std::string problem;
};

/// An image, a line or a single caption that could not be used.
struct Skipped {
  std::string file;
  std::string reason;
};

struct CaptionSet {
  std::vector<CaptionedImage> images;
  /// What makes no record, and so takes no part in the split: a table's bad lines, and a folder's
  /// images without captions.
  std::vector<Skipped> strays;
  bool in_rows = false;   ///< The files have a record for each caption, not for each image.
  std::string tokenizer;  ///< As a prepared file names it; else empty.
};

/// Reads files and folders of any supported layout, told apart by content, and joins them in order.
CaptionSet read_caption_files(std::span<const Path> sources);

/// A split list: one file name on each line.
std::vector<std::string> read_name_list(const Path& file);

}  // namespace limn
