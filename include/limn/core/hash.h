#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace limn {

/// XXH3, 64 bits. Passing one result as the next seed hashes a sequence of pieces.
uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed = 0);
uint64_t hash_text(std::string_view text, uint64_t seed = 0);
/// Sixteen hexadecimal digits.
std::string to_hex(uint64_t hash);

/// Computes `hash_bytes` incrementally. The result does not depend on how the input is split.
class Hasher {
 public:
  Hasher();
  ~Hasher();

  void add(std::span<const std::byte> bytes);
  void add(std::string_view text) { add(std::as_bytes(std::span(text))); }
  uint64_t result() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace limn
