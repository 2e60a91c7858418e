// One reader for each family of caption files, and what they share. `file` names the source in
// messages.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "limn/formats/caption_file.h"

namespace limn {

CaptionSet parse_json_captions(std::string_view text, const Path& file);
/// CSV, Flickr's token file and their relatives. Nothing if the text is none of them.
std::optional<CaptionSet> parse_caption_table(std::string_view text, const Path& file);
/// A text file beside each image, with a caption on each line.
CaptionSet read_caption_folder(const Path& folder);

/// Keeps the first fault, which is worded to follow "line 7 of captions.csv".
void blame(CaptionedImage& image, std::string fault);
/// An empty name is none.
void set_split(CaptionedImage& image, std::string_view name);
/// That it has some, and none is beyond the limit.
void check_captions(CaptionedImage& image);

/// With forward slashes, and no "./" before it.
std::string tidy_path(std::string path);

/// Makes one record of all that name the same image, where its first is.
void join_rows(std::vector<CaptionedImage>& rows);

}  // namespace limn
