#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include "limn/core/error.h"
#include "limn/weights/base_model.h"

namespace limn {
namespace {

using nlohmann::json;

/// Returns whether digits are isolated first.
bool read_pre_tokenizer(const ConfigFile& file) {
  const ConfigFile whole = file.section("pre_tokenizer");
  const json steps = whole.root().value("pretokenizers", json::array({whole.root()}));
  const bool isolates_digits =
      steps.size() == 2 && steps[0] == json{{"type", "Digits"}, {"individual_digits", true}};
  if (steps.size() == (isolates_digits ? 2 : 1) && steps.back().at("type") == "ByteLevel" &&
      steps.back().at("add_prefix_space") == false && steps.back().value("use_regex", true))
    return isolates_digits;
  file.refuse("pre_tokenizer", "and limn has only ByteLevel, with or without Digits before it");
}

void require_plain_bpe(const ConfigFile& file) {
  file.require_agreement({{"normalizer", {}}});
  if (file.has("post_processor")) {
    const ConfigFile after = file.section("post_processor");
    after.require_agreement(
        {{"type", {R"("ByteLevel")", R"("TemplateProcessing")"}}, {"special_tokens", {"{}"}}});
  }
  const json& model = file.root().at("model");
  for (const auto& item : model.items()) {
    const json& value = item.value();
    if (item.key() == "vocab" || item.key() == "merges" || value.is_null() || value == false ||
        value == json("") || value == "BPE")
      continue;
    file.section("model").refuse(item.key(), "and limn has only plain byte-level BPE");
  }
}

ByteLevelBpe::Tables read_tables(const ConfigFile& file) {
  ByteLevelBpe::Tables tables{.isolates_digits = read_pre_tokenizer(file)};
  const json& model = file.root().at("model");
  const json added = file.root().value("added_tokens", json::array());
  const size_t most = model.at("vocab").size() + added.size();
  const auto add = [&](const std::string& token, size_t id) {
    if (id >= most)
      throw Error(fmt::format("its token '{}' has the id {}, of {}", token, id, most));
    tables.tokens.resize(std::max(tables.tokens.size(), id + 1));
    tables.tokens[id] = token;
  };
  for (const auto& item : model["vocab"].items()) add(item.key(), item.value());
  for (const json& token : added) {
    if (token.at("special") == false)
      throw Error(fmt::format("its added token {} is not special, which limn does not support",
                              token.at("content").dump()));
    add(token.at("content"), token.at("id"));
    tables.special_tokens[token["content"]] = token["id"];
  }
  for (const json& merge : model.at("merges")) {
    if (merge.is_array()) {
      tables.merges.emplace_back(merge.at(0), merge.at(1));
      continue;
    }
    const std::string both = merge;
    const size_t space = both.find(' ');
    tables.merges.emplace_back(both.substr(0, space), both.substr(space + 1));
  }
  return tables;
}

}  // namespace

ByteLevelBpe::Tables read_tokenizer_tables(const Path& path) {
  return read_tables(ConfigFile(path));
}

ByteLevelBpe read_tokenizer_file(const Path& path) {
  const ConfigFile file(path);
  try {
    require_plain_bpe(file);
    return ByteLevelBpe(read_tables(file));
  } catch (const UnsupportedModel&) {
    throw;
  } catch (const std::exception& error) {
    throw Error(fmt::format("{} cannot be used: {:.200}", path.string(), error.what()));
  }
}

}  // namespace limn
