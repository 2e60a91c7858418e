#include "limn/report/pages.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "html.h"
#include "limn/weights/base64.h"

namespace limn {

void write_gallery(const Path& file, const PageHead& head, const std::vector<Card>& cards,
                   const TaskTerms& terms) {
  const bool scored =
      std::ranges::any_of(cards, [](const Card& card) { return card.score.has_value(); });
  const bool are_lines = terms.name == terms_of(TaskKind::kTranscribe).name;
  const std::string controls = fmt::format(
      R"(<nav><input id="search" type="search" aria-label="Search" )"
      R"(placeholder="Search {}, references and names">)"
      R"(<select id="order" aria-label="Order"{}><option value="0">{}</option>)"
      R"(<option value="1">Worst first</option><option value="-1">Best first</option>{}</select>)"
      R"(<output id="count" data-of="{}"></output></nav>)",
      terms.outputs, scored ? "" : " hidden", are_lines ? "By errors" : "In the data's order",
      head.table.empty() ? ""
                         : R"(<option value="-1" data-by="gain">Largest gain first</option>)"
                           R"(<option value="1" data-by="gain">Largest loss first</option>)",
      terms.examples);
  html::write_page(file, head, controls + html::cards(cards, are_lines),
                   {.script = fmt::format("{}{}", html::kGalleryScript, html::kAttentionScript)});
}

void write_training_page(const Path& file, const TrainingPage& page) {
  std::string body = "<div id=\"charts\">";
  for (const Chart& chart : page.charts) body += html::chart(chart);
  body += "</div>\n";
  if (!page.samples.empty()) {
    body += fmt::format("<h2>{}</h2>\n{}", html::escape(page.samples_title),
                        html::cards(page.samples, page.shows_lines));
  }
  body += "<h2>Settings</h2>\n<dl id=\"settings\">";
  for (const auto& [name, value] : page.settings) {
    body +=
        fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", html::escape(name), html::escape(value));
  }
  html::write_page(file, page.head, body + "</dl>\n",
                   {.script = std::string(html::kAttentionScript), .reloads = page.running});
}

std::string inline_picture(const Image& image) {
  // The limit on the width leaves a line of text legible.
  const double scale = std::min({1.0, 256.0 / image.height, 900.0 / image.width});
  const auto side = [&](int pixels) {
    return std::max(1, static_cast<int>(std::lrint(scale * pixels)));
  };
  return "data:image/jpeg;base64," +
         to_base64(encode_jpeg(resize(image, side(image.width), side(image.height))));
}

}  // namespace limn
