// Properties that hold for any input, tried on random ones from a fixed seed.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <rapidcheck.h>

#include <cstdlib>
#include <map>

#include "limn/data/caption_file.h"
#include "limn/text/tokenizer.h"
#include "support/support.h"
#include "targets.h"

namespace limn::test {
namespace {

using Texts = std::vector<std::string>;

template <class Property>
bool holds(const Property& property) {
  setenv("RC_PARAMS", "seed=1 max_success=1500", /*overwrite=*/0);
  return rc::check(property);
}

std::string pick(const Texts& choices) { return *rc::gen::elementOf(choices); }
size_t below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

std::string caption_of(const Texts& pieces) {
  std::string text = "Some ";
  for (size_t count = below(8); count > 0; --count) text += pick(pieces);
  return text + " words";
}

std::string in_quotes(const std::string& cell) {
  std::string text = "\"";
  for (const char c : cell) text.append(c == '"' ? 2 : 1, c);
  return text + "\"";
}

TEST(Property, ATableInAnyDialectReadsBackAsItWasWritten) {
  const TempFolder folder;
  EXPECT_TRUE(holds([&] {
    const std::string delimiter = pick({",", ";", "\t", "|"}) + pick({"", " "});
    const std::string newline = pick({"\n", "\r\n", "\r"});
    const bool caption_first = below(2) == 0;
    const bool quotes_all = below(2) == 0;
    const auto row = [&](std::string image, std::string caption) {
      for (std::string* cell : {&image, &caption}) {
        if (quotes_all ||
            cell->find_first_of("\"\n" + delimiter.substr(0, 1)) != std::string::npos) {
          *cell = in_quotes(*cell);
        }
      }
      if (caption_first) std::swap(image, caption);
      return image + delimiter + caption + newline + pick({"", newline, delimiter + newline});
    };
    std::string text = pick({"", "\xEF\xBB\xBF"}) + pick({"", "My pictures" + newline});
    if (below(4) > 0)
      text += row(pick({"image", "File Name", "Bild"}), pick({"CAPTION", "text", "Titel"}));
    std::map<std::string, Texts> written;
    for (size_t count = 1 + below(6); count > 0; --count) {
      const std::string image = pick({"a.jpg", "b c.PNG", "d/é.webp"});
      text += row(image, written[image].emplace_back(caption_of(
                             {",", ";", "|", "\"", "\n", " ", "é", "狗", "'", "7", "x"})));
    }
    RC_LOG(text);

    const CaptionSet set = read_caption_files(std::vector{folder.write("table", text)});
    std::map<std::string, Texts> found;
    for (const CaptionedImage& image : set.images) found[image.file_path] = image.captions;
    RC_ASSERT(found == written);
    RC_ASSERT(set.strays.empty());
  }));
}

TEST(Property, AModelsOwnCaptionSplitsIntoTheSameTokens) {
  EXPECT_TRUE(holds([] {
    const TokenizerKind tokenizer = parse_tokenizer(pick(tokenizer_names())).value();
    const Texts tokens = training_words(
        caption_of({"É", "e\u0301", "ß", "ΟΣ", "狗", "ที่", " ", "\u3000", "-", "。", "\u200F", "A"}),
        tokenizer);
    const std::string text =
        fmt::format("{}", fmt::join(tokens, tokenizer == TokenizerKind::kChar ? "" : " "));
    RC_ASSERT(training_words(text, tokenizer) == tokens);
  }));
}

void mutate(std::string& bytes) {
  const size_t at = below(bytes.size() + 1);
  const std::string piece = pick({std::string(1, '\0'), "\xFF", "\xFF\xFF\xFF\x7F", "\"", "\n", "[",
                                  "9", bytes.substr(below(bytes.size() + 1), 8)});
  const size_t kind = below(8);
  bytes.replace(at, kind == 0 ? bytes.size() : kind == 1 ? 0 : piece.size(), piece);
}

class Parser : public ::testing::TestWithParam<std::string> {};

TEST_P(Parser, AcceptsItsExamplesAndSurvivesTheirMutations) {
  const FuzzTarget parse = fuzz_targets().at(GetParam());
  Texts examples;
  for (const auto& file :
       std::filesystem::directory_iterator(source_folder() / "data/fixtures/fuzz" / GetParam())) {
    EXPECT_TRUE(parse(examples.emplace_back(read_file(file)))) << file;
  }
  std::ranges::sort(examples);
  int refused = 0;
  EXPECT_TRUE(holds([&] {
    std::string bytes = examples.at(below(examples.size()));
    for (size_t count = 1 + below(3); count > 0; --count) mutate(bytes);
    refused += parse(bytes) ? 0 : 1;
  }));
  EXPECT_GT(refused, 0);
}

Texts target_names() {
  Texts names;
  for (const auto& target : fuzz_targets()) names.push_back(target.first);
  return names;
}

INSTANTIATE_TEST_SUITE_P(Each, Parser, ::testing::ValuesIn(target_names()),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace limn::test
