// The two HTML pages. Each is one file that opens from the disk and fetches nothing but the
// pictures beside it. Every string is escaped, so it may hold any text.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "limn/core/file.h"
#include "limn/core/task_kind.h"
#include "limn/decoding/attention_maps.h"
#include "limn/image/image.h"
#include "limn/metrics/error_rates.h"

namespace limn {

/// What one of several models said of a picture.
struct RivalCaption {
  std::string model;
  std::string caption;
  std::optional<double> cider;
};

struct Card {
  std::string name;
  std::string picture;  ///< The picture's URL, or empty.
  std::string caption;
  std::vector<std::string> references;
  std::optional<double> score;
  AttentionMaps attention;
  std::optional<std::string> before;  ///< The caption before training.
  std::string prompt;  ///< Or whatever other text the model was given, such as a source sentence.
  std::string model;   ///< Whose `caption` is, if there are rivals.
  std::vector<RivalCaption> rivals;
  std::string metric = "CIDEr";  ///< What `score` is.
  std::vector<Edit> edits;       ///< If there are any, these are shown in place of `caption`.
};

struct PageHead {
  std::string title;
  std::string subtitle;
  std::vector<std::pair<std::string, double>> figures;
  std::vector<std::string> warnings;
  /// If several models are compared: a table whose first row is its headings, and what it shows.
  std::vector<std::vector<std::string>> table;
  std::vector<std::string> findings;
};

struct Curve {
  std::string name;
  std::map<int64_t, double> points;  ///< By iteration.
};

struct Chart {
  std::string title;
  std::vector<Curve> curves;
};

struct TrainingPage {
  PageHead head;
  bool running = false;  ///< The page then reloads itself.
  std::vector<Chart> charts;
  std::string samples_title;
  std::vector<Card> samples;
  std::map<std::string, std::string> settings;
  bool shows_lines = false;  ///< Whether the samples are lines of text, which need wide cards.
};

/// Writes a page of cards that can be searched and sorted.
void write_gallery(const Path& file, const PageHead& head, const std::vector<Card>& cards,
                   const TaskTerms& terms = terms_of(TaskKind::kCaption));
void write_training_page(const Path& file, const TrainingPage& page);

/// Returns a data: URL that holds a thumbnail of the picture.
std::string inline_picture(const Image& image);

}  // namespace limn
