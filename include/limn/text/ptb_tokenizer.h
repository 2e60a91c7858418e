#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace limn {

/// Joins the two parts of a word such as 2 1/2.
constexpr std::string_view kNoBreakSpace = "\u00A0";

/// The words that the official COCO scorer compares: lower-cased Penn Treebank tokens without most
/// punctuation. "A man's dog (isn't it?)" gives a, man, 's, dog, -lrb-, is, n't, it, -rrb-.
std::vector<std::string> ptb_words(std::string_view caption);

}  // namespace limn
