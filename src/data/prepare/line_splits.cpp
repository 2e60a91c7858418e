#include "line_splits.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "limn/core/error.h"
#include "limn/core/hash.h"

namespace limn {
namespace {

/// A table of transcripts serves as the list of its own ids, so an entry may go on after its name.
std::string listed_name(const std::string& entry, const NameIndex& index) {
  const size_t space = entry.find_first_of(" \t");
  const bool may_be_a_path = has_image_ending(entry) || entry.find('/', space) == std::string::npos;
  if (may_be_a_path && !index.find(entry).empty()) return entry;
  for (size_t end = space; end != std::string::npos; end = entry.find_first_of(" \t", end + 1)) {
    if (!index.find(entry.substr(0, end)).empty()) return entry.substr(0, end);
  }
  return entry;
}

void follow_line_lists(std::vector<TranscribedLine>& lines, const PrepareSettings& settings,
                       SkipList& skipped) {
  NameIndex index;
  for (size_t i = 0; i < lines.size(); ++i) {
    lines[i].split.reset();
    index.add(lines[i].name, i);
    if (lines[i].page) index.add(lines[i].page->file(), i);
  }
  const LinePictures pictures(settings.images_root);
  for (const auto& [split, list] : settings.splits.lists) {
    for (const std::string& entry : read_name_list(list, settings.reading.encoding)) {
      const std::string name = listed_name(entry, index);
      const std::vector<size_t> found = index.find(name);
      if (found.empty())
        skipped.add(name, fmt::format("{} lists it, but it has no transcript", list.string()));
      for (const size_t i : found) {
        TranscribedLine& line = lines[i];
        if (i != found[0] && (!line.page || line.page != lines[found[0]].page)) {
          throw Error(
              escape_controls(fmt::format("'{}' in {} may mean {} or {}; give its folder too", name,
                                          list.string(), lines[found[0]].name, line.name)));
        }
        if (line.split.value_or(split) != split) {
          throw Error(escape_controls(
              fmt::format("{} is listed for both {} and {}, which would inflate the scores",
                          line.name, to_string(*line.split), to_string(split))));
        }
        line.split = split;
        if (!line.page) line.picture = pictures.at_path(name, list.parent_path()).value_or("");
      }
    }
  }
}

/// Draws by a hash of the id, so neither the order of the lines nor their folder matters.
void hold_lines_out(std::vector<TranscribedLine>& lines, const std::map<Split, double>& amounts) {
  std::multimap<uint64_t, TranscribedLine*> by_hash;
  for (TranscribedLine& line : lines) {
    if (line.split == Split::kTrain && !line.symbols.empty())
      by_hash.emplace(hash_text(id_of_line(line.name)), &line);
  }
  const auto all = static_cast<double>(by_hash.size());
  for (const auto& [split, amount] : amounts) {
    const auto count = static_cast<size_t>(amount < 1 ? std::ceil(amount * all) : amount);
    if (count > 0 && count >= by_hash.size())
      throw UsageError(
          fmt::format("``num_val`` and ``num_test`` leave nothing to train on, of {} lines", all));
    for (size_t i = 0; i < count; ++i) by_hash.extract(by_hash.begin()).mapped()->split = split;
  }
}

}  // namespace

void split_lines(std::vector<TranscribedLine>& lines, const PrepareSettings& settings,
                 SkipList& skipped) {
  const auto& [lists, num_val, num_test, needs_val] = settings.splits;
  if ((num_val && lists.contains(Split::kVal)) || (num_test > 0 && lists.contains(Split::kTest)))
    throw UsageError("a split comes from a list or from ``num_val`` and ``num_test``, not both");
  if (!lists.empty()) follow_line_lists(lines, settings, skipped);
  if (!num_val && !lists.contains(Split::kVal) &&
      std::ranges::count(lines, Split::kVal, &TranscribedLine::split) == 0) {
    throw UsageError(
        "training picks its best model on held-out lines: give ``val_list``, or ``num_val``");
  }
  for (TranscribedLine& line : lines) {
    if (!line.split && !lists.contains(Split::kTrain)) line.split = Split::kTrain;
  }
  hold_lines_out(lines, {{Split::kVal, num_val.value_or(0)}, {Split::kTest, num_test}});
}

}  // namespace limn
