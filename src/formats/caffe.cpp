#include "limn/formats/caffe.h"

#include <fmt/format.h>

#include <array>
#include <protozero/pbf_reader.hpp>

#include "limn/core/error.h"
#include "limn/formats/limits.h"
#include "mapped_file.h"

namespace limn {
namespace {

using protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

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

bool holds_bytes(const pbf_reader& message, uint32_t field) {
  return message.tag() == field && message.wire_type() == Wire::length_delimited;
}

std::vector<int64_t> read_dims(pbf_reader shape) {
  std::vector<int64_t> dims;
  const auto add = [&](int64_t dim) {
    if (dims.size() == Shape::kMaxRank) throw Error("a blob has more than four dimensions");
    dims.push_back(dim);
  };
  while (shape.next(kDim)) {
    if (shape.wire_type() == Wire::varint) {
      add(shape.get_int64());
    } else if (holds_bytes(shape, kDim)) {
      for (const int64_t dim : shape.get_packed_int64()) add(dim);
    } else {
      shape.skip();
    }
  }
  return dims;
}

class NetReader {
 public:
  explicit NetReader(std::string_view bytes) : bytes_(bytes) {}

  std::vector<CaffeLayer> read() {
    std::vector<CaffeLayer> layers;
    for (pbf_reader net(bytes_.data(), bytes_.size()); net.next();) {
      if (!holds_bytes(net, kV1Layer) && !holds_bytes(net, kLayer)) {
        net.skip();
        continue;
      }
      const LayerFields& fields = net.tag() == kLayer ? kFields : kV1Fields;
      CaffeLayer layer;
      read_layer(net.get_message(), fields, layer);
      if (!layer.blobs.empty()) layers.push_back(std::move(layer));
    }
    return layers;
  }

 private:
  void read_layer(pbf_reader message, const LayerFields& fields, CaffeLayer& layer) {
    while (message.next()) {
      if (holds_bytes(message, fields.name)) {
        layer.name = message.get_string();
      } else if (holds_bytes(message, fields.blobs)) {
        layer.blobs.push_back(read_blob(message.get_message()));
      } else if (holds_bytes(message, fields.older_layer)) {
        read_layer(message.get_message(), kV0Fields, layer);
      } else {
        message.skip();
      }
    }
  }

  StoredArray read_blob(pbf_reader blob) {
    if (++blobs_ > kMaxCaffeBlobs) {
      throw Error(fmt::format("it has more blobs than the limit of {}", kMaxCaffeBlobs));
    }
    std::vector<int64_t> dims;
    std::array<int64_t, 4> older_dims{};
    protozero::data_view values;
    Element element = Element::kFloat32;
    while (blob.next()) {
      if (blob.tag() <= kWidth && blob.wire_type() == Wire::varint) {
        int64_t& dim = older_dims.at(blob.tag() - kNum);
        dim = blob.get_int32();
      } else if (holds_bytes(blob, kShape)) {
        dims = read_dims(blob.get_message());
      } else if (holds_bytes(blob, kData) || holds_bytes(blob, kDoubleData)) {
        element = blob.tag() == kData ? Element::kFloat32 : Element::kFloat64;
        values = blob.get_view();
      } else {
        blob.skip();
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
  std::string fault;
  try {
    return NetReader(mapped.bytes()).read();
  } catch (const protozero::end_of_buffer_exception&) {
    fault = "it is cut short";
  } catch (const protozero::exception& error) {
    fault = error.what();
  } catch (const Error& error) {
    fault = error.what();
  }
  throw Error(fmt::format("{} is not a whole Caffe model ({}); download it again",
                          file.path().string(), fault));
}

}  // namespace limn
