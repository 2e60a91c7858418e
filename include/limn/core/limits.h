// Limits on untrusted input. Each is far above what real files need; docs/data.md lists them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace limn {

constexpr int64_t kMaxImagePixels = 250'000'000;
constexpr int64_t kMaxImageSide = 1'000'000;
constexpr uint64_t kMaxImageFileBytes = 2'000'000'000;
constexpr int kMaxJpegScans = 500;
constexpr int kMaxImageSize = 4096;  ///< The side of a prepared image.
constexpr int kMaxCaptionLength = 1024;

constexpr uint64_t kMaxTextFileBytes = 4'000'000'000;
constexpr size_t kMaxCaptionBytes = 20'000;
constexpr size_t kMaxColumns = 1000;
constexpr size_t kMaxRecordImages = 100;
constexpr int kMaxJsonDepth = 64;

constexpr int kMaxTorch7Depth = 2000;
constexpr int64_t kMaxTorch7Values = 4'000'000;
constexpr size_t kMaxCaffeBlobs = 100'000;
constexpr uint64_t kMaxHdf5ChunkBytes = 1'000'000'000;

/// Throws if the text nests deeper than kMaxJsonDepth. `source` names it in the message.
/// Returns how many keys the outermost object has, which reveals a repeated one.
size_t require_shallow_json(std::string_view text, std::string_view source);

}  // namespace limn
