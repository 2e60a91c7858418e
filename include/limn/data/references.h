#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "limn/core/file.h"
#include "limn/data/caption_file.h"

namespace limn {

/// People's captions, looked up by whatever a prediction calls its image.
class References {
 public:
  /// Any layout that `read_caption_files` reads.
  explicit References(std::span<const Path> files, const ReadOptions& options = {});

  /// `name` is an id (42 and "42" are the same), a path, a file name or a file name without its
  /// ending; or any of those with an ending that the references leave out. Null if no image, or
  /// more than one, goes by it. The image may have a `problem`.
  const CaptionedImage* find(const std::string& name) const;
  /// Whether more than one image goes by `name`.
  bool is_ambiguous(const std::string& name) const;

  const std::vector<CaptionedImage>& images() const { return set_.images; }
  const CaptionSet& set() const { return set_; }

 private:
  std::optional<size_t> by_path(const std::string& name) const;
  std::optional<size_t> look_up(const std::string& name) const;

  CaptionSet set_;
  std::unordered_map<std::string, size_t> by_name_;
};

}  // namespace limn
