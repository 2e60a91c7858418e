#include <lcms2.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <mutex>

#include "image_codecs.h"

namespace limn {
namespace {

using Profile = std::unique_ptr<void, decltype(&cmsCloseProfile)>;
using Transform = std::shared_ptr<void>;

/// The many profiles that are called sRGB differ from each other only in their rounding.
bool changes_nothing(const Transform& transform, int colours) {
  constexpr int kTolerance = 1;
  for (int i = 0; i < 16 * 16 * 16; ++i) {
    std::array<uint8_t, 3> in{};
    std::array<uint8_t, 3> out{};
    for (int c = 0; c < 3; ++c) in[c] = colours == 1 ? i : (i >> 4 * c & 15) * 17;
    cmsDoTransform(transform.get(), in.data(), out.data(), 1);
    const auto close = [](int a, int b) { return std::abs(a - b) <= kTolerance; };
    if (!std::ranges::equal(in, out, close)) return false;
  }
  return true;
}

Transform make_transform(const std::string& bytes, int colours) {
  const Profile from(cmsOpenProfileFromMem(bytes.data(), bytes.size()), cmsCloseProfile);
  const Profile to(cmsCreate_sRGBProfile(), cmsCloseProfile);
  if (!from || !to) return nullptr;
  const int layout = colours == 1 ? TYPE_GRAY_8 : colours == 3 ? TYPE_RGB_8 : TYPE_CMYK_8;
  void* made = cmsCreateTransform(from.get(), layout, to.get(), TYPE_RGB_8, INTENT_PERCEPTUAL, 0);
  if (made == nullptr) return nullptr;
  const Transform transform(made, cmsDeleteTransform);
  return colours != 4 && changes_nothing(transform, colours) ? nullptr : transform;
}

/// Making a transform can take longer than decoding a picture, and a data set has few profiles.
Transform cached_transform(const std::string& profile, int colours) {
  constexpr size_t kMostKept = 32;
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, Transform> cache;
  const std::scoped_lock lock(mutex);
  const std::pair key(profile, colours);
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  if (cache.size() == kMostKept) cache.clear();
  return cache[key] = make_transform(profile, colours);
}

/// Viewers show the curves of ordinary video, and HLG's, as if they were sRGB's.
double to_linear(double signal, int transfer) {
  enum Transfer : uint8_t { kGamma22 = 4, kGamma28 = 5, kLinear = 8, kPq = 16 };
  if (transfer == kLinear) return signal;
  if (transfer == kGamma22 || transfer == kGamma28)
    return std::pow(signal, transfer == kGamma22 ? 2.2 : 2.8);
  if (transfer != kPq)
    return signal <= 0.04045 ? signal / 12.92 : std::pow((signal + 0.055) / 1.055, 2.4);
  // SMPTE ST 2084 gives a share of 10,000 cd/m², and ITU-R BT.2408 puts white at 203.
  const double root = std::pow(signal, 1 / 78.84375);
  const double ratio = std::max(root - 0.8359375, 0.0) / (18.8515625 - 18.6875 * root);
  return std::min(1.0, std::pow(ratio, 1 / 0.1593017578125) * 10000 / 203);
}

}  // namespace

std::vector<uint8_t> apply_profile(const std::string& profile, int colours,
                                   std::span<const uint8_t> pixels) {
  const Transform transform = profile.empty() ? nullptr : cached_transform(profile, colours);
  if (!transform) return {};
  std::vector<uint8_t> rgb(pixels.size() / colours * 3);
  cmsDoTransform(transform.get(), pixels.data(), rgb.data(), rgb.size() / 3);
  return rgb;
}

std::string video_profile(const std::array<float, 8>& xy, int transfer) {
  std::array<uint16_t, 256> table{};
  for (int i = 0; i < 256; ++i) table[i] = std::lround(to_linear(i / 255.0, transfer) * 0xFFFF);
  cmsToneCurve* curve = cmsBuildTabulatedToneCurve16(nullptr, table.size(), table.data());
  const std::array curves{curve, curve, curve};
  const cmsCIExyYTRIPLE primaries{{xy[0], xy[1], 1}, {xy[2], xy[3], 1}, {xy[4], xy[5], 1}};
  const cmsCIExyY white{xy[6], xy[7], 1};
  const Profile profile(cmsCreateRGBProfile(&white, &primaries, curves.data()), cmsCloseProfile);
  cmsFreeToneCurve(curve);
  cmsUInt32Number size = 0;
  if (!profile || cmsSaveProfileToMem(profile.get(), nullptr, &size) == 0) return {};
  std::string bytes(size, '\0');
  cmsSaveProfileToMem(profile.get(), bytes.data(), &size);
  return bytes;
}

}  // namespace limn
