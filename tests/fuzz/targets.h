// Each parser of ours, as a function of any bytes. It may refuse them with an Error, and nothing
// worse. scripts/fuzz.sh runs these under libFuzzer, and fuzz_tests on seeded mutations.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace limn::test {

/// Returns whether the bytes were accepted.
using FuzzTarget = bool (*)(std::string_view bytes);

/// By the name of their folder of examples in data/fixtures/fuzz.
const std::map<std::string, FuzzTarget>& fuzz_targets();

}  // namespace limn::test
