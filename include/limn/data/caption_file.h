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

/// How to read the files. An empty column name is detected, and an empty encoding means UTF-8.
struct ReadOptions {
  std::string image_column;
  std::string caption_column;
  std::string prompt_column;
  std::string encoding;
};

struct CaptionedImage {
  std::string file_path;  ///< Empty if the record gives none.
  std::optional<ImageId> id;
  std::optional<Split> split;
  std::vector<std::string> captions;  ///< Raw text.
  std::vector<std::string> prompts;   ///< One for each caption, or none at all.
  /// A subfolder that may hold the file: "val2014" for COCO's captions_val2014.json.
  std::string folder_hint;
  /// When a record names several pictures, each one after the first has the first one's path here.
  std::string companion_of;
  /// Why the record cannot be used; empty if it can. Bad records keep their place in the list,
  /// because NeuralTalk2's split depends on the position of every record.
  std::string problem;
  bool is_withdrawn = false;  ///< Its data set has flagged every one of its captions as unfit.
};

/// An image, a line or a single caption that could not be used.
struct Skipped {
  std::string file;
  std::string reason;
};

struct CaptionSet {
  std::vector<CaptionedImage> images;
  /// Input that yields no record and so takes no part in the split: a table's bad lines, and a
  /// folder's images without captions.
  std::vector<Skipped> strays;
  Path root;              ///< The folder that the images' paths start from.
  std::string tokenizer;  ///< The tokenizer that a prepared file names. Otherwise empty.
};

/// Reads files and folders of any supported layout, and joins them in order. Paths start from
/// `images_root` or, if that is empty, from each file's own folder. A caller that opens no picture
/// gives no root, and then files in different folders may describe the same images.
CaptionSet read_caption_files(std::span<const Path> paths, const ReadOptions& options = {},
                              const std::optional<Path>& images_root = {});

/// Returns `path` or, if it has no extension, the picture with that stem. Both are relative to
/// `root`.
std::optional<Path> find_picture(const Path& root, const Path& path);
/// Whether a name is an address such as https://... or s3://..., and not a path.
bool is_url(std::string_view name);
/// If the folder holds an archive or a shard, returns a message that names it and says how to
/// unpack it. Otherwise returns an empty string.
std::string describe_shard(const Path& folder);

/// Reads a split list, which has one file name on each line.
std::vector<std::string> read_name_list(const Path& file, const std::string& encoding = "");

}  // namespace limn
