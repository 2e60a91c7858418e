// The transcripts of lines, in the files that Laia, PyLaia, kraken and Transkribus write.
#pragma once

#include <map>
#include <memory>

#include "limn/data/caption_file.h"
#include "limn/layout/page.h"
#include "limn/text/alphabet.h"

namespace limn {

struct TranscribedLine {
  std::string name;  ///< An id, a picture's path, or `name_in_page`.
  Symbols symbols;
  std::string place;  ///< "line 7 of train.txt", for messages.
  Path folder;        ///< That of the transcript's file.
  Path picture;       ///< Empty if only the name says where it is.
  std::optional<Split> split;
  std::shared_ptr<const Page> page;
  size_t line_in_page = 0;
};

/// "letters/1.xml#r1l2"
std::string name_in_page(const Page& page, size_t line);
/// A line's id in Laia's tables: its name without folders or an ending.
std::string id_of_line(const std::string& name);

/// Reads a symbol and a number from each line. The blank and Laia's <eps> are left out.
Alphabet read_symbol_table(const Path& file, const std::string& encoding);

/// Reads tables of an id and a transcript, what `limn transcribe` prints, CSV and JSON as for
/// captions, pages, and folders of pages or of .gt.txt files. Each table may have plain text, or
/// symbols between spaces. Plain text is split into the symbols of `table`, if that is given.
std::vector<TranscribedLine> read_transcripts(std::span<const Path> paths,
                                              const ReadOptions& options, const Alphabet* table);

/// The PAGE and ALTO files at any depth below a folder, in order.
std::vector<Path> list_pages(const Path& folder);

/// Finds things by the names that lists and tables give them. Endings do not count, and either
/// name may have more leading folders than the other.
class NameIndex {
 public:
  void add(const std::string& name, size_t index);
  /// Empty if nothing matches.
  std::vector<size_t> find(const std::string& name) const;
  /// The same, but the two may also lie in different folders, as a page and its copy do.
  std::vector<size_t> find_anywhere(const std::string& name) const;

 private:
  std::map<std::string, std::vector<size_t>> whole_;
  std::map<std::string, std::vector<size_t>> tails_;
};

/// Finds the pictures of lines, by their paths or by their bare ids.
class LinePictures {
 public:
  /// If `root` is empty, a name starts from the folder of the file that gives it, or else from the
  /// current one.
  explicit LinePictures(Path root) : root_(std::move(root)) {}
  /// Looks only at the path that the name spells.
  std::optional<Path> at_path(const std::string& name, const Path& folder) const;
  /// Also looks through the subfolders. An Error's message gives only the reason.
  Path find(const std::string& name, const Path& folder);

 private:
  struct Listing {
    std::vector<Path> files;
    NameIndex index;
  };

  Path root_;
  std::map<Path, Listing> listings_;
};

}  // namespace limn
