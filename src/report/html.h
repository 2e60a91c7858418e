// The pieces that both pages are made of.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "limn/report/pages.h"

namespace limn::html {

/// Escapes text for an element's content, or for an attribute in double quotes.
std::string escape(std::string_view text);

std::string cards(const std::vector<Card>& cards, bool are_lines);
/// Renders a chart as SVG. The result is empty if the chart has no points.
std::string chart(const Chart& chart);

struct Extras {
  std::string script;
  bool reloads = false;
};

/// Whether the file is a page that limn wrote.
bool is_own_page(const Path& file);
/// If limn did not write the existing file, as with NeuralTalk2's own viewer, it is moved aside
/// first.
void write_page(const Path& file, const PageHead& head, std::string_view body,
                const Extras& extras);

/// The files of src/report/assets.
extern const std::string_view kStyle;
extern const std::string_view kGalleryScript;
extern const std::string_view kAttentionScript;

}  // namespace limn::html
