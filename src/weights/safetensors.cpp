#include "limn/weights/safetensors.h"

#include <fmt/format.h>

#include <cstring>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "limn/core/error.h"
#include "limn/core/limits.h"

namespace limn {
namespace {

constexpr uint64_t kLengthBytes = sizeof(uint64_t);
constexpr uint64_t kLargestHeader = 100'000'000;  // The format's own limit.
constexpr const char* kMetadataKey = "__metadata__";

std::optional<Element> element_called(const std::string& type) {
  if (type == "F16") return Element::kFloat16;
  if (type == "BF16") return Element::kBFloat16;
  if (type == "F32") return Element::kFloat32;
  if (type == "F64") return Element::kFloat64;
  return std::nullopt;
}

}  // namespace

SafetensorsReader::SafetensorsReader(const Path& path) : TensorFile(path) {
  const uint64_t size = file().size();
  uint64_t length = 0;
  char opening = 0;
  if (size > kLengthBytes) {
    file().read_at(0, std::as_writable_bytes(std::span(&length, 1)));
    file().read_at(kLengthBytes, std::as_writable_bytes(std::span(&opening, 1)));
  }
  if (opening == '{' && length > kLargestHeader) {
    throw Error(fmt::format("{} declares a header of {} bytes, and the limit is {}", path.string(),
                            length, kLargestHeader));
  }
  if (opening != '{') {
    throw Error(
        fmt::format("{} is {}", path.string(),
                    size == 0 ? "empty" : "not a safetensors file, or its start is damaged"));
  }
  if (length > size - kLengthBytes) {
    throw Error(fmt::format("{} is cut short inside its header; copy it again", path.string()));
  }
  std::string header(length, 0);
  file().read_at(kLengthBytes, std::as_writable_bytes(std::span(header)));
  require_shallow_json(header, path.string());
  try {
    parse_header(header, kLengthBytes + length);
  } catch (const nlohmann::json::exception& error) {
    throw Error(fmt::format("{} has a damaged header ({:.200})", path.string(), error.what()));
  }
}

void SafetensorsReader::parse_header(const std::string& header, uint64_t data_start) {
  const uint64_t data_size = file().size() - data_start;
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
                      path().string(), name, data_start + end, file().size()));
    }
    const std::optional<Element> element = element_called(type);
    if (!element || dims.empty() || dims.size() > Shape::kMaxRank) continue;
    if (begin > end || !fills(dims, size_of(*element), end - begin)) {
      throw Error(fmt::format("{} has a damaged header: the shape of {} does not match its bytes",
                              path().string(), name));
    }
    // An empty tensor is left out, because its size in bytes puts no bound on its other dimensions.
    if (end > begin) add(name, StoredArray{Shape(dims), *element, data_start + begin});
  }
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
