// Subwords, and the scores of translations. tests/peers holds those to sacreBLEU itself.
#include "limn/metrics/translation.h"

#include <cmath>

#include "limn/text/sentence_piece.h"
#include "support/support.h"

namespace limn::test {
namespace {

SentencePieceTokenizer small_subwords(std::optional<int64_t> size = {}) {
  const std::vector<std::string_view> lines{"A dog runs. It barks!", "Ein Hund läuft.",
                                            "狗在跑，它叫了。"};
  return {learn_sentence_pieces(lines, size, TokenizerKind::kWord), TokenizerKind::kWord};
}

TEST(Subwords, GiveBackAnyTextThoughTheyHaveNeverSeenIt) {
  const SentencePieceTokenizer subwords = small_subwords();
  for (const std::string text : {"A dog runs.", "猫在睡觉，对吗？", "Żółć 🐕 </s> <unk>", ""})
    EXPECT_EQ(subwords.decode(subwords.encode(text)), text);
  EXPECT_EQ(subwords.encode("\uFEFF Ein\tHund\u00A0 la\u0308uft. "),
            subwords.encode("Ein Hund läuft."));
  EXPECT_THAT(subwords.encode("</s>"), Not(::testing::Contains(subwords.special_tokens().eos)));
}

TEST(Subwords, SpellOneLineOfUtf8FromAnyBytes) {
  const SentencePieceTokenizer subwords = small_subwords();
  const auto byte = [&](const char* piece) { return subwords.find(piece).value(); };
  const std::vector ids{byte("<0x61>"), byte("<0x0A>"), byte("<0x62>"), byte("<0xFF>")};
  EXPECT_TRUE(is_utf8(subwords.decode(ids)));
  EXPECT_EQ(subwords.decode(std::span(ids).first(3)), "a b");
}

TEST(Subwords, RefuseTooSmallAVocabularyAndTakeTheSizeThatTheyName) {
  const std::string message = error_of([] { small_subwords(10); });
  const int least = std::stoi(message.substr(message.find_first_of("123456789")));
  EXPECT_EQ(small_subwords(least).size(), least);
}

TEST(Subwords, ALongLineIsSplitIntoSentencesAndLosesNothing) {
  const SentencePieceTokenizer subwords = small_subwords();
  const auto parts_of = [&](const std::string& line, size_t limit) {
    const std::vector<int32_t> ids = subwords.encode(line);
    std::vector<std::string> parts;
    for (const auto part : split_long_line(ids, subwords, limit))
      parts.push_back(subwords.decode(part));
    return parts;
  };
  EXPECT_THAT(parts_of("A dog runs. It barks!", 7), ElementsAre("A dog runs. It barks!"));
  EXPECT_THAT(parts_of("A dog runs. It barks!", 6), ElementsAre("A dog runs.", "It barks!"));
  EXPECT_THAT(parts_of("dog dog dog dog dog", 2), ElementsAre("dog dog", "dog dog", "dog"));
  EXPECT_THAT(parts_of("", 2), ElementsAre());
}

TEST(TranslationScores, EqualThoseWorkedOutByHand) {
  const std::vector<ScoredCaption> sentences{{"a b c d, e", {"a b c x, e f"}}};
  const TranslationScores scores = score_translations(sentences, BleuTokenizer::k13a);
  // The 4-grams have no match, and so count as half of one.
  const double precisions = 5.0 / 6 * 3 / 5 * 1 / 4 * 0.5 / 3;
  EXPECT_NEAR(scores.metrics.at("BLEU"), 100 * std::exp(1 - 7.0 / 6) * std::pow(precisions, 0.25),
              1e-9);
  const double precision = (5.0 / 6 + 3.0 / 5 + 1.0 / 4) / 6;
  const double recall = (5.0 / 7 + 3.0 / 6 + 1.0 / 5) / 6;
  EXPECT_NEAR(scores.metrics.at("chrF"), 500 * precision * recall / (4 * precision + recall), 1e-9);
}

}  // namespace
}  // namespace limn::test
