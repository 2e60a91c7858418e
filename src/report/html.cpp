#include "html.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>

#include "limn/process/log.h"
#include "limn/weights/base64.h"

namespace limn::html {
namespace {

constexpr std::string_view kOpening =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"generator\" content=\"limn\">\n";

std::string marked_edits(const std::vector<Edit>& edits) {
  std::string text = R"(<p class="caption marked" dir="auto">)";
  for (const auto& [expected, found] : edits) {
    if (expected == found) {
      text += escape(found);
      continue;
    }
    if (!found.empty()) text += fmt::format("<del>{}</del>", escape(found));
    if (!expected.empty()) text += fmt::format("<ins>{}</ins>", escape(expected));
  }
  return text + "</p>";
}

std::string caption(const Card& card) {
  if (!card.edits.empty()) return marked_edits(card.edits);
  const AttentionMaps& maps = card.attention;
  if (maps.words.empty() || card.picture.empty())
    return fmt::format(R"(<p class="caption" dir="auto">{}</p>)", escape(card.caption));
  std::string text = fmt::format(
      R"(<p class="caption" dir="auto" tabindex="0" data-from="{:.4}" data-to="{:.4}">)", maps.from,
      maps.to);
  for (const AttentionMaps::Word& word : maps.words) {
    const size_t gap = word.text.starts_with(' ') ? 1 : 0;
    text += fmt::format(R"({}<span data-map="{}">{}</span>)", word.text.substr(0, gap),
                        to_base64(word.cells), escape(word.text.substr(gap)));
  }
  return text + "</p>";
}

std::string score_label(const std::string& metric, const std::optional<double>& score) {
  return score ? fmt::format(R"(<b class="score">{} {:.2f}</b>)", metric, *score) : "";
}

std::string byline(const std::string& model, const std::optional<double>& cider) {
  return fmt::format(R"(<p class="about byline"><bdi>{}</bdi>{}</p>)", escape(model),
                     score_label("CIDEr", cider));
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    const std::string_view tag = text.empty() ? "th" : "td";
    text += "<tr>";
    for (const std::string& cell : row) text += fmt::format("<{0}>{1}</{0}>", tag, escape(cell));
    text += "</tr>\n";
  }
  return text.empty() ? "" : "<table id=\"models\">\n" + text + "</table>\n";
}

std::string card(const Card& card) {
  std::string text = "<article class=\"card\"";
  if (card.score && !card.rivals.empty())
    text += fmt::format(" data-gain=\"{}\"", *card.score - card.rivals[0].cider.value_or(0));
  text += card.score ? fmt::format(" data-score=\"{}\">", sign_of(card.metric) * *card.score) : ">";
  if (!card.picture.empty()) {
    text += fmt::format(R"(<img loading="lazy" alt="" src="{}">)", escape(card.picture));
  }
  if (!card.prompt.empty())
    text += fmt::format(R"(<p class="prompt" dir="auto">{}</p>)", escape(card.prompt));
  if (card.before)
    text += fmt::format(R"(<p class="before"><b>Before training:</b> <bdi>{}</bdi></p>)",
                        escape(*card.before));
  if (!card.rivals.empty()) text += byline(card.model, card.score);
  text += caption(card);
  for (const RivalCaption& rival : card.rivals)
    text += fmt::format(R"({}<p class="rival" dir="auto">{}</p>)", byline(rival.model, rival.cider),
                        escape(rival.caption));
  text += fmt::format(R"(<p class="about"><bdi class="name">{}</bdi>)", escape(card.name));
  if (card.rivals.empty()) text += score_label(card.metric, card.score);
  text += "</p><ul class=\"references\">";
  for (const std::string& reference : card.references) {
    text += fmt::format(R"(<li dir="auto">{}</li>)", escape(reference));
  }
  return text + "</ul></article>\n";
}

std::string header(const PageHead& head) {
  std::string text = fmt::format("<header>\n<h1>{}</h1>\n<p>{}</p>\n<dl class=\"figures\">",
                                 escape(head.title), escape(head.subtitle));
  for (const auto& [name, value] : head.figures) {
    text += fmt::format("<div><dt>{}</dt><dd>{:.3f}</dd></div>", escape(name), value);
  }
  text += "</dl>\n" + table(head.table);
  for (const std::string& finding : head.findings)
    text += fmt::format("<p class=\"finding\">{}</p>\n", escape(finding));
  for (const std::string& warning : head.warnings) {
    text += fmt::format("<p class=\"warning\">Warning: {}.</p>\n", escape(warning));
  }
  return text + "</header>\n";
}

/// The Content Security Policy backs up escaping: the browser runs no script but this one, and
/// fetches nothing from a network.
std::string security_policy(std::string_view script) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(script.data()), script.size(), digest.data());
  return fmt::format(
      "default-src 'none'; img-src 'self' file: data:; style-src 'unsafe-inline'; script-src "
      "'sha256-{}'",
      to_base64({reinterpret_cast<const char*>(digest.data()), digest.size()}));
}

void move_stranger_aside(const Path& file) {
  std::error_code ignored;
  const bool is_link = is_symlink(file, ignored);
  if (!is_link && (!is_regular_file(file, ignored) || is_own_page(file))) return;
  Path aside;
  for (int n = 1; aside.empty() || exists(symlink_status(aside, ignored)); ++n) {
    aside = Path(file).replace_extension(fmt::format(".earlier{}.html", n));
  }
  std::filesystem::rename(file, aside);
  log_warning(fmt::format("{} was not limn's, and is moved to {}", file.string(), aside.string()));
}

}  // namespace

std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (std::string_view("&<>\"'").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

std::string cards(const std::vector<Card>& cards, bool are_lines) {
  const bool mapped =
      std::ranges::any_of(cards, [](const Card& each) { return !each.attention.words.empty(); });
  std::string text =
      mapped ? "<p id=\"hint\">Point at a word to see where the model looked.</p>\n" : "";
  text += fmt::format("<div id=\"cards\"{}>\n", are_lines ? R"( class="lines")" : "");
  for (const Card& each : cards) text += card(each);
  return text + "</div>\n";
}

bool is_own_page(const Path& file) {
  std::error_code ignored;
  return is_regular_file(file, ignored) &&
         read_start(File(file, File::Mode::kRead), kOpening.size()) == kOpening;
}

void write_page(const Path& file, const PageHead& head, std::string_view body,
                const Extras& extras) {
  std::string page(kOpening);
  page += fmt::format("<meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\n",
                      security_policy(extras.script));
  page += "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n";
  if (extras.reloads) page += "<meta http-equiv=\"refresh\" content=\"30\">\n";
  page += fmt::format("<title>{}</title>\n<style>\n{}</style>\n{}<main>\n{}</main>\n",
                      escape(head.title), kStyle, header(head), body);
  if (!extras.script.empty()) page += fmt::format("<script>{}</script>\n", extras.script);
  move_stranger_aside(file);
  write_file_atomically(file, page + "</html>\n");
}

}  // namespace limn::html
