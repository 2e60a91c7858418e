// A folder with a text file beside each picture.
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "limn/core/interrupt.h"
#include "limn/formats/image.h"
#include "limn/text/endings.h"
#include "rows.h"
#include "text_input.h"

namespace limn {
namespace {

using Lines = std::vector<std::string_view>;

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

/// Lines may be captions typed without capitals or full stops, or prose that an editor has wrapped.
/// They are prose if more of the breaks without a full stop fall inside a sentence than between
/// two.
std::vector<std::string> captions_in(const Lines& paragraph) {
  size_t longest = 0;
  for (const std::string_view line : paragraph) longest = std::max(longest, line.size());
  const auto first_word = [&](size_t i) { return paragraph[i].substr(0, paragraph[i].find(' ')); };
  const auto had_no_room = [&](size_t i) {
    return paragraph[i - 1].size() + first_word(i).size() >= longest;
  };
  constexpr std::array kOpeners{"a", "an", "the", "two", "three", "some", "there", "this"};
  const bool has_capital = starts_in_upper_case(paragraph.front());
  const bool has_stop = ends_a_sentence(paragraph.back());
  int votes = 0;
  for (size_t i = 1; i < paragraph.size(); ++i) {
    const std::string_view before = paragraph[i - 1];
    if (ends_a_sentence(before)) continue;
    const bool is_cut = ends_dangling(before) || ends_with_any(before, {",", ";", ":", "，", "、"});
    const bool opens =
        starts_in_upper_case(paragraph[i]) || std::ranges::count(kOpeners, first_word(i)) > 0;
    const bool goes_on = !opens && (has_capital || (has_stop && had_no_room(i)));
    votes += is_cut || goes_on ? 1 : -1;
  }
  std::vector<std::string> captions;
  for (size_t i = 0; i < paragraph.size(); ++i) {
    if (i > 0 && votes > 0 && (!ends_a_sentence(paragraph[i - 1]) || had_no_room(i))) {
      captions.back().append(" ").append(paragraph[i]);
    } else {
      captions.emplace_back(paragraph[i]);
    }
  }
  return captions;
}

void add_sidecar(Rows& rows, uint32_t field, const Path& file, const std::string& encoding) {
  const std::string contents = read_text(file, encoding) + "\n\n";
  Lines paragraph;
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
  for (const Path& picture : list_images(rows.source)) {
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
        // One file in another encoding means that others are, and that all accents are at stake.
        if (dynamic_cast<const EncodingError*>(&error) || dynamic_cast<const UsageError*>(&error))
          throw;
        rows.blame(std::string("cannot be read: ") + error.what());
      }
    }
    if (!has_row) rows.strays.push_back({name, "there is no .txt file of captions beside it"});
  }
}

}  // namespace limn
