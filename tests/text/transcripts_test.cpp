#include <gmock/gmock.h>

#include <cmath>

#include "limn/core/error.h"
#include "limn/metrics/error_rates.h"
#include "limn/text/symbol_ngram.h"

namespace limn::test {
namespace {

TEST(Alphabet, ReadsPlainTextAndLaiasFormAlike) {
  EXPECT_EQ(characters_of(" e\u0301\u00A0 b\t"), (Symbols{"é", " ", "b"}));
  EXPECT_EQ(parse_symbols("<space> é {space} <space> b <space>"), (Symbols{"é", " ", "b"}));
  EXPECT_EQ(parse_symbols("a @ b", "@"), (Symbols{"a", " ", "b"}));
}

TEST(Alphabet, KeepsLongSymbolsApartAndItsIdsWhenItGrows) {
  const Alphabet alphabet({"s", " ", "s_pt"});
  const Symbols symbols{"s", "s_pt", " ", "s"};
  EXPECT_EQ(alphabet.decode(alphabet.ids_of(symbols)), "s s_pt <space> s");
  EXPECT_EQ(alphabet.parse("s s_pt <space> s"), symbols);
  EXPECT_EQ(alphabet.split(alphabet.text_of(alphabet.ids_of(symbols))), symbols);
  EXPECT_EQ(alphabet.grown_by({"a", "s"}).symbols(), (Symbols{"s", " ", "s_pt", "a"}));
}

TEST(ErrorRates, AreSumsOverTheSetAndNotMeansOfLines) {
  ErrorRates rates;
  rates.add(characters_of("kitten on a mat"), characters_of("sitting on amat"));
  rates.add(characters_of("a"), {});
  const ErrorCounts& characters = rates.characters.total;
  EXPECT_EQ(characters.substitutions, 2);
  EXPECT_EQ(characters.insertions, 1);
  EXPECT_EQ(characters.deletions, 2);
  EXPECT_DOUBLE_EQ(rates.metrics().at("CER"), 100.0 * 5 / 16);
  EXPECT_DOUBLE_EQ(rates.metrics().at("WER"), 100.0 * 4 / 5);
  // A sample of two lines is often one of them twice.
  EXPECT_DOUBLE_EQ(rates.characters.interval().first, 100.0 * 4 / 15);
  EXPECT_DOUBLE_EQ(rates.characters.interval().second, 100);
}

TEST(SymbolNgram, GivesADistributionAfterAnyStartAndPrefersWhatItSaw) {
  const Alphabet alphabet(characters_of("abc d"));
  const std::vector transcripts{characters_of("abc ab"), characters_of("ab abca"),
                                characters_of("c")};
  for (const int order : {1, 2, 4}) {
    const SymbolNgram model(alphabet, transcripts, order);
    for (const char* start : {"", "a", "c ab", "ddd", "abc a"}) {
      const std::vector<int32_t> ids = alphabet.ids_of(characters_of(start));
      double sum = 0;
      for (int32_t next = 0; next < alphabet.size(); ++next)
        sum += std::exp(model.log_prob(ids, next));
      EXPECT_NEAR(sum, 1, 1e-5) << order << start;
    }
  }
  EXPECT_GT(SymbolNgram(alphabet, transcripts, 3).log_prob(std::vector{1}, 2), std::log(0.7));
}

TEST(SymbolNgram, ReadsArpaAndBacksOff) {
  const Alphabet alphabet(characters_of("a b"));
  const std::string arpa =
      "\\data\\\nngram 1=5\nngram 2=2\n\n\\1-grams:\n-99\t<s>\t-0.5\n-1\t</s>\n-0.7\ta\t-0.25\n"
      "-2\t<space>\n-3\t<unk>\n\n\\2-grams:\n-0.1\t<s> a\n-0.2\ta <space>\n\n";
  const SymbolNgram model(alphabet, arpa + "\\end\\\n");
  const auto decimal = [&](const std::vector<int32_t>& start, int32_t next) {
    return model.log_prob(start, next) / std::log(10);
  };
  EXPECT_NEAR(decimal({}, 1), -0.1, 1e-6);
  EXPECT_NEAR(decimal({3, 1}, 2), -0.2, 1e-6);
  EXPECT_NEAR(decimal({1}, 0), -1.25, 1e-6);
  EXPECT_NEAR(decimal({}, 3), -3.5, 1e-6);
  EXPECT_THROW(SymbolNgram(alphabet, arpa), Error);
  EXPECT_THROW(SymbolNgram(Alphabet({"x"}), arpa + "\\end\\\n"), Error);
}

}  // namespace
}  // namespace limn::test
