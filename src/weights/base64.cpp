#include "limn/weights/base64.h"

#include <openssl/evp.h>

#include <algorithm>

namespace limn {

std::string to_base64(std::string_view bytes) {
  std::string text(bytes.size() / 3 * 4 + 5, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(bytes.data()),
                              static_cast<int>(bytes.size())));
  return text;
}

std::string from_base64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size = EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                                   reinterpret_cast<const unsigned char*>(text.data()),
                                   static_cast<int>(text.size()));
  // The library counts the padding as zero bytes.
  bytes.resize(std::max<int64_t>(0, size - std::ranges::count(text, '=')));
  return bytes;
}

}  // namespace limn
