#include "limn/data/transcripts.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "limn/core/ascii.h"
#include "limn/core/limits.h"
#include "limn/process/interrupt.h"
#include "limn/process/log.h"
#include "limn/text/sentence_piece.h"
#include "text_input.h"

namespace limn {
namespace {

/// A line whose text has not been split into symbols yet.
struct RawTranscript {
  TranscribedLine line;
  std::string text;
  bool is_split = false;  ///< Whether the line has its symbols already.
};
using RawTranscripts = std::vector<RawTranscript>;

std::vector<std::string> between_spaces(std::string_view text) {
  return training_words(plain_line(text), TokenizerKind::kPretokenized);
}

bool is_ground_truth(const Path& file) {
  return ascii_lower_case(file.filename().string()).ends_with(".gt.txt");
}

/// The name of the gap if the lines are symbols between spaces, and nothing if they are prose.
/// Prose never names its gaps, and most of its words are longer than a symbol.
std::optional<std::string> gap_between_symbols(const RawTranscripts& lines, const Alphabet* table) {
  int64_t words = 0;
  int64_t symbols = 0;
  int64_t at_signs = 0;
  for (const RawTranscript& line : lines) {
    for (const std::string& word : between_spaces(line.text)) {
      if (is_gap_name(word)) return word;
      ++words;
      symbols += (table != nullptr && table->find(word)) || characters_of(word).size() == 1 ? 1 : 0;
      at_signs += word == "@" ? 1 : 0;
    }
  }
  if (at_signs > 0 && 10 * symbols > 7 * words && (table == nullptr || !table->find("@")))
    return "@";
  // What limn prints as plain text has a tab after each name.
  const bool may_be_short_words =
      words <= 2 * std::ssize(lines) || std::ranges::all_of(lines, [](const RawTranscript& line) {
        return line.text.starts_with('\t');
      });
  const bool are_symbols =
      table != nullptr ? 10 * symbols > 9 * words : symbols == words && !may_be_short_words;
  return are_symbols ? std::optional(kUsualGapName) : std::nullopt;
}

/// What `limn transcribe --json` prints. Empty if the text is anything else.
RawTranscripts read_printed_json(const Path& file, std::string_view text) {
  RawTranscripts lines;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::string_view line = trim(take_line(text));
    if (line.empty()) continue;
    if (!line.starts_with('{')) return {};
    require_shallow_json(line, file.string());
    const nlohmann::json object = nlohmann::json::parse(line, nullptr, false);
    if (object.contains("error")) continue;
    if (!object.contains("symbols")) return {};
    try {
      RawTranscript& raw = lines.emplace_back();
      raw.line = {.name = object.at("file"),
                  .place = fmt::format("line {} of {}", number, file.string())};
      if (object.contains("line")) raw.line.name += '#' + object["line"].get<std::string>();
      raw.line.symbols = object["symbols"].get<Symbols>();
      // The gap's name is the one symbol that the text does not have as it stands.
      std::string_view rest = object.at("text").get_ref<const std::string&>();
      for (std::string& symbol : raw.line.symbols) {
        if (rest.starts_with(' ')) symbol = kGap;
        rest.remove_prefix(std::min(symbol.size(), rest.size()));
      }
      raw.is_split = true;
    } catch (const nlohmann::json::exception&) {
      return {};
    }
  }
  return lines;
}

/// A file's name may have spaces, as "scan (1)-04" does. Such ids show themselves by sharing their
/// first word, so each then takes the following words up to one that has a digit.
void extend_shared_ids(RawTranscripts& lines) {
  constexpr int kMostSpaces = 4;
  for (int round = 0; round < kMostSpaces; ++round) {
    std::map<std::string, std::set<std::string>> texts;
    for (const auto& [line, text, is_split] : lines) texts[line.name].insert(text);
    for (auto& [line, text, is_split] : lines) {
      if (texts.at(line.name).size() == 1) continue;
      const size_t digit = text.find_first_of("0123456789");
      const size_t end = std::min(text.find(' ', digit), text.size());
      // A word of one character is a symbol of the transcript.
      if (digit == std::string::npos || text[end - 2] == ' ' || end == text.size() ||
          std::count(text.begin(), text.begin() + static_cast<int64_t>(end), ' ') > kMostSpaces)
        continue;
      line.name += text.substr(0, end);
      text.erase(0, end);
    }
  }
}

/// An id ends at the first space, unless every line has a tab.
RawTranscripts read_id_table(const Path& file, std::string_view text) {
  std::vector<std::string_view> rows;
  while (!text.empty()) rows.push_back(take_line(text));
  const bool has_tabs = std::ranges::all_of(rows,
                                            [](std::string_view row) {
                                              return row.find('\t') != std::string_view::npos ||
                                                     trim(row).find(' ') == std::string_view::npos;
                                            }) &&
                        std::ranges::any_of(rows, [](std::string_view row) {
                          return trim(row).find('\t') != std::string_view::npos;
                        });
  RawTranscripts lines;
  for (size_t i = 0; i < rows.size(); ++i) {
    const std::string row = has_tabs ? std::string(trim(rows[i])) : plain_line(rows[i]);
    if (row.empty()) continue;
    const size_t end = std::min(row.find(has_tabs ? '\t' : ' '), row.size());
    lines.push_back({{.name = std::string(trim(std::string_view(row).substr(0, end))),
                      .place = fmt::format("line {} of {}", i + 1, file.string())},
                     row.substr(end)});
  }
  if (!has_tabs) extend_shared_ids(lines);
  return lines;
}

RawTranscripts read_like_captions(const Path& file, const ReadOptions& options) {
  const CaptionSet set = read_caption_files({&file, 1}, options);
  for (const Skipped& stray : set.strays)
    log_warning(escape_controls(stray.file + ": " + stray.reason));
  RawTranscripts lines;
  for (const CaptionedImage& image : set.images) {
    const TranscribedLine line{
        .name = image.file_path.empty() && image.id ? to_string(*image.id) : image.file_path,
        .place = file,
        .split = image.split};
    if (image.captions.empty()) lines.push_back({line, ""});
    for (const std::string& text : image.captions) lines.push_back({line, text});
  }
  return lines;
}

RawTranscripts read_transcript_table(const Path& file, const ReadOptions& options) {
  const std::string text = read_text(file, options.encoding);
  if (RawTranscripts printed = read_printed_json(file, text); !printed.empty()) return printed;
  const std::set<std::string> endings{".csv", ".tsv", ".json", ".jsonl"};
  return endings.contains(ascii_lower_case(file.extension().string()))
             ? read_like_captions(file, options)
             : read_id_table(file, text);
}

RawTranscripts read_page_lines(const Path& file) {
  const auto page = std::make_shared<const Page>(file);
  if (page->lines().empty()) log_warning(escape_controls(file.string() + " has no lines"));
  RawTranscripts lines;
  for (size_t i = 0; i < page->lines().size(); ++i) {
    lines.push_back(
        {{.name = name_in_page(*page, i), .place = file, .page = page, .line_in_page = i},
         page->lines()[i].text});
  }
  return lines;
}

template <class Test>
std::vector<Path> files_below(const Path& folder, const Test& is_wanted) {
  std::vector<Path> files;
  for (std::filesystem::recursive_directory_iterator entry(folder), end; entry != end; ++entry) {
    throw_if_interrupted();
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() && is_wanted(entry->path())) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

std::vector<Path> transcript_files(const Path& path) {
  if (std::error_code absent; !is_directory(path, absent)) return {path};
  std::vector<Path> files = files_below(
      path, [](const Path& file) { return is_ground_truth(file) || Page::recognizes(file); });
  if (!files.empty()) return files;
  throw Error(fmt::format(
      "{} has no PAGE, ALTO or .gt.txt files; for a table of transcripts, give the file itself",
      path.string()));
}

}  // namespace

std::vector<Path> list_pages(const Path& folder) { return files_below(folder, Page::recognizes); }

Alphabet read_symbol_table(const Path& file, const std::string& encoding) {
  const std::string contents = read_text(file, encoding);
  Symbols symbols;
  std::string_view text = contents;
  for (int64_t number = 1; !text.empty(); ++number) {
    const std::vector<std::string> fields = between_spaces(take_line(text));
    if (fields.empty()) continue;
    if (fields.size() != 2 || fields[1].find_first_not_of("0123456789") != std::string::npos) {
      throw Error(fmt::format("line {} of {} is not a symbol and its number, such as '<space> 1'",
                              number, file.string()));
    }
    if (fields[0] != "<eps>" && fields[0] != "<ctc>" && fields[0] != "<blank>")
      symbols.push_back(fields[0]);
  }
  if (symbols.empty()) throw Error(file.string() + " has no symbols");
  auto gap = std::ranges::find_if(symbols, is_gap_name);
  // Some of Laia's recipes write the gap so.
  if (gap == symbols.end()) gap = std::ranges::find(symbols, "@");
  const std::string gap_name = gap == symbols.end() ? kUsualGapName : std::exchange(*gap, kGap);
  return Alphabet(symbols, gap_name);
}

std::vector<TranscribedLine> read_transcripts(std::span<const Path> paths,
                                              const ReadOptions& options, const Alphabet* table) {
  std::vector<TranscribedLine> lines;
  std::map<std::string, size_t> seen;
  const auto add = [&](TranscribedLine line) {
    const auto [earlier, is_new] = seen.try_emplace(line.name, lines.size());
    if (is_new) return lines.push_back(std::move(line));
    if (lines[earlier->second].symbols == line.symbols) return;
    throw Error(escape_controls(fmt::format(
        "{} and {} give different transcripts for '{}'; each must start with its own id",
        lines[earlier->second].place, line.place, line.name)));
  };
  for (const Path& path : paths) {
    for (const Path& file : transcript_files(path)) {
      throw_if_interrupted();
      const bool is_page = ascii_lower_case(file.extension().string()) == ".xml";
      const bool is_table = !is_page && !is_ground_truth(file);
      RawTranscripts raws =
          is_table ? read_transcript_table(file, options)
          : is_page
              ? read_page_lines(file)
              : RawTranscripts{{{.name = file, .place = file}, read_text(file, options.encoding)}};
      if (is_table && raws.empty()) throw Error(file.string() + " has no transcripts");
      const std::optional<std::string> gap =
          is_table ? gap_between_symbols(raws, table) : std::nullopt;
      for (auto& [line, text, is_split] : raws) {
        if (text.size() > kMaxCaptionBytes)
          throw Error(
              fmt::format("{} has {} bytes, far too many for one line", line.place, text.size()));
        line.folder = file.parent_path();
        if (!is_split) {
          line.symbols = gap                ? parse_symbols(text, *gap)
                         : table != nullptr ? table->split(text)
                                            : characters_of(text);
        }
        add(std::move(line));
      }
    }
  }
  return lines;
}

}  // namespace limn
