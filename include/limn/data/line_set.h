#pragma once

#include <memory>

#include "limn/core/example.h"
#include "limn/data/caption_file.h"
#include "limn/data/hdf5.h"
#include "limn/text/alphabet.h"

namespace limn {

struct PreparedLine {
  std::string name;
  Split split = Split::kTrain;
  Symbols symbols;
  int width = 0;
  int height = 0;
  std::string hash;  ///< These two are of its pixels.
  int64_t offset = 0;

  double shape() const { return static_cast<double>(width) / height; }
};

/// What a prepared JSON file says of its lines. Reading it checks every size and symbol.
struct LineCatalogue {
  explicit LineCatalogue(const Path& json_file);
  /// Whether a file is one, by its first bytes.
  static bool recognizes(const Path& file);

  std::string id;  ///< A hash of all that was prepared.
  std::shared_ptr<const Alphabet> alphabet;
  std::map<Split, std::vector<PreparedLine>> splits;
  int64_t pixels = 0;
};

/// A prepared HDF5 and JSON pair for transcription.
class LineSet {
 public:
  LineSet(const Path& h5_file, const Path& json_file);

  const Path& h5_file() const { return h5_file_; }
  const std::string& id() const { return catalogue_.id; }
  const std::shared_ptr<const Alphabet>& alphabet() const { return catalogue_.alphabet; }
  /// The first `limit` lines of a split; all of them for -1.
  std::span<const PreparedLine> lines(Split split, int64_t limit = -1) const;
  /// Any thread may call it.
  TextLine read(const PreparedLine& line) const;

 private:
  Path h5_file_;
  Hdf5Array pixels_;
  LineCatalogue catalogue_;
};

}  // namespace limn
