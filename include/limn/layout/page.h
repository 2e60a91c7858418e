// A page whose lines are listed in PAGE or ALTO XML.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "limn/core/example.h"
#include "limn/layout/line_path.h"

namespace limn {

struct WordReading {
  std::string text;
  double confidence = 0;
  Box box;
};

struct LineReading {
  std::string text;
  double confidence = 0;
  std::vector<WordReading> words;
};

class Page {
 public:
  struct Line {
    std::string id;
    std::string text;
    std::optional<LinePath> path;  ///< In the file's own units. Absent if it gives no place.
  };

  /// Throws, naming the file, unless it is PAGE or ALTO.
  explicit Page(const Path& file);
  Page(Page&&) noexcept;
  ~Page();
  /// Whether a file is one, by its first bytes. A folder of pages often has other XML too.
  static bool recognizes(const Path& file);

  const Path& file() const { return file_; }
  /// In the order of the file.
  const std::vector<Line>& lines() const { return lines_; }

  /// Whether it still has the comment that `filled_with` adds.
  bool has_machine_text() const;

  /// Looks beside the file, in the folder above, as Transkribus has it, and under `images_root`.
  /// Throws if it is nowhere.
  Path find_picture(const Path& images_root) const;
  /// The picture may have been scaled since the file was made. An Error's message gives only the
  /// reason.
  TextLine cut_line(const Image& picture, size_t line) const;

  /// The file, with this text in place of any that it had. A line without a reading stays as it is.
  std::string filled_with(std::span<const std::optional<LineReading>> readings) const;

  struct Document;

 private:
  Path file_;
  std::unique_ptr<Document> document_;
  std::vector<Line> lines_;
  std::string picture_name_;
  double width_ = 0;  ///< These are 0 if the file does not say.
  double height_ = 0;
};

/// A line that is ready for a model, unless it has an error.
struct InputLine {
  TextLine pixels;
  std::optional<LinePath> path;
  std::string error;
};
/// Gives each line of a page or, without one, the whole picture as one line.
std::vector<InputLine> read_input_lines(const Page* page,
                                        const std::function<Image()>& read_picture);

}  // namespace limn
