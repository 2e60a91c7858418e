// Elements by their local names, since a file may give its namespace any prefix.
#pragma once

#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "limn/layout/page.h"

namespace limn {

struct Page::Document {
  pugi::xml_document tree;
};

namespace xml {

inline std::string_view local_name(pugi::xml_node node) {
  const std::string_view name = node.name();
  return name.substr(name.find(':') + 1);
}

inline std::vector<pugi::xml_node> children(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> found;
  for (const pugi::xml_node node : parent) {
    if (local_name(node) == name) found.push_back(node);
  }
  return found;
}

inline pugi::xml_node child(pugi::xml_node parent, std::string_view name) {
  return parent.find_child([&](pugi::xml_node node) { return local_name(node) == name; });
}

inline std::vector<pugi::xml_node> descendants(pugi::xml_node root, std::string_view name) {
  std::vector<pugi::xml_node> found;
  root.find_node([&](pugi::xml_node node) {
    if (local_name(node) == name) found.push_back(node);
    return false;
  });
  return found;
}

inline bool is_alto(const pugi::xml_document& tree) {
  return local_name(tree.document_element()) == "alto";
}

}  // namespace xml
}  // namespace limn
