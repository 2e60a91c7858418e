// The wire format of Protocol Buffers, as far as Caffe's weights and TensorBoard's events need it.
// Google's library would copy a model's weights, and the header-only ones are not packaged
// everywhere.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace limn::protobuf {

/// A field of a fixed width has neither.
struct Field {
  uint64_t number = 0;
  std::optional<uint64_t> integer;
  std::optional<std::string_view> bytes;  ///< A text, a message or a packed list, where it lies.
};

// Both take it off the front of `rest`, or throw an Error.
Field take_field(std::string_view& rest);
uint64_t take_integer(std::string_view& rest);

// A message is its fields, joined.
std::string integer_field(uint32_t number, uint64_t value);
std::string bytes_field(uint32_t number, std::string_view value);
std::string float_field(uint32_t number, float value);
std::string double_field(uint32_t number, double value);

}  // namespace limn::protobuf
