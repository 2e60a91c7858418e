// Reads a folder that has a sidecar, a text file of the same name, beside each picture.
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "limn/image/image.h"
#include "limn/metrics/endings.h"
#include "limn/process/interrupt.h"
#include "limn/process/process_progress.h"
#include "rows.h"
#include "text_input.h"

namespace limn {
namespace {

using TextLines = std::vector<std::string_view>;

bool ends_with_any(std::string_view line, std::initializer_list<std::string_view> marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return line.ends_with(mark); });
}

bool ends_a_sentence(std::string_view line) {
  return ends_with_any(line, {".", "!", "?", ".\"", ".”", "。", "！", "？", "।"});
}

bool starts_in_upper_case(std::string_view line) {
  utf8proc_int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(line.data()), std::ssize(line), &code);
  return utf8proc_category(code) == UTF8PROC_CATEGORY_LU;
}

std::string_view first_word(std::string_view line) { return line.substr(0, line.find(' ')); }

/// Whether an editor that wraps at the longest line would have broken before each line.
std::vector<bool> forced_breaks(const TextLines& lines) {
  const size_t longest = std::ranges::max(lines, {}, &std::string_view::size).size();
  std::vector<bool> forced(lines.size(), true);
  for (size_t i = 1; i < lines.size(); ++i)
    forced[i] = lines[i - 1].size() + first_word(lines[i]).size() >= longest;
  return forced;
}

/// Lines may be captions typed without capitals or full stops, or prose that has been wrapped. Each
/// break without a full stop votes on whether it falls inside a sentence.
bool is_wrapped(const TextLines& lines, const std::vector<bool>& forced) {
  constexpr std::array kOpeners{"a", "an", "the", "two", "three", "some", "there", "this"};
  const bool has_capital = starts_in_upper_case(lines.front());
  const bool has_stop = ends_a_sentence(lines.back());
  const bool is_filled = has_stop && std::ranges::count(forced, false) == 0;
  const bool has_inner_stop = std::any_of(lines.begin(), lines.end() - 1, ends_a_sentence);
  int votes = 0;
  for (size_t i = 1; i < lines.size(); ++i) {
    const std::string_view before = lines[i - 1];
    if (ends_a_sentence(before)) continue;
    const bool is_opener = std::ranges::count(kOpeners, ascii_lower_case(first_word(lines[i]))) > 0;
    const bool is_cut = ends_dangling(before) || ends_with_any(before, {",", ";", ":", "，", "、"});
    const bool is_upper = starts_in_upper_case(lines[i]);
    const bool is_one_sentence = has_stop && !has_inner_stop;
    bool is_inside = is_cut && (!is_opener || (!is_upper && (has_capital || has_stop)));
    if (is_upper) {
      is_inside |= is_filled && (before.find(". ") != std::string::npos ||
                                 (is_one_sentence && !is_opener && lines.size() > 2));
    } else if (has_capital) {
      is_inside |= is_filled || (has_stop && !is_opener && (forced[i] || is_one_sentence));
    } else {
      is_inside |= is_filled && is_one_sentence && !is_opener;
    }
    const bool is_unclear =
        !has_inner_stop && !(is_upper && is_opener) && (forced[i] || !is_opener);
    votes += is_inside ? 1 : is_unclear ? 0 : -1;
  }
  return votes > 0;
}

std::vector<std::string> captions_in(const TextLines& lines) {
  const std::vector<bool> forced = forced_breaks(lines);
  const bool joins = is_wrapped(lines, forced);
  std::vector<std::string> captions;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0 && joins && (forced[i] || !ends_a_sentence(lines[i - 1]))) {
      captions.back().append(" ").append(lines[i]);
    } else {
      captions.emplace_back(lines[i]);
    }
  }
  return captions;
}

void add_sidecar(Rows& rows, uint32_t field, const Path& file, const std::string& encoding) {
  const std::string contents = read_text(file, encoding) + "\n\n";
  TextLines paragraph;
  for (std::string_view text = contents; !text.empty();) {
    if (const std::string_view line = trim(take_line(text)); !line.empty()) {
      paragraph.push_back(line);
    } else if (!paragraph.empty()) {
      for (const std::string& caption : captions_in(paragraph)) rows.add(field, caption);
      paragraph.clear();
    }
  }
  rows.fields[field].is_list = true;
}

std::optional<Path> file_beside(const Path& picture, const std::string& ending) {
  for (const std::string& spelling : {ending, ending == ".txt" ? ".TXT" : ending}) {
    for (const Path& file :
         {Path(picture) += spelling, Path(picture).replace_extension(spelling)}) {
      if (std::error_code ignored; is_regular_file(file, ignored)) return file;
    }
  }
  return std::nullopt;
}

}  // namespace

void read_sidecars(const ReadOptions& options, Rows& rows) {
  std::set<std::string> endings{".txt", ".caption"};
  for (const std::string& name : {options.caption_column, options.prompt_column}) {
    if (!name.empty()) endings.insert(name.starts_with('.') ? name : "." + name);
  }
  for (const Path& picture : list_images(rows.source, ProcessProgress())) {
    throw_if_interrupted();
    const std::string name = picture.lexically_relative(rows.source);
    bool has_row = false;
    for (const std::string& ending : endings) {
      const std::optional<Path> file = file_beside(picture, ending);
      if (!file) continue;
      if (!std::exchange(has_row, true)) {
        rows.start_row(0);
        rows.add(rows.field("file"), name);
      }
      try {
        add_sidecar(rows, rows.field(ending), *file, options.encoding);
      } catch (const Error& error) {
        // An encoding error is fatal. The other files are probably in the same encoding, and their
        // accents could be misread without an error.
        if (dynamic_cast<const EncodingError*>(&error) || dynamic_cast<const UsageError*>(&error))
          throw;
        rows.mark_bad(std::string("cannot be read: ") + error.what());
      }
    }
    if (!has_row) rows.strays.push_back({name, "there is no .txt file of captions beside it"});
  }
}

}  // namespace limn
