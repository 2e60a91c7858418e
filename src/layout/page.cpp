#include "limn/layout/page.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "limn/core/ascii.h"
#include "limn/core/error.h"
#include "limn/image/text_line.h"
#include "limn/text/tokenizer.h"
#include "xml.h"

namespace limn {
namespace {

/// Takes "1,2 3,4" and "1 2 3 4" alike. A list that cannot be read gives no points.
std::vector<Point> parse_points(std::string text) {
  constexpr double kFarthest = 1e7;
  std::ranges::replace(text, ',', ' ');
  std::istringstream numbers(text);
  std::vector<Point> points;
  for (Point point; numbers >> point.x >> point.y;) {
    if (std::max(std::abs(point.x), std::abs(point.y)) > kFarthest) return {};
    points.push_back(point);
  }
  return points;
}

/// Before 2013, PAGE had an element for each point.
std::vector<Point> points_of(pugi::xml_node node) {
  std::string text = node.attribute("points").value();
  for (const pugi::xml_node point : xml::children(node, "Point"))
    text += fmt::format(" {},{}", point.attribute("x").value(), point.attribute("y").value());
  return parse_points(text);
}

LineOutline page_outline(pugi::xml_node line) {
  return {points_of(xml::child(line, "Baseline")), points_of(xml::child(line, "Coords"))};
}

LineOutline alto_outline(pugi::xml_node line) {
  LineOutline outline{
      parse_points(line.attribute("BASELINE").value()),
      parse_points(xml::child(xml::child(line, "Shape"), "Polygon").attribute("POINTS").value())};
  if (!outline.polygon.empty()) return outline;
  const double left = line.attribute("HPOS").as_double();
  const double top = line.attribute("VPOS").as_double();
  outline.polygon =
      parse_points(fmt::format("{} {} {} {}", left, top, left + line.attribute("WIDTH").as_double(),
                               top + line.attribute("HEIGHT").as_double()));
  return outline;
}

/// Of several readings, the one with the lowest index is the true one.
std::string own_text(pugi::xml_node element) {
  const std::vector<pugi::xml_node> readings = xml::children(element, "TextEquiv");
  if (readings.empty()) return "";
  const auto index_of = [](pugi::xml_node each) { return each.attribute("index").as_int(); };
  return xml::child(std::ranges::min(readings, {}, index_of), "Unicode").text().get();
}

std::string page_text(pugi::xml_node line) {
  std::string text = own_text(line);
  if (!text.empty()) return text;
  for (const pugi::xml_node word : xml::children(line, "Word")) text += own_text(word) + ' ';
  return text;
}

std::string alto_text(pugi::xml_node line) {
  std::string text;
  for (const pugi::xml_node part : line) {
    const bool is_word = xml::local_name(part) == "String";
    if (is_word && !text.empty()) text += ' ';
    if (is_word || xml::local_name(part) == "HYP") text += part.attribute("CONTENT").value();
  }
  return text;
}

}  // namespace

Page::Page(const Path& file) : file_(file), document_(std::make_unique<Document>()) {
  const std::string bytes = read_file(file);
  const pugi::xml_document& tree = document_->tree;
  const pugi::xml_parse_result parsed = document_->tree.load_buffer(
      bytes.data(), bytes.size(), pugi::parse_default | pugi::parse_comments | pugi::parse_pi);
  if (!parsed) {
    const std::string_view before = std::string_view(bytes).substr(0, parsed.offset);
    throw Error(fmt::format("{} is not whole XML: {}, near line {}", file.string(),
                            parsed.description(), std::ranges::count(before, '\n') + 1));
  }
  const bool alto = xml::is_alto(tree);
  const std::vector<pugi::xml_node> pages = xml::descendants(tree, "Page");
  if (pages.empty() || (!alto && xml::local_name(tree.document_element()) != "PcGts"))
    throw Error(file.string() + " is XML, but neither PAGE nor ALTO");
  if (pages.size() > 1)
    throw Error(file.string() + " has several pages; export a file for each picture");
  width_ = pages[0].attribute(alto ? "WIDTH" : "imageWidth").as_double();
  height_ = pages[0].attribute(alto ? "HEIGHT" : "imageHeight").as_double();
  picture_name_ = pages[0].attribute("imageFilename").value();
  if (const auto names = xml::descendants(tree, "fileName"); alto && !names.empty())
    picture_name_ = names[0].text().get();
  std::ranges::replace(picture_name_, '\\', '/');

  std::vector<LineOutline> outlines;
  for (const pugi::xml_node line : xml::descendants(tree, "TextLine")) {
    outlines.push_back(alto ? alto_outline(line) : page_outline(line));
    lines_.push_back(
        {line.attribute(alto ? "ID" : "id").as_string(std::to_string(lines_.size() + 1).c_str()),
         alto ? alto_text(line) : page_text(line)});
    if (!is_utf8(lines_.back().text + lines_.back().id))
      throw Error(fmt::format("the text of {} is not Unicode; save it as UTF-8", file.string()));
  }
  const std::vector<std::optional<LinePath>> paths = paths_through(outlines);
  for (size_t i = 0; i < paths.size(); ++i) lines_[i].path = paths[i];
}

Page::Page(Page&&) noexcept = default;
Page::~Page() = default;

bool Page::recognizes(const Path& file) {
  if (ascii_lower_case(file.extension().string()) != ".xml") return false;
  std::string start = read_start(File(file, File::Mode::kRead), 1 << 13);
  std::erase(start, '\0');
  return std::ranges::any_of(std::array{"<PcGts", ":PcGts", "<alto", ":alto "},
                             [&](auto mark) { return start.find(mark) != std::string::npos; });
}

Path Page::find_picture(const Path& images_root) const {
  const Path named = picture_name_;
  std::vector<Path> names{named.relative_path(), named.filename()};
  for (const std::string_view ending : image_endings())
    names.push_back(file_.filename().replace_extension(ending));
  const Path beside = file_.parent_path();
  for (const Path& name : names) {
    for (const Path& folder : {beside, beside / "..", images_root.empty() ? beside : images_root}) {
      if (std::error_code absent; is_regular_file(folder / name, absent)) return folder / name;
    }
  }
  throw Error(fmt::format(
      "the picture of {}, '{}', is not beside it or in the folder above; give ``images_root``",
      file_.string(), escape_controls(picture_name_)));
}

TextLine Page::cut_line(const Image& picture, size_t line) const {
  const std::optional<LinePath>& path = lines_.at(line).path;
  if (!path) throw Error("it has neither a baseline nor an outline");
  const bool has_size = width_ >= 1 && height_ >= 1;
  const double scale = has_size ? picture.width / width_ : 1;
  if (has_size && !(std::abs(scale * height_ / picture.height - 1) < 0.02)) {
    throw Error(fmt::format(
        "its page is {} by {}, but the picture is {} by {}, and so has been turned or cropped",
        width_, height_, picture.width, picture.height));
  }
  return to_text_line(path->scaled(scale).cut_from(picture));
}

std::vector<InputLine> read_input_lines(const Page* page,
                                        const std::function<Image()>& read_picture) {
  Image picture;
  const std::string unread = failure_of([&] { picture = read_picture(); });
  std::vector<InputLine> lines(page != nullptr ? page->lines().size() : 1);
  for (size_t i = 0; i < lines.size(); ++i) {
    InputLine& line = lines[i];
    line.error = !unread.empty() ? unread : failure_of([&] {
      constexpr int kTallestWord = 500;
      if (page == nullptr && picture.height > std::max(kTallestWord, picture.width))
        throw Error("it looks like a whole page; give the PAGE or ALTO file that has its lines");
      line.pixels = page != nullptr ? page->cut_line(picture, i) : to_text_line(picture);
      line.path = page != nullptr ? page->lines()[i].path
                                  : LinePath(Box{0, 0, picture.width, picture.height});
    });
  }
  return lines;
}

}  // namespace limn
