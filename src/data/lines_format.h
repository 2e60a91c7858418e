// What the writer and the reader of prepared lines share. docs/formats.md has the layout.
#pragma once

#include <string_view>

namespace limn {

constexpr int kLinesFormatVersion = 2;
constexpr const char* kLinePixelsArray = "/line_pixels";
constexpr std::string_view kLinesOpening = R"({"task":"transcribe",)";

}  // namespace limn
