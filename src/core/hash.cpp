#include "limn/core/hash.h"

#include <fmt/format.h>
#define XXH_INLINE_ALL  // Makes the state a complete type.
#include <xxhash.h>

namespace limn {

uint64_t hash_bytes(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t hash_text(std::string_view text, uint64_t seed) {
  return hash_bytes(std::as_bytes(std::span(text)), seed);
}

std::string to_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

struct Hasher::State {
  XXH3_state_t xxh;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->xxh); }

Hasher::~Hasher() = default;

void Hasher::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(&state_->xxh, bytes.data(), bytes.size());
}

uint64_t Hasher::result() const { return XXH3_64bits_digest(&state_->xxh); }

}  // namespace limn
