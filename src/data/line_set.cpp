#include "limn/data/line_set.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "limn/core/ascii.h"
#include "limn/core/limits.h"
#include "limn/image/text_line.h"
#include "lines_format.h"
#include "pair_error.h"
#include "pair_tie.h"

namespace limn {
namespace {

Path with_line_pixels(const Path& h5_file) {
  if (Hdf5Array::exists(h5_file, kLinePixelsArray)) return h5_file;
  throw Error(h5_file.string() + " has no lines of text; prepare those with ``task`` transcribe");
}

/// Empty if there is nothing wrong.
std::string fault_of(const PreparedLine& line, const Alphabet& alphabet) {
  if (line.height < 1 || line.height > kTallestLine || line.width < 1 ||
      line.width > kWidestLine * line.height)
    return fmt::format("is {} by {} pixels", line.width, line.height);
  if (line.symbols.empty() || std::ssize(line.symbols) > kMaxCaptionLength)
    return fmt::format("has {} symbols, and not 1 to {}", line.symbols.size(), kMaxCaptionLength);
  for (const std::string& symbol : line.symbols) {
    if (line.split == Split::kTrain && !alphabet.find(symbol))
      return fmt::format("has the symbol '{}', which the alphabet lacks", symbol);
  }
  return "";
}

}  // namespace

LineCatalogue::LineCatalogue(const Path& json_file) try : splits{{Split::kTrain, {}
}  // namespace limn
, {Split::kVal, {}}, {
  Split::kTest, {}
}
}
{
  const std::string text = read_file(json_file);
  require_shallow_json(text, json_file.string());
  const nlohmann::json root = nlohmann::json::parse(text);
  if (const int version = root.at("format_version"); version > kLinesFormatVersion) {
    throw Error(fmt::format("{} has format version {}, and this limn reads up to {}; upgrade limn",
                            json_file.string(), version, kLinesFormatVersion));
  }
  id = root.at("pair_id");
  alphabet = std::make_shared<Alphabet>(root.at("alphabet").get<Symbols>(), root.at("gap_name"));
  for (const nlohmann::json& entry : root.at("lines")) {
    const std::optional<Split> split = parse_split(entry.at("split").get<std::string>());
    const PreparedLine line{entry.at("name"),
                            split.value_or(Split::kTrain),
                            parse_symbols(entry.at("symbols").get<std::string>()),
                            entry.at("width"),
                            entry.at("height"),
                            entry.at("hash"),
                            pixels};
    if (const std::string fault = split ? fault_of(line, *alphabet) : "has no split";
        !fault.empty())
      reject_pair(
          escape_controls(fmt::format("in {}, {} {}", json_file.string(), line.name, fault)));
    pixels += int64_t{line.width} * line.height;
    splits[line.split].push_back(line);
  }
  if (splits[Split::kTrain].empty()) reject_pair(json_file.string() + " has no train lines");
}
catch (const nlohmann::json::exception& error) {
  reject_pair(fmt::format("{} is not a JSON file that was prepared for transcription ({:.200})",
                          json_file.string(), error.what()));
}

bool LineCatalogue::recognizes(const Path& file) {
  std::error_code absent;
  return is_regular_file(file, absent) &&
         read_start(File(file, File::Mode::kRead), kLinesOpening.size()) == kLinesOpening;
}

LineSet::LineSet(const Path& h5_file, const Path& json_file)
    : h5_file_(h5_file),
      pixels_(with_line_pixels(h5_file), kLinePixelsArray),
      catalogue_(json_file) {
  if (read_pair_id(h5_file) != id() || pixels_.shape() != std::vector{catalogue_.pixels})
    reject_pair(fmt::format("{} does not belong with {}", json_file.string(), h5_file.string()));
}

std::span<const PreparedLine> LineSet::lines(Split split, int64_t limit) const {
  const std::span<const PreparedLine> all = catalogue_.splits.at(split);
  return all.first(limit < 0 ? all.size() : std::min<size_t>(limit, all.size()));
}

TextLine LineSet::read(const PreparedLine& line) const {
  TextLine read{line.width, line.height, std::vector<uint8_t>(int64_t{line.width} * line.height)};
  // A copy over the file first cuts it short, and that is the cause to report.
  pixels_.watch().require_unchanged();
  pixels_.read_bytes(line.offset, std::ssize(read.grey), read.grey);
  pixels_.watch().require_unchanged();
  return read;
}

}  // namespace limn
