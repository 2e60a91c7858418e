#include "ptb_abbreviations.h"

#include "unicode.h"

namespace limn::ptb {
namespace {

// Found by giving the tokeniser every word of two or three letters, the words of COCO and Flickr8k,
// and common longer abbreviations. In these lists each word has a space on both sides.
constexpr std::string_view kAbbreviations =
    " adj adm adv al ala alex apr ariz assn assoc asst atty attys aug ave bancorp bhd bldg blvd "
    "brig bros calif capt cf cie cmdr co col colo comdr conn corp cos cpl ct dak dec dept det dr "
    "drs ed.d elec ens esq est etc ext feb fla fri ft ga gen gov govs hon inc ind insp intl invt "
    "jan jos jr jul jun kan kans ky lieut lt ltd maj mar md messrs mfg mich minn mlle mme mo mon "
    "mont mr mrs ms msgr mt mtg natl neb nev nov oct okla penn pfc ph ph.d plc pres prof profs "
    "pte pty pvt rd rep reps rev rt sen sens sep sept seq sfc sgt spc sq sr st ste supt sys tel "
    "tenn thu thurs treas tue tues univ va vs vt wed wis wisc wm wyo ";
// Without a capital these are ordinary words.
constexpr std::string_view kCapitalAbbreviations = " ark az del ill la mass miss ore pa tex wash ";
constexpr std::string_view kBeforeNumbers = " art ca fig figs no nos op pp prop ";
constexpr std::string_view kSentenceStarts =
    " a about according additionally after an as at but earlier he her here however if in it last"
    " many more now once one other our she since so some such that the their then there these "
    "they this we what when while yet you ";

bool has(std::string_view list, std::u32string_view word) {
  return list.find(' ' + unicode::lower_case(word) + ' ') != std::string_view::npos;
}

bool has_capitalised(std::string_view list, std::u32string_view word) {
  return has(list, word) && unicode::is_upper(word.front());
}

}  // namespace

bool is_abbreviation(std::u32string_view word) {
  return has(kAbbreviations, word) || has_capitalised(kCapitalAbbreviations, word);
}

bool is_abbreviation_before_number(std::u32string_view word) { return has(kBeforeNumbers, word); }

bool starts_sentence(std::u32string_view word) { return has_capitalised(kSentenceStarts, word); }

}  // namespace limn::ptb
