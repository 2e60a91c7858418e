// What the writer and the reader of prepared parallel text share. docs/formats.md has the layout.
#pragma once

#include <string_view>

namespace limn {

constexpr int kParallelFormatVersion = 2;
constexpr const char* kSentencePieceArray = "/sentencepiece";
constexpr std::string_view kParallelOpening = R"({"task":"translate",)";

}  // namespace limn
