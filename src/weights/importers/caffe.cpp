#include "limn/weights/caffe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "limn/weights/protobuf.h"
#include "mapped_file.h"

namespace limn {
namespace {

using protobuf::take_field;

// Field numbers from caffe.proto.
enum NetField : uint32_t { kV1Layer = 2, kLayer = 100 };
enum BlobField : uint32_t { kNum = 1, kWidth = 4, kData = 5, kShape = 7, kDoubleData = 8 };
constexpr uint32_t kDim = 1;

struct LayerFields {
  uint32_t name;
  uint32_t blobs;
  uint32_t older_layer = 0;
};
constexpr LayerFields kV0Fields{.name = 1, .blobs = 50};
constexpr LayerFields kV1Fields{.name = 4, .blobs = 6, .older_layer = 1};
constexpr LayerFields kFields{.name = 1, .blobs = 7};

std::vector<int64_t> read_dims(std::string_view shape) {
  std::vector<int64_t> dims;
  const auto add = [&](uint64_t dim) {
    if (dims.size() == Shape::kMaxRank) throw Error("a blob has more than four dimensions");
    dims.push_back(static_cast<int64_t>(dim));
  };
  while (!shape.empty()) {
    const auto [number, integer, bytes] = take_field(shape);
    if (number != kDim) continue;
    if (integer) add(*integer);
    for (std::string_view list = bytes.value_or(""); !list.empty();)
      add(protobuf::take_integer(list));
  }
  return dims;
}

class NetReader {
 public:
  explicit NetReader(std::string_view bytes) : bytes_(bytes) {}

  std::vector<CaffeLayer> read() {
    std::vector<CaffeLayer> layers;
    for (std::string_view net = bytes_; !net.empty();) {
      const auto [number, integer, bytes] = take_field(net);
      if (!bytes || (number != kV1Layer && number != kLayer)) continue;
      CaffeLayer layer;
      read_layer(*bytes, number == kLayer ? kFields : kV1Fields, layer);
      if (!layer.blobs.empty()) layers.push_back(std::move(layer));
    }
    return layers;
  }

 private:
  void read_layer(std::string_view message, const LayerFields& fields, CaffeLayer& layer) {
    while (!message.empty()) {
      const auto [number, integer, bytes] = take_field(message);
      if (!bytes) continue;
      if (number == fields.name) layer.name = *bytes;
      if (number == fields.blobs) layer.blobs.push_back(read_blob(*bytes));
      if (number == fields.older_layer) read_layer(*bytes, kV0Fields, layer);
    }
  }

  StoredArray read_blob(std::string_view blob) {
    if (++blobs_ > kMaxCaffeBlobs) {
      throw Error(fmt::format("it has more blobs than the limit of {}", kMaxCaffeBlobs));
    }
    std::vector<int64_t> dims;
    std::array<int64_t, 4> older_dims{};
    std::string_view values;
    Element element = Element::kFloat32;
    while (!blob.empty()) {
      const auto [number, integer, bytes] = take_field(blob);
      if (integer && number <= kWidth) {
        older_dims.at(number - kNum) = static_cast<int32_t>(*integer);
      } else if (bytes && number == kShape) {
        dims = read_dims(*bytes);
      } else if (bytes && (number == kData || number == kDoubleData)) {
        element = number == kData ? Element::kFloat32 : Element::kFloat64;
        values = *bytes;
      }
    }
    if (dims.empty()) dims.assign(older_dims.begin(), older_dims.end());
    if (values.empty() || !fills(dims, size_of(element), values.size())) {
      throw Error(fmt::format("a blob is declared as ({}), but holds {} numbers",
                              fmt::join(dims, ", "), values.size() / size_of(element)));
    }
    return {Shape(dims), element, static_cast<uint64_t>(values.data() - bytes_.data())};
  }

  std::string_view bytes_;
  size_t blobs_ = 0;
};

}  // namespace

std::vector<CaffeLayer> read_caffe_layers(const File& file) {
  const MappedFile mapped(file);
  try {
    return NetReader(mapped.bytes()).read();
  } catch (const Error& error) {
    throw Error(fmt::format("{} is not a whole Caffe model ({}); download it again",
                            file.path().string(), error.what()));
  }
}

}  // namespace limn
