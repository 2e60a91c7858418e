#include "integrity.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <vector>

#include "limn/core/error.h"

namespace limn::hub {
namespace {

/// The format's own limit.
constexpr uint64_t kLargestHeader = 100'000'000;
constexpr size_t kLargestJson = 100'000'000;

/// A safetensors file is a little-endian length, that much JSON, then the tensors that it lists.
std::optional<uint64_t> declared_size(const File& file) {
  uint64_t length = 0;
  if (file.size() < sizeof length) return std::nullopt;
  file.read_at(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > std::min(kLargestHeader, file.size() - sizeof length)) return std::nullopt;
  std::string text(length, '\0');
  file.read_at(sizeof length, std::as_writable_bytes(std::span(text)));
  try {
    auto tensors = nlohmann::json::parse(text).get<nlohmann::json::object_t>();
    tensors.erase("__metadata__");
    uint64_t end = 0;
    for (const auto& [name, tensor] : tensors) {
      end = std::max(end, tensor.at("data_offsets").at(1).get<uint64_t>());
    }
    return sizeof length + length + end;
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

void check(bool succeeded) {
  if (!succeeded) throw Error("OpenSSL cannot compute SHA-256; check its configuration");
}

}  // namespace

std::string find_corruption(const File& file, const std::string& name) {
  if (name.ends_with(".json")) {
    return nlohmann::json::accept(read_start(file, kLargestJson)) ? "" : "it is not JSON";
  }
  if (!name.ends_with(".safetensors")) return "";
  const std::optional<uint64_t> declared = declared_size(file);
  if (!declared) return "it is not a safetensors file";
  if (*declared == file.size()) return "";
  return fmt::format("it has {} bytes where its header declares {}", file.size(), *declared);
}

std::string sha256_of(const File& file, const Progress& progress) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  check(context && EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) == 1);
  std::vector<std::byte> buffer(1 << 20);
  for (uint64_t offset = 0, size = file.size(); offset < size; offset += buffer.size()) {
    progress.throw_if_cancelled();
    const auto piece = std::span(buffer).first(std::min<uint64_t>(buffer.size(), size - offset));
    file.read_at(offset, piece);
    check(EVP_DigestUpdate(context.get(), piece.data(), piece.size()) == 1);
  }
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  check(EVP_DigestFinal_ex(context.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace limn::hub
