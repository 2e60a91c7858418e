#include "catalogue.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <istream>
#include <limits>
#include <nlohmann/json.hpp>
#include <streambuf>

#include "limn/core/file_watch.h"
#include "limn/core/limits.h"
#include "limn/process/interrupt.h"
#include "pair_error.h"

namespace limn {
namespace {

using Json = nlohmann::json;
using Event = Json::parse_event_t;

constexpr size_t kBlockBytes = 1 << 16;

/// Feeds a file to the parser a block at a time, and knows how far the parser has come.
class FileBuffer : public std::streambuf {
 public:
  explicit FileBuffer(const File& file) : file_(file), size_(file.size()) {}
  uint64_t position() const { return filled_ - (egptr() - gptr()); }

 private:
  int_type underflow() override {
    throw_if_interrupted();
    const size_t count = std::min<uint64_t>(kBlockBytes, size_ - filled_);
    if (count == 0) return traits_type::eof();
    file_.read_at(filled_, std::as_writable_bytes(std::span(block_.data(), count)));
    filled_ += count;
    setg(block_.data(), block_.data(), block_.data() + count);
    return traits_type::to_int_type(block_.front());
  }

  const File& file_;
  uint64_t size_;
  uint64_t filled_ = 0;
  std::array<char, kBlockBytes> block_{};
};

std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// Null if `object` lacks the key or is no object.
const Json& member(const Json& object, const std::string& key) {
  static const Json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

bool holds_only_texts(const Json& value) {
  return value.is_array() && std::ranges::all_of(value, &Json::is_string);
}

class CatalogueReader {
 public:
  explicit CatalogueReader(const File& file) : name_(file.path()), buffer_(file) {}

  Catalogue read() {
    const Json root = parse();
    if (!member(root, "ix_to_word").is_object() || !member(root, "images").is_array()) {
      reject_pair(name_ + R"( is not a prepared JSON file: it needs "ix_to_word" and "images")");
    }
    const Json& pair_id = member(root, "pair_id");
    return {to_vocabulary(member(root, "ix_to_word"), to_tokenizer(member(root, "tokenizer"))),
            std::move(images_), pair_id.is_string() ? pair_id.get<std::string>() : "",
            root.contains("tokenizer")};
  }

 private:
  Json parse() {
    std::istream stream(&buffer_);
    try {
      return Json::parse(stream, [this](int depth, Event event, Json& value) {
        return keep(depth, event, value);
      });
    } catch (const Json::exception& error) {
      // Without the library's error code, and its quotation, which may be of any length.
      std::string_view message = error.what();
      message = message.substr(0, message.find("; last read"));
      reject_pair(fmt::format("{} is not JSON: {}", name_, message.substr(message.find(' ') + 1)));
    }
  }

  /// Takes each image's entry from the parser as soon as it is whole.
  bool keep(int depth, Event event, const Json& value) {
    if (depth > kMaxJsonDepth) {
      reject_pair(fmt::format("{} is nested more than {} deep", name_, kMaxJsonDepth));
    }
    if (depth == 1 && event == Event::key) in_images_ = value == "images";
    if (depth != 2 || !in_images_) return true;
    if (event == Event::object_start) {
      entry_start_ = buffer_.position() - 1;
      return true;
    }
    if (event != Event::object_end) reject_entry("is not an object");
    images_.push_back(to_entry(value));
    return false;
  }

  [[noreturn]] void reject_entry(const std::string& fault) const {
    reject_pair(fmt::format(R"(entry {} (counting from 1) of "images" in {} {})",
                            images_.size() + 1, name_, fault));
  }

  CatalogueEntry to_entry(const Json& object) const {
    const Json& path = member(object, "file_path");
    if (!path.is_null() && !path.is_string()) {
      reject_entry(fmt::format("has the file_path {}, which is not a text", to_text(path)));
    }
    const Json& captions = member(object, "captions");
    if (!captions.is_null() && !holds_only_texts(captions)) {
      reject_entry("has captions that are not a list of texts");
    }
    const Json& prompts = member(object, "prompts");
    if (!prompts.empty() && (!holds_only_texts(prompts) || prompts.size() != captions.size()))
      reject_entry("has prompts that are not one text for each caption");
    return {.split = to_split(member(object, "split")),
            .id = to_id(member(object, "id")),
            .file_path = path.is_null() ? "" : path.get<std::string>(),
            .has_captions = !captions.empty(),
            .has_prompts = !prompts.empty(),
            .first_byte = entry_start_,
            .end_byte = buffer_.position()};
  }

  Split to_split(const Json& name) const {
    if (name.is_null()) reject_entry("has no split, so the file is not a prepared one");
    const auto split = name.is_string() ? parse_split(name.get<std::string>()) : std::nullopt;
    if (!split) {
      reject_entry(fmt::format("has the split {}, not train, restval, val or test", to_text(name)));
    }
    return *split;
  }

  std::optional<ImageId> to_id(const Json& id) const {
    if (id.is_null()) return std::nullopt;
    if (id.is_string()) return id.get<std::string>();
    if (!id.is_number()) {
      reject_entry(fmt::format("has the id {}, which is not a number or a text", to_text(id)));
    }
    const bool fits = id.is_number_unsigned()
                          ? id.get<uint64_t>() <= uint64_t{std::numeric_limits<int64_t>::max()}
                          : id.is_number_integer();
    return fits ? ImageId(id.get<int64_t>()) : ImageId(to_text(id));
  }

  TokenizerKind to_tokenizer(const Json& name) const {
    if (name.is_null()) return TokenizerKind::kWord;
    const auto tokenizer = parse_tokenizer(name.is_string() ? name.get<std::string>() : "");
    if (!tokenizer)
      reject_pair(fmt::format("{} has the unknown tokenizer {}", name_, to_text(name)));
    return *tokenizer;
  }

  Vocabulary to_vocabulary(const Json& ix_to_word, TokenizerKind tokenizer) const {
    std::vector<std::string> words;
    for (size_t index = 1; index <= ix_to_word.size(); ++index) {
      const Json& word = member(ix_to_word, std::to_string(index));
      if (!word.is_string()) {
        reject_pair(fmt::format(R"(ix_to_word in {} has no word for "{}", but its keys must be )"
                                R"("1" to "{}")",
                                name_, index, ix_to_word.size()));
      }
      words.push_back(word.get<std::string>());
    }
    if (words.empty()) reject_pair(fmt::format("ix_to_word in {} is empty", name_));
    try {
      return Vocabulary(std::move(words), tokenizer);
    } catch (const Error& error) {
      reject_pair(fmt::format("ix_to_word in {}: {}", name_, error.what()));
    }
  }

  std::string name_;
  FileBuffer buffer_;
  bool in_images_ = false;
  uint64_t entry_start_ = 0;
  std::vector<CatalogueEntry> images_;
};

std::string entry_text(const CaptionedImage& image) {
  const Json id = std::visit([](const auto& value) { return Json(value); }, image.id.value());
  return fmt::format(R"({{"split": "{}", "file_path": {}, "id": {}, "captions": {}{}}})",
                     to_string(image.split.value()), to_text(image.file_path), to_text(id),
                     to_text(image.captions),
                     image.prompts.empty() ? "" : R"(, "prompts": )" + to_text(image.prompts));
}

}  // namespace

Catalogue read_catalogue(const File& file) { return CatalogueReader(file).read(); }

std::vector<std::string> read_entry_texts(const File& file, const CatalogueEntry& entry,
                                          const std::string& key) {
  std::string text(entry.end_byte - entry.first_byte, '\0');
  file.read_at(entry.first_byte, std::as_writable_bytes(std::span(text)));
  const Json object = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  const Json& texts = member(object, key);
  if (!holds_only_texts(texts)) throw FileChanged(file.path());
  return texts.get<std::vector<std::string>>();
}

void write_catalogue(File& file, const Vocabulary& vocabulary,
                     std::span<const CaptionedImage> images, const std::string& pair_id) {
  std::string text(kCatalogueOpening);
  const auto flush = [&] {
    file.write_at(file.size(), std::as_bytes(std::span(text)));
    text.clear();
  };
  for (int32_t i = 0; i < vocabulary.size(); ++i) {
    text += fmt::format(R"({}"{}": {})", i == 0 ? "" : ", ", i + 1, to_text(vocabulary.words()[i]));
  }
  text += fmt::format("}},\n\"tokenizer\": \"{}\",\n", to_string(vocabulary.tokenizer()));
  if (!pair_id.empty()) text += fmt::format("\"pair_id\": \"{}\",\n", pair_id);
  text += "\"images\": [";
  for (size_t i = 0; i < images.size(); ++i) {
    text += (i == 0 ? "\n" : ",\n") + entry_text(images[i]);
    if (text.size() >= kBlockBytes) flush();
  }
  text += "\n]}\n";
  flush();
}

}  // namespace limn
