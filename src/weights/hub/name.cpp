#include "name.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "limn/core/ascii.h"
#include "limn/core/file.h"

namespace limn::hub {
namespace {

/// Model names have dots too, as in "vgg16.tv_in1k", so only these extensions mark a file.
bool has_file_ending(const Path& path) {
  constexpr std::array kEndings{".bin", ".ckpt", ".gz",  ".h5",       ".json", ".npz", ".onnx",
                                ".pkl", ".pt",   ".pth", ".prototxt", ".t7",   ".tar", ".zip"};
  const std::string ending = ascii_lower_case(path.extension().native());
  return ending.starts_with(".safet") || ending.starts_with(".caffe") ||
         std::ranges::find(kEndings, ending) != kEndings.end();
}

/// How many plain names `text` joins with slashes, or 0 if any part is not one.
int count_parts(std::string_view text) {
  for (int parts = 1;; ++parts) {
    const size_t slash = text.find('/');
    if (!is_plain_name(text.substr(0, slash))) return 0;
    if (slash == std::string_view::npos) return parts;
    text.remove_prefix(slash + 1);
  }
}

}  // namespace

bool is_plain_name(std::string_view text) {
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !text.empty() && is_word(text.front()) && is_word(text.back()) &&
         std::ranges::all_of(text, [&](char c) { return is_word(c) || c == '.' || c == '-'; });
}

std::optional<ModelName> parse_model_name(std::string_view text) {
  const size_t at = text.find('@');
  ModelName name{std::string(text.substr(0, at)),
                 std::string(at == std::string_view::npos ? kMainRevision : text.substr(at + 1))};
  if (count_parts(name.repository) != 2 || count_parts(name.revision) == 0 ||
      has_file_ending(name.repository) || has_file_ending(text)) {
    return std::nullopt;
  }
  return name;
}

}  // namespace limn::hub
