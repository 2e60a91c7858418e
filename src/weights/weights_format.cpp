#include <fmt/format.h>

#include "limn/core/error.h"
#include "limn/weights/tensor_file.h"

namespace limn {
namespace {

using namespace std::string_view_literals;

std::string pickle_advice(const Path& path) {
  return fmt::format(
      "is a PyTorch pickle, which limn never opens, since that can run code. Other tools' "
      "captioners cannot be used, but this converts a CNN's weights for ``cnn_model``:\n"
      "  python3 -c \"import sys, torch, safetensors.torch as s; s.save_file({{k: "
      "v.contiguous().clone() for k, v in torch.load(sys.argv[1], 'cpu', "
      "weights_only=True).items()}}, sys.argv[2])\" {} {}",
      shell_quoted(path), shell_quoted(path.string() + ".safetensors"));
}

std::string what_it_is(std::string_view start, const Path& path) {
  if (start.empty()) return "is empty";
  if (start.starts_with("PK\x03\x04") || (start[0] == '\x80' && start.substr(1, 1) <= "\x05")) {
    return pickle_advice(path);
  }
  if (start.starts_with("3\n1\n") || start.starts_with("4\n1\n")) {
    return "is a Torch7 file saved as text; limn reads only torch.save's default, binary";
  }
  if (start.starts_with("version https://git")) {
    return "is a Git LFS pointer, not the weights; fetch them with git lfs pull";
  }
  if (start.starts_with("name:")) return "is Caffe's prototxt; the weights are in the .caffemodel";
  if (start.starts_with('<')) return "is a web page, not the weights; download them again";
  return "is not a safetensors, Torch7 or Caffe file, or its start is damaged";
}

}  // namespace

WeightsFormat weights_format(const Path& path) {
  const File file(path, File::Mode::kRead);
  const std::string bytes = read_start(file, 32);
  const std::string_view start = bytes;
  // A safetensors file starts with a 64-bit length, which is under 2^32, and then JSON.
  if (start.size() > 8 && start.substr(4, 5) == "\0\0\0\0{"sv) return WeightsFormat::kSafetensors;
  // A Torch7 file starts with the type of a table or an object, and then the reference number 1.
  if (start.starts_with("\3\0\0\0\1\0\0\0"sv) || start.starts_with("\4\0\0\0\1\0\0\0"sv)) {
    return WeightsFormat::kTorch7;
  }
  // Protocol buffers have no signature. A net starts with its name, an input or a layer.
  if (!start.empty() && "\x0A\x12\x1A\xA2"sv.find(start[0]) != std::string_view::npos) {
    return WeightsFormat::kCaffe;
  }
  throw Error(fmt::format("{} {}", path.string(), what_it_is(start, path)));
}

}  // namespace limn
