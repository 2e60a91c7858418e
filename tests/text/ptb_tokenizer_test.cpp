// The expected words are the output of the official scorer's tokeniser.
#include "limn/text/ptb_tokenizer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "support/support.h"

namespace limn::test {
namespace {

std::string words_of(std::string_view caption) {
  return fmt::format("{}", fmt::join(ptb_words(caption), " "));
}

TEST(PtbWords, DropsPunctuationAndQuotes) {
  EXPECT_EQ(words_of("A dog, a cat; and: a hen?"), "a dog a cat and a hen");
  EXPECT_EQ(words_of("The sign says \"Stop\" and 'slow' -- or `go'..."),
            "the sign says stop and slow or go");
  EXPECT_EQ(words_of("A “curly” sign — with ‘more’ quotes…"), "a curly sign with more quotes");
  EXPECT_EQ(words_of("  Two\tgaps\n here . "), "two gaps here");
  EXPECT_EQ(words_of("Look!! Is it a bird?! ** ----- ##"), "look !! is it a bird ?! ** ----- ##");
  EXPECT_EQ(words_of("..."), "");
  EXPECT_EQ(words_of(""), "");
}

TEST(PtbWords, KeepsBracketsAndSymbols) {
  EXPECT_EQ(words_of("A bus (red) [old] {slow}"),
            "a bus -lrb- red -rrb- -lsb- old -rsb- -lcb- slow -rcb-");
  EXPECT_EQ(words_of("A -LRB- tokenised -RRB- line"), "a -lrb- tokenised -rrb- line");
  EXPECT_EQ(words_of("Only $5.50, £3, €2 or 50¢: 20% off #1"),
            "only $ 5.50 # 3 $ 2 or 50 cents 20 % off # 1");
  EXPECT_EQ(words_of("fish & chips &amp; a b&w AT&T van"), "fish & chips & a b & w at&t van");
  EXPECT_EQ(words_of("C++ for US$9 = a + b"), "c++ for us$ 9 = a + b");
  EXPECT_EQ(words_of("a <unk> on a mat </s>"), "a <unk> on a mat </s>");
  EXPECT_EQ(words_of("A happy dog :) and a sad one :-("),
            "a happy dog :-rrb- and a sad one :--lrb-");
}

TEST(PtbWords, SplitsContractions) {
  EXPECT_EQ(words_of("The man's dogs' bowls aren't full"), "the man 's dogs bowls are n't full");
  EXPECT_EQ(words_of("I'm sure they've gone, we'd say, and she'll wait"),
            "i 'm sure they 've gone we 'd say and she 'll wait");
  EXPECT_EQ(words_of("It can't, won't and cannot move"), "it ca n't wo n't and can not move");
  EXPECT_EQ(words_of("He's gonna wanna jump, 'tis clear"), "he 's gon na wan na jump 't is clear");
  EXPECT_EQ(words_of("THE CAT'S TOY ISN'T HERE"), "the cat 's toy is n't here");
  EXPECT_EQ(words_of("It’s a girl’s kite and it isn’t flying"),
            "it 's a girl 's kite and it is n't flying");
  EXPECT_EQ(words_of("A 'small' sign and a man 's hat"), "a small sign and a man 's hat");
}

TEST(PtbWords, KeepsSomeApostrophes) {
  EXPECT_EQ(words_of("Five o'clock at O'Hara's with hors d'oeuvres"),
            "five o'clock at o'hara 's with hors d'oeuvres");
  EXPECT_EQ(words_of("Rock'n'roll from the '80s or the 1990's in '05"),
            "rock 'n' roll from the '80s or the 1990 's in '05");
  EXPECT_EQ(words_of("Yes ma'am, y'all get 'em in Hawai'i"), "yes ma'am y' all get 'em in hawai'i");
  EXPECT_EQ(words_of("M'Baku eats s'mores"), "m'baku eats s'mores");
}

TEST(PtbWords, KeepsCompoundsAndNumbers) {
  EXPECT_EQ(words_of("A 3-year-old in a t-shirt/vest and/or a hat"),
            "a 3-year-old in a t-shirt/vest and/or a hat");
  EXPECT_EQ(words_of("A 2.5-inch U.S.-made bolt w/ a red,white-blue tag"),
            "a 2.5-inch u.s.-made bolt w / a red,white-blue tag");
  EXPECT_EQ(words_of("1,000 people at 10:30am on 12/25/2010 at -5 degrees"),
            "1,000 people at 10:30 am on 12/25/2010 at -5 degrees");
  EXPECT_EQ(words_of("A 4x4 with 1-1/2 or 2 1/2 or ½ tanks"),
            "a 4x4 with 1-1/2 or 2\u00A01/2 or 1/2 tanks");
  EXPECT_EQ(words_of("one/two/three/four file_name snow- covered"),
            "one/two/three / four file_name snow covered");
  EXPECT_EQ(words_of("See site.com, http://site.org/a?b=c or me@site.org #dogs @home"),
            "see site.com http://site.org/a?b=c or me@site.org #dogs @home");
}

TEST(PtbWords, KeepsTheFullStopOfAbbreviations) {
  EXPECT_EQ(words_of("Dr. Who on Main St. at 5 p.m."), "dr. who on main st. at 5 p.m.");
  EXPECT_EQ(words_of("A bus on Fifth Ave. near a t.v."), "a bus on fifth ave. near a t.v.");
  EXPECT_EQ(words_of("Cars, vans, etc. in the U.S."), "cars vans etc. in the u.s.");
  EXPECT_EQ(words_of("Bus no. 7 says no."), "bus no. 7 says no");
  EXPECT_EQ(words_of("From Seattle, Wash. to a car wash."), "from seattle wash. to a car wash");
  EXPECT_EQ(words_of("John F. Kennedy holds the letter B. The end"),
            "john f. kennedy holds the letter b the end");
  EXPECT_EQ(words_of("A cap with the letter B."), "a cap with the letter b");
  EXPECT_EQ(words_of("A dog.It sleeps., then eats"), "a dog.it sleeps. then eats");
}

TEST(PtbWords, ReadsAnyScript) {
  EXPECT_EQ(words_of("Un CAFÉ à l'école"), "un café à l'école");
  EXPECT_EQ(words_of("ΕΝΑΣ ΣΚΥΛΟΣ"), "ενας σκυλος");
  EXPECT_EQ(words_of("एक कुत्ता।"), "एक कुत्ता ।");
  EXPECT_EQ(words_of("一只狗，在跑。"), "一只狗 ， 在跑 。");
  EXPECT_EQ(words_of("A 2×3 grid at 20° 😀 ok"), "a 2 × 3 grid at 20 ° ok");
}

TEST(PtbWords, TreatsInvalidBytesAsGaps) {
  EXPECT_EQ(words_of("caf\xE9 sign\xF0\x9F"), "caf sign");
}

}  // namespace
}  // namespace limn::test
