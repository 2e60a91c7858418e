#include "limn/text/tokenizer.h"

#include "limn/text/word_choice.h"
#include "support/support.h"

namespace limn::test {
namespace {

TEST(TrainingWords, DeletesPunctuationWithoutLeavingAGap) {
  EXPECT_THAT(training_words(" A man's T-shirt,\tred/blue .\r\n"),
              ElementsAre("a", "mans", "tshirt", "redblue"));
  EXPECT_THAT(training_words(R"(!"#$%&'()*+,-./:;<=>?@[\]^_`{|}~)"), ElementsAre());
}

TEST(TrainingWords, KnowsUnicodeCaseSpacesAndPunctuation) {
  EXPECT_THAT(training_words("«CAFÉ»\u00A02×3 it’s ΣΚΥΛΟΣ कुत्ता। 😀"),
              ElementsAre("café", "2×3", "its", "σκυλος", "कुत्ता", "😀"));
}

TEST(TrainingWords, JoinsLettersAndTheirAccents) {
  EXPECT_THAT(training_words("cafe\u0301 caf\u00E9"), ElementsAre("caf\u00E9", "caf\u00E9"));
}

TEST(TrainingWords, NamesAnInvalidByte) {
  EXPECT_THAT(error_of([] { training_words("caf\xE9 sign"); }),
              AllOf(HasSubstr("byte 4"), HasSubstr("0xE9"), HasSubstr("UTF-8")));
}

TEST(TrainingWords, OrdersMarksAndDropsDirectionHints) {
  EXPECT_THAT(training_words("e\u0302\u0323 e\u0323\u0302 \u200Fכלב\u200E"),
              ElementsAre("ệ", "ệ", "כלב"));
}

TEST(TrainingWords, AsCharactersKeepMarksAndGaps) {
  EXPECT_THAT(training_words("一只狗， Ok! ที่", TokenizerKind::kChar),
              ElementsAre("一", "只", "狗", " ", "o", "k", " ", "ที่"));
}

TEST(TrainingWords, PretokenizedAreOnlySplit) {
  EXPECT_THAT(training_words("A man 's\t, 狗", TokenizerKind::kPretokenized),
              ElementsAre("A", "man", "'s", ",", "狗"));
}

TEST(Unspaced, IsChineseUnlessSegmented) {
  EXPECT_TRUE(is_unspaced("一只狗在草地上跑。"));
  EXPECT_FALSE(is_unspaced("一只 狗 在 草地 上 跑"));
  EXPECT_FALSE(is_unspaced("Hundekuchen"));
}

TEST(ChooseWords, KeepsWordsAboveTheThresholdAndAddsUnkOnlyIfNeeded) {
  const WordCounts counts{{"dog", 3}, {"a", 9}, {"cat", 3}, {"newt", 2}};
  EXPECT_THAT(choose_words(counts, 2, TokenizerKind::kWord).vocabulary.words(),
              ElementsAre("a", "cat", "dog", "UNK"));
  EXPECT_THAT(choose_words(counts, 1, TokenizerKind::kWord).vocabulary.words(),
              ElementsAre("a", "cat", "dog", "newt"));
}

TEST(ChooseWords, CountsFoldedSpellingsTogetherUnderTheCommonest) {
  const WordCounts counts{{"straße", 3}, {"strasse", 1}, {"dog", 2}, {"ｄｏｇ", 1}, {"UNK", 9}};
  const WordChoice choice = choose_words(counts, 2, TokenizerKind::kWord);
  EXPECT_EQ(choice.vocabulary.words().at(choice.index_of.at("strasse")), "straße");
  EXPECT_EQ(choice.vocabulary.words().at(choice.index_of.at("ｄｏｇ")), "dog");
  EXPECT_THAT(choose_words(counts, 2, TokenizerKind::kPretokenized).vocabulary.words(),
              ElementsAre("straße", "UNK"));
}

TEST(Vocabulary, JoinsCharactersWithNothing) {
  EXPECT_EQ(Vocabulary({"狗", " ", "UNK"}, TokenizerKind::kChar).decode(std::vector{0, 0, 1, 2}),
            "狗狗 \uFFFD");
}

TEST(Vocabulary, MapsBothWays) {
  const Vocabulary vocabulary({"a", "dog"});
  EXPECT_EQ(vocabulary.find("dog"), 1);
  EXPECT_EQ(vocabulary.find("cat"), std::nullopt);
  EXPECT_EQ(vocabulary.decode(std::vector{1, 0, 1}), "dog a dog");
  EXPECT_THAT(error_of([&] { vocabulary.decode(std::vector{2}); }), HasSubstr("index 2"));
}

TEST(Vocabulary, RefusesARepeatedWord) {
  EXPECT_THAT(error_of([] { const Vocabulary repeated({"a", "dog", "a"}); }), HasSubstr("'a'"));
}

TEST(WholeSentences, DropWhatFollowsTheLastOne) {
  EXPECT_EQ(whole_sentences("A dog! It costs $4.50 and"), "A dog!");
  EXPECT_EQ(whole_sentences("One.\n\nTwo."), "One.\n\nTwo.");
  EXPECT_EQ(whole_sentences("一只狗。它在"), "一只狗。");
  EXPECT_EQ(whole_sentences("a bath with a bath with"), "");
}

}  // namespace
}  // namespace limn::test
