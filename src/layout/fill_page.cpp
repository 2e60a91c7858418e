// Writes a line reader's text into a copy of a page's XML.
#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <sstream>

#include "xml.h"

namespace limn {
namespace {

constexpr const char* kMachineTextMark =
    " This text is a model's reading, by limn. Remove this comment once it is corrected. ";

/// A new child has its parent's prefix, and goes before the first child with one of these names.
pugi::xml_node add_element(pugi::xml_node parent, std::string_view name,
                           std::initializer_list<std::string_view> later = {}) {
  const std::string_view own = parent.name();
  const std::string full = fmt::format("{}{}", own.substr(0, own.find(':') + 1), name);
  const pugi::xml_node next = parent.find_child(
      [&](pugi::xml_node node) { return std::ranges::count(later, xml::local_name(node)) > 0; });
  return next ? parent.insert_child_before(full.c_str(), next) : parent.append_child(full.c_str());
}

void remove_elements(pugi::xml_node parent, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (const pugi::xml_node node : xml::children(parent, name)) parent.remove_child(node);
  }
}

void set_attribute(pugi::xml_node node, const char* name, const std::string& value) {
  node.append_attribute(name) = value.c_str();
}

void add_text_equiv(pugi::xml_node parent, const std::string& text,
                    std::optional<double> confidence) {
  const pugi::xml_node reading =
      add_element(parent, "TextEquiv", {"TextStyle", "UserDefined", "Labels"});
  if (confidence) set_attribute(reading, "conf", fmt::format("{:.3f}", *confidence));
  add_element(reading, "Unicode").text() = text.c_str();
}

void fill_page_line(pugi::xml_node line, const std::string& id, const LineReading& reading) {
  remove_elements(line, {"Word", "TextEquiv"});
  int number = 0;
  for (const auto& [text, confidence, box] : reading.words) {
    const pugi::xml_node word = add_element(line, "Word", {"TextStyle", "UserDefined", "Labels"});
    set_attribute(word, "id", fmt::format("{}_w{}", id, ++number));
    set_attribute(add_element(word, "Coords"), "points",
                  fmt::format("{0},{1} {2},{1} {2},{3} {0},{3}", box.left, box.top,
                              box.left + box.width, box.top + box.height));
    add_text_equiv(word, text, confidence);
  }
  add_text_equiv(line, reading.text, reading.confidence);
}

/// A region may repeat its lines' text, which would now be stale.
void refresh_region(pugi::xml_node region) {
  if (!xml::child(region, "TextEquiv")) return;
  std::string text;
  for (const pugi::xml_node line : xml::children(region, "TextLine"))
    text += fmt::format("{}\n", xml::child(xml::child(line, "TextEquiv"), "Unicode").text().get());
  text.pop_back();
  remove_elements(region, {"TextEquiv"});
  add_text_equiv(region, text, std::nullopt);
}

void fill_alto_line(pugi::xml_node line, const LineReading& reading) {
  remove_elements(line, {"String", "SP", "HYP"});
  // The schema wants a string in every line.
  if (reading.words.empty()) set_attribute(add_element(line, "String"), "CONTENT", "");
  for (const WordReading& each : reading.words) {
    if (&each != reading.words.data()) add_element(line, "SP");
    pugi::xml_node word = add_element(line, "String");
    set_attribute(word, "CONTENT", each.text);
    word.append_attribute("HPOS") = each.box.left;
    word.append_attribute("VPOS") = each.box.top;
    word.append_attribute("WIDTH") = each.box.width;
    word.append_attribute("HEIGHT") = each.box.height;
    set_attribute(word, "WC", fmt::format("{:.3f}", each.confidence));
  }
}

}  // namespace

bool Page::has_machine_text() const {
  return !document_->tree
              .find_child([](pugi::xml_node node) {
                return std::string_view(node.value()) == kMachineTextMark;
              })
              .empty();
}

std::string Page::filled_with(std::span<const std::optional<LineReading>> readings) const {
  pugi::xml_document copy;
  copy.reset(document_->tree);
  const std::vector<pugi::xml_node> nodes = xml::descendants(copy, "TextLine");
  std::set<pugi::xml_node> regions;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const std::optional<LineReading>& reading = readings[i];
    if (!reading) continue;
    if (xml::is_alto(copy)) {
      fill_alto_line(nodes[i], *reading);
    } else {
      fill_page_line(nodes[i], lines_[i].id, *reading);
      regions.insert(nodes[i].parent());
    }
  }
  for (const pugi::xml_node region : regions) refresh_region(region);
  if (!has_machine_text()) copy.prepend_child(pugi::node_comment).set_value(kMachineTextMark);
  pugi::xml_node declaration = copy.prepend_child(pugi::node_declaration);
  declaration.append_attribute("version") = "1.0";
  declaration.append_attribute("encoding") = "UTF-8";
  std::ostringstream text;
  copy.save(text, "  ", pugi::format_default, pugi::encoding_utf8);
  return text.str();
}

}  // namespace limn
