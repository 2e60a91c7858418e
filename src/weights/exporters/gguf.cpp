#include "limn/weights/gguf.h"

#include <algorithm>
#include <type_traits>

#include "limn/core/half.h"

namespace limn {
namespace {

constexpr int64_t kGgufAlignment = 32;

// The format's numbers for the types of values.
constexpr uint32_t gguf_type(const uint32_t* /*value*/) { return 4; }
constexpr uint32_t gguf_type(const int32_t* /*value*/) { return 5; }
constexpr uint32_t gguf_type(const float* /*value*/) { return 6; }
constexpr uint32_t gguf_type(const bool* /*value*/) { return 7; }
constexpr uint32_t gguf_type(const std::string* /*value*/) { return 8; }
template <class Item>
constexpr uint32_t gguf_type(const std::vector<Item>* /*value*/) {
  return 9;
}

struct GgufHeader {
  std::string bytes = "GGUF";

  template <class Number>
  void add(Number number) requires std::is_arithmetic_v<Number> {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  }
  void add(const std::string& text) {
    add(uint64_t{text.size()});
    bytes += text;
  }
  template <class Item>
  void add(const std::vector<Item>& items) {
    add(gguf_type(items.data()));
    add(uint64_t{items.size()});
    for (const Item& item : items) add(item);
  }
};

int64_t padded_size(const GgufFile::Entry& tensor) {
  return round_up(tensor.shape.elements() * (tensor.is_half ? 2 : 4), kGgufAlignment);
}

std::string header_of(const GgufFile& file) {
  constexpr uint32_t kVersion = 3;
  GgufHeader header;
  header.add(kVersion);
  header.add(uint64_t{file.tensors.size()});
  header.add(uint64_t{file.keys.size()});
  for (const auto& [name, value] : file.keys) {
    header.add(name);
    std::visit(
        [&](const auto& held) {
          header.add(gguf_type(&held));
          header.add(held);
        },
        value);
  }
  int64_t offset = 0;
  for (const GgufFile::Entry& tensor : file.tensors) {
    std::vector<int64_t> dimensions(tensor.shape.begin(), tensor.shape.end());
    std::ranges::reverse(dimensions);
    header.add(tensor.name);
    header.add(static_cast<uint32_t>(dimensions.size()));
    for (const int64_t size : dimensions) header.add(size);
    header.add(tensor.is_half ? uint32_t{1} : uint32_t{0});
    header.add(offset);
    offset += padded_size(tensor);
  }
  header.bytes.resize(round_up(std::ssize(header.bytes), kGgufAlignment));
  return header.bytes;
}

}  // namespace

void GgufFile::write(const Path& path, Progress& progress) const {
  AtomicFile output(path);
  const std::string header = header_of(*this);
  output.file().write_at(0, std::as_bytes(std::span(header)));
  uint64_t offset = header.size();
  for (const Entry& tensor : tensors) {
    progress.throw_if_cancelled();
    const std::vector<float> values = tensor.read();
    std::vector<uint16_t> halves(tensor.is_half ? values.size() : 0);
    if (tensor.is_half) std::ranges::transform(values, halves.begin(), to_half);
    output.file().write_at(offset, tensor.is_half ? std::as_bytes(std::span(halves))
                                                  : std::as_bytes(std::span(values)));
    offset += padded_size(tensor);
  }
  output.file().resize(offset);
  output.commit();
}

}  // namespace limn
