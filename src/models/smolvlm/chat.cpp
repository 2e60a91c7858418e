#include "chat.h"

#include <fmt/format.h>

#include <algorithm>

#include "language/prompt_packing.h"
#include "limn/core/error.h"

namespace limn {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kSpaces = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kSpaces), text.size()));
  return text.substr(0, text.find_last_not_of(kSpaces) + 1);
}

/// limn runs no Jinja, so it knows a template by what that prints, without its statements. The
/// publisher's revisions differ only in whether a message may be a plain text.
bool is_known_template(std::string text) {
  for (size_t start = 0; (start = text.find("{%", start)) != std::string::npos;)
    text.erase(start, std::min(text.find("%}", start), text.size()) + 2 - start);
  constexpr std::string_view kPlainMessage = "{{': ' + message['content']}}";
  if (const size_t at = text.find(kPlainMessage); at != std::string::npos)
    text.erase(at, kPlainMessage.size());
  return trimmed(text) ==
         "<|im_start|>{{message['role'] | capitalize}}{{':'}}{{': '}}{{line['text']}}{{ '<image>' "
         "}}"
         "<end_of_utterance>\n{{ 'Assistant:' }}";
}

void append(std::vector<int32_t>& ids, const std::vector<int32_t>& more) {
  ids.insert(ids.end(), more.begin(), more.end());
}

}  // namespace

ChatTokenizer::ChatTokenizer(std::shared_ptr<const BaseModel> base, int64_t rows_per_square,
                             TokenizerKind kind)
    : base_(std::move(base)),
      bpe_(base_->tokenizer()),
      rows_per_square_(rows_per_square),
      kind_(kind) {
  if (!is_known_template(base_->chat_template()))
    throw UnsupportedModel(
        fmt::format("{} cannot be used: its chat template is not SmolVLM's, which is the only one "
                    "that limn has",
                    base_->name()));
  closing_ = {special("<end_of_utterance>")};
  append(closing_, bpe_.encode("\nAssistant:"));
  prompt("");
}

std::vector<int32_t> ChatTokenizer::prompt(std::string_view text, int tiles,
                                           int tile_columns) const {
  const int32_t fence = special("<fake_token_around_image>");
  std::vector<int32_t> ids{special("<|im_start|>")};
  const auto add_square = [&](const std::string& label) {
    append(ids, {fence, special(label)});
    ids.insert(ids.end(), rows_per_square_, kImageRow);
  };
  append(ids, bpe_.encode("User:"));
  for (int tile = 0; tile < tiles; ++tile) {
    add_square(fmt::format("<row_{}_col_{}>", tile / tile_columns + 1, tile % tile_columns + 1));
    if ((tile + 1) % tile_columns == 0) append(ids, bpe_.encode(tile + 1 < tiles ? "\n" : "\n\n"));
  }
  add_square("<global-img>");
  ids.push_back(fence);
  append(ids, bpe_.encode(text));
  append(ids, closing_);
  return ids;
}

std::optional<int32_t> ChatTokenizer::find(const std::string& token) const {
  const auto found = std::ranges::find(tokens(), token);
  return found != tokens().end() ? std::optional<int32_t>(found - tokens().begin()) : std::nullopt;
}

std::string ChatTokenizer::decode(std::span<const int32_t> ids) const {
  return std::string(trimmed(bpe_.decode(ids)));
}

/// The template puts a space between the role and the answer.
std::vector<int32_t> ChatTokenizer::encode(std::string_view caption) const {
  return bpe_.encode(fmt::format(" {}", composed(trimmed(caption))));
}

int32_t ChatTokenizer::special(const std::string& name) const {
  if (const std::optional<int32_t> id = bpe_.special_token(name)) return *id;
  throw UnsupportedModel(
      fmt::format("{} cannot be used: its tokenizer has no {}", base_->name(), name));
}

}  // namespace limn
