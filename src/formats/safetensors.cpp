#include "limn/formats/safetensors.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <vector>

#include "limn/core/error.h"

namespace limn {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

constexpr uint64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr const char* kMetadataKey = "__metadata__";

/// 0 for a type that is not one of the four floating-point ones.
uint64_t width_of(const std::string& type) {
  if (type == "F16" || type == "BF16") return 2;
  if (type == "F32") return 4;
  return type == "F64" ? 8 : 0;
}

float from_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float size = std::ldexp(exponent > 0 ? fraction + 1024 : fraction, std::max(exponent, 1) - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -size : size;
}

float from_bfloat16(uint16_t bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

template <class Stored, class Convert>
void read_converted(const File& file, uint64_t offset, std::span<float> values, Convert convert) {
  std::vector<Stored> stored(values.size());
  file.read_at(offset, std::as_writable_bytes(std::span(stored)));
  std::ranges::transform(stored, values.begin(), convert);
}

/// Whether `dims` elements of `width` bytes make exactly `bytes`, without overflowing on the way.
bool fills(const std::vector<int64_t>& dims, uint64_t width, uint64_t bytes) {
  for (const int64_t dim : dims) {
    if (dim < 0 || __builtin_mul_overflow(width, dim, &width)) return false;
  }
  return width == bytes;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const Path& path)
    : file_(std::make_shared<File>(path, File::Mode::kRead)) {
  const uint64_t size = file_->size();
  uint64_t length = 0;
  char opening = 0;
  if (size > kLengthBytes) {
    file_->read_at(0, std::as_writable_bytes(std::span(&length, 1)));
    file_->read_at(kLengthBytes, std::as_writable_bytes(std::span(&opening, 1)));
  }
  if (opening != '{' || length > kLargestHeader) {
    throw Error(
        fmt::format("{} is {}", path.string(),
                    size == 0 ? "empty" : "not a safetensors file, or its start is damaged"));
  }
  if (length > size - kLengthBytes) {
    throw Error(fmt::format("{} is cut short inside its header; copy it again", path.string()));
  }
  std::string header(length, 0);
  file_->read_at(kLengthBytes, std::as_writable_bytes(std::span(header)));
  try {
    parse_header(header, kLengthBytes + length);
  } catch (const nlohmann::json::exception& error) {
    throw Error(fmt::format("{} has a damaged header ({:.200})", path.string(), error.what()));
  }
}

void SafetensorsReader::parse_header(const std::string& header, uint64_t data_start) {
  const uint64_t data_size = file_->size() - data_start;
  const nlohmann::json entries = nlohmann::json::parse(header);
  for (const auto& item : entries.items()) {
    const std::string& name = item.key();
    const nlohmann::json& entry = item.value();
    if (name == kMetadataKey) {
      if (!entry.is_null()) metadata_ = entry.get<SafetensorsMetadata>();
      continue;
    }
    const auto type = entry.at("dtype").get<std::string>();
    const auto dims = entry.at("shape").get<std::vector<int64_t>>();
    const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
    if (end > data_size) {
      throw Error(
          fmt::format("{} is cut short: {} ends at byte {}, but the file has {}; copy it again",
                      path().string(), name, data_start + end, file_->size()));
    }
    if (width_of(type) == 0 || dims.empty() || dims.size() > Shape::kMaxRank) continue;
    if (begin > end || !fills(dims, width_of(type), end - begin)) {
      throw Error(fmt::format("{} has a damaged header: the shape of {} does not match its bytes",
                              path().string(), name));
    }
    shapes_.emplace(name, Shape(dims));
    locations_.emplace(name, Location{type, data_start + begin});
  }
}

void SafetensorsReader::read(const std::string& name, int64_t first,
                             std::span<float> values) const {
  const auto shape = shapes_.find(name);
  if (shape == shapes_.end() || first < 0 ||
      first + std::ssize(values) > shape->second.elements()) {
    throw Error(fmt::format("{} has no tensor {} of that size", path().string(), name));
  }
  const Location& location = locations_.at(name);
  const uint64_t offset = location.offset + first * width_of(location.type);
  if (location.type == "F32") {
    file_->read_at(offset, std::as_writable_bytes(values));
  } else if (location.type == "F64") {
    read_converted<double>(*file_, offset, values, [](double x) { return static_cast<float>(x); });
  } else {
    read_converted<uint16_t>(*file_, offset, values,
                             location.type == "F16" ? from_half : from_bfloat16);
  }
}

std::unique_ptr<StoredFloats> SafetensorsReader::leave(const std::string& name) const {
  const Location& location = locations_.at(name);
  if (location.type != "F32") return nullptr;
  return std::make_unique<StoredFloats>(file_, location.offset, shapes_.at(name).elements());
}

SafetensorsWriter::SafetensorsWriter(const Path& path, std::map<std::string, Shape> shapes,
                                     const SafetensorsMetadata& metadata)
    : output_(path), shapes_(std::move(shapes)), header_size_(header(metadata).size()) {}

void SafetensorsWriter::append(std::span<const float> values) {
  output_.file().write_at(header_size_ + written_, std::as_bytes(values));
  written_ += values.size_bytes();
}

void SafetensorsWriter::commit(const SafetensorsMetadata& metadata) {
  uint64_t declared = 0;
  for (const auto& entry : shapes_) declared += entry.second.elements() * sizeof(float);
  const std::string bytes = header(metadata);
  if (bytes.size() != header_size_ || written_ != declared) {
    throw Error(
        fmt::format("{} does not hold what its header declares", output_.file().path().string()));
  }
  output_.file().write_at(0, std::as_bytes(std::span(bytes)));
  output_.commit();
}

std::string SafetensorsWriter::header(const SafetensorsMetadata& metadata) const {
  nlohmann::json entries{{kMetadataKey, metadata}};
  uint64_t offset = 0;
  for (const auto& [name, shape] : shapes_) {
    const uint64_t end = offset + shape.elements() * sizeof(float);
    entries[name] = {{"dtype", "F32"},
                     {"shape", std::vector(shape.begin(), shape.end())},
                     {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string bytes = std::string(kLengthBytes, 0) + entries.dump();
  // Trailing spaces are allowed, and align the tensors for readers that map the file.
  bytes.resize(round_up(std::ssize(bytes), 64), ' ');
  const uint64_t length = bytes.size() - kLengthBytes;
  std::memcpy(bytes.data(), &length, kLengthBytes);
  return bytes;
}

}  // namespace limn
