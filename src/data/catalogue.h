// The JSON half of a prepared pair: the vocabulary, and an entry for each image.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "limn/core/file.h"
#include "limn/data/caption_file.h"
#include "limn/text/vocabulary.h"

namespace limn {

struct CatalogueEntry {
  Split split = Split::kTrain;
  std::optional<ImageId> id;
  std::string file_path;
  bool has_captions = false;
  bool has_prompts = false;
  /// Where the entry's text lies in the file, so that its captions can stay there.
  uint64_t first_byte = 0;
  uint64_t end_byte = 0;
};

struct Catalogue {
  Vocabulary vocabulary;
  std::vector<CatalogueEntry> images;
  std::string pair_id;    ///< Empty if the file has none.
  bool is_limns = false;  ///< It names its tokenizer, which no other program does.
};

/// Checks as it reads, and holds one image's JSON at a time.
Catalogue read_catalogue(const File& file);
/// `key` is "captions" or "prompts", and the entry must have them.
std::vector<std::string> read_entry_texts(const File& file, const CatalogueEntry& entry,
                                          const std::string& key);

/// Every image must have its split and id.
void write_catalogue(File& file, const Vocabulary& vocabulary,
                     std::span<const CaptionedImage> images, const std::string& pair_id = "");

/// How every file that `write_catalogue` wrote begins.
constexpr std::string_view kCatalogueOpening = R"({"ix_to_word": {)";

}  // namespace limn
