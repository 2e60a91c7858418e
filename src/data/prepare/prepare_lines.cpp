#include "limn/data/prepare_lines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "limn/core/hash.h"
#include "limn/core/limits.h"
#include "limn/core/parallel.h"
#include "limn/data/line_set.h"
#include "limn/image/text_line.h"
#include "line_splits.h"
#include "lines_format.h"
#include "pair_tie.h"
#include "prepare_outputs.h"

namespace limn {
namespace {

using TranscribedLines = std::vector<TranscribedLine>;

void require_listed_symbols(const TranscribedLines& lines, const Alphabet& table,
                            const Path& file) {
  for (const TranscribedLine& line : lines) {
    for (const std::string& symbol : line.symbols) {
      if (table.find(symbol)) continue;
      throw Error(escape_controls(fmt::format(
          "{} has the symbol '{}', which {} lacks; add it, or leave out ``symbols`` to take the "
          "alphabet from the transcripts",
          line.place, symbol == kGap ? kUsualGapName : symbol, file.string())));
    }
  }
}

/// Keeps the lines that have a transcript and a picture.
void find_line_pictures(TranscribedLines& lines, const Path& images_root, SkipList& skipped) {
  LinePictures pictures(images_root);
  LinePictures beside("");
  std::erase_if(lines, [&](TranscribedLine& line) {
    const std::string fault = failure_of([&] {
      if (line.symbols.empty()) throw Error("its transcript is empty");
      if (std::ssize(line.symbols) > kMaxCaptionLength)
        throw Error(fmt::format("it has over {} symbols", kMaxCaptionLength));
      if (line.page) {
        line.picture = line.page->find_picture(images_root);
      } else if (line.name == line.place) {
        // A .gt.txt file's picture lies beside it.
        line.picture = beside.find(Path(line.name).filename().stem().stem(), line.folder);
      } else if (line.picture.empty()) {
        line.picture = pictures.find(line.name, line.folder);
      }
    });
    if (!fault.empty()) skipped.add(line.name, fault);
    return !fault.empty();
  });
}

struct CutLine {
  TextLine pixels;
  std::string fault;
};

/// The lines must be of one picture, which is then decoded once.
void cut_lines(std::span<const TranscribedLine> lines, std::span<CutLine> cuts) {
  std::optional<Image> picture;
  for (size_t i = 0; i < lines.size(); ++i) {
    cuts[i].fault = failure_of([&] {
      if (!picture) picture = read_image(lines[i].picture);
      cuts[i].pixels = lines[i].page ? lines[i].page->cut_line(*picture, lines[i].line_in_page)
                                     : to_text_line(*picture);
    });
  }
}

std::vector<CutLine> cut_all(std::span<const TranscribedLine> lines, int threads) {
  std::vector<size_t> starts;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i == 0 || lines[i].picture != lines[i - 1].picture) starts.push_back(i);
  }
  starts.push_back(lines.size());
  std::vector<CutLine> cuts(lines.size());
  parallel_for(std::ssize(starts) - 1, threads, [&](int64_t run) {
    const size_t count = starts[run + 1] - starts[run];
    cut_lines(lines.subspan(starts[run], count), std::span(cuts).subspan(starts[run], count));
  });
  return cuts;
}

void warn_if_crowded(const PreparedLine& line) {
  // Even cramped writing has only about five letters in a square of the line's height.
  if (static_cast<double>(line.symbols.size()) <= 10 * line.shape() + 2) return;
  log_warning(escape_controls(fmt::format(
      "{} is only {} by {} pixels, for {} symbols; check that it is one line, and that the "
      "transcript is its own. Training will stretch it to fit",
      line.name, line.width, line.height, line.symbols.size())));
}

/// Streams the pixels into the file, and returns the lines that it holds.
std::vector<PreparedLine> store_lines(const TranscribedLines& lines, int threads,
                                      Hdf5Writer& writer, SkipList& skipped, Progress& progress) {
  constexpr int64_t kLinesAtOnce = 512;
  ProgressScope task(progress, {"preparing", "lines", std::ssize(lines)});
  std::vector<PreparedLine> stored;
  std::map<uint64_t, size_t> by_pixels;
  int64_t bytes = 0;
  for (int64_t part = 0; part < ceil_div(std::ssize(lines), kLinesAtOnce); ++part) {
    progress.throw_if_cancelled();
    const auto some = batch_of<TranscribedLine>(lines, part, kLinesAtOnce);
    const std::vector<CutLine> cuts = cut_all(some, threads);
    for (size_t i = 0; i < some.size(); ++i) {
      const auto& [pixels, fault] = cuts[i];
      if (!fault.empty()) {
        skipped.add(some[i].name, fault);
        continue;
      }
      const uint64_t own = hash_bytes(std::as_bytes(std::span(pixels.grey)), pixels.width);
      const PreparedLine line{some[i].name, some[i].split.value(), some[i].symbols,
                              pixels.width, pixels.height,         to_hex(own)};
      if (const auto [first, is_new] = by_pixels.try_emplace(own, stored.size());
          !is_new && stored[first->second].split != line.split) {
        const PreparedLine& twin = stored[first->second];
        skipped.add(line.name, fmt::format("it is the same picture as {}, which is in {}",
                                           twin.name, to_string(twin.split)));
        continue;
      }
      warn_if_crowded(stored.emplace_back(line));
      writer.append_to_stream(pixels.grey);
      bytes += std::ssize(pixels.grey);
    }
    task.update(part * kLinesAtOnce + std::ssize(some));
  }
  if (std::ranges::count(stored, Split::kTrain, &PreparedLine::split) == 0)
    throw Error("no line is left to train on, for the reasons above");
  writer.end_stream(kLinePixelsArray, {bytes});
  return stored;
}

nlohmann::ordered_json line_catalogue(std::span<const PreparedLine> lines,
                                      const Alphabet& alphabet) {
  nlohmann::ordered_json root{{"task", "transcribe"},
                              {"format_version", kLinesFormatVersion},
                              {"pair_id", ""},
                              {"alphabet", alphabet.symbols()},
                              {"gap_name", alphabet.gap_name()}};
  for (const PreparedLine& line : lines) {
    Symbols names = line.symbols;
    std::ranges::replace(names, std::string(kGap), std::string(kUsualGapName));
    root["lines"].push_back({{"name", line.name},
                             {"split", to_string(line.split)},
                             {"width", line.width},
                             {"height", line.height},
                             {"hash", line.hash},
                             {"symbols", fmt::format("{}", fmt::join(names, " "))}});
  }
  return root;
}

/// Returns the symbols of the train lines.
Symbols count_lines(std::span<const PreparedLine> lines, LinesSummary& summary) {
  std::set<std::string> trained;
  for (const PreparedLine& line : lines) {
    ++summary.splits[line.split];
    summary.longest = std::max(summary.longest, std::ssize(line.symbols));
    if (line.split == Split::kTrain) trained.insert(line.symbols.begin(), line.symbols.end());
  }
  for (const PreparedLine& line : lines)
    summary.unseen_symbols += std::ranges::count_if(
        line.symbols, [&](auto& symbol) { return !trained.contains(symbol); });
  return {trained.begin(), trained.end()};
}

}  // namespace

LinesSummary prepare_lines(const PrepareSettings& settings, const Path& symbol_table,
                           Progress& progress) {
  const PreparedFiles outputs{settings.output_h5, settings.output_json};
  require_distinct_outputs(outputs);
  require_replaceable_outputs(outputs, settings.caption_files);
  std::optional<Alphabet> table;
  if (!symbol_table.empty()) table = read_symbol_table(symbol_table, settings.reading.encoding);
  TranscribedLines lines =
      read_transcripts(settings.caption_files, settings.reading, table ? &*table : nullptr);

  SkipList skipped;
  LinesSummary summary{.splits = {{Split::kTrain, 0}, {Split::kVal, 0}, {Split::kTest, 0}}};
  std::erase_if(lines, [&](const TranscribedLine& line) {
    if (!line.page || !line.page->has_machine_text()) return false;
    if (line.line_in_page == 0)
      skipped.add(line.place,
                  "its text is a model's; once it is corrected, remove the comment at its top");
    return true;
  });
  split_lines(lines, settings, skipped);
  summary.unlisted =
      static_cast<int64_t>(std::erase_if(lines, [](const auto& line) { return !line.split; }));
  if (summary.unlisted > 0)
    log_warning(
        fmt::format("{} of the transcripts are in no list, and are left out", summary.unlisted));
  if (table) require_listed_symbols(lines, *table, symbol_table);
  find_line_pictures(lines, settings.images_root, skipped);

  make_folder(outputs.h5.parent_path());
  make_folder(outputs.json.parent_path());
  AtomicFile h5_file(outputs.h5);
  AtomicFile json_file(outputs.json);
  Hdf5Writer writer(h5_file.file());

  const std::vector<PreparedLine> stored =
      store_lines(lines, static_cast<int>(settings.threads), writer, skipped, progress);
  summary.skipped = skipped.entries();
  if (settings.strict && !summary.skipped.empty())
    throw Error("``strict`` allows no bad lines; mend those above, or leave out ``strict``");
  const Alphabet alphabet = table.value_or(Alphabet(count_lines(stored, summary)));
  summary.alphabet_size = alphabet.size() - 1;

  nlohmann::ordered_json root = line_catalogue(stored, alphabet);
  // A file's name need not be UTF-8.
  const auto text = [&] {
    return root.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  };
  root["pair_id"] = write_pair_id(writer, hash_text(text()));
  writer.finish();
  const std::string whole = text() + '\n';
  json_file.file().write_at(0, std::as_bytes(std::span(whole)));
  commit_both(h5_file, json_file);
  return summary;
}

}  // namespace limn
