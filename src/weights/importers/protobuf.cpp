#include "limn/weights/protobuf.h"

#include "limn/core/error.h"

namespace limn::protobuf {
namespace {

enum Wire : uint8_t { kInteger = 0, kEightBytes = 1, kBytes = 2, kFourBytes = 5 };

std::string_view take_bytes(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) throw Error("it is cut short");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::string encoded(uint64_t value) {
  std::string bytes;
  for (; value > 0x7F; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string key(uint32_t number, Wire wire) { return encoded(uint64_t{number} << 3 | wire); }

}  // namespace

uint64_t take_integer(std::string_view& rest) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take_bytes(rest, 1)[0]);
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error("a number has over 64 bits");
}

Field take_field(std::string_view& rest) {
  const uint64_t head = take_integer(rest);
  Field field{head >> 3};
  if (field.number == 0) throw Error("a field has no number");
  switch (head & 7) {
    case kInteger:
      field.integer = take_integer(rest);
      return field;
    case kBytes:
      field.bytes = take_bytes(rest, take_integer(rest));
      return field;
    case kEightBytes:
    case kFourBytes:
      take_bytes(rest, (head & 7) == kEightBytes ? 8 : 4);
      return field;
    default:
      throw Error("a field is of no known type");
  }
}

std::string integer_field(uint32_t number, uint64_t value) {
  return key(number, kInteger) + encoded(value);
}

std::string bytes_field(uint32_t number, std::string_view value) {
  return key(number, kBytes).append(encoded(value.size())).append(value);
}

std::string float_field(uint32_t number, float value) {
  return key(number, kFourBytes).append(reinterpret_cast<const char*>(&value), sizeof value);
}

std::string double_field(uint32_t number, double value) {
  return key(number, kEightBytes).append(reinterpret_cast<const char*>(&value), sizeof value);
}

}  // namespace limn::protobuf
