#include "limn/weights/caffe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <protozero/pbf_reader.hpp>

#include "limn/core/error.h"
#include "limn/core/limits.h"
#include "mapped_file.h"

namespace limn {
namespace {

using Message = protozero::pbf_reader;

bool is_integer(const Message& field) {
  return field.wire_type() == protozero::pbf_wire_type::varint;
}

/// Strings, nested messages and packed lists are all stored as a length followed by bytes.
bool has_length(const Message& field) {
  return field.wire_type() == protozero::pbf_wire_type::length_delimited;
}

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

std::vector<int64_t> read_dims(Message shape) {
  std::vector<int64_t> dims;
  const auto add = [&](int64_t dim) {
    if (dims.size() == Shape::kMaxRank) throw Error("a blob has more than four dimensions");
    dims.push_back(dim);
  };
  while (shape.next(kDim)) {
    if (is_integer(shape)) {
      add(shape.get_int64());
    } else if (has_length(shape)) {
      for (const int64_t dim : shape.get_packed_int64()) add(dim);
    } else {
      shape.skip();
    }
  }
  return dims;
}

/// Finds where each blob's values lie in the file, without copying them.
class NetReader {
 public:
  explicit NetReader(std::string_view bytes) : bytes_(bytes) {}

  std::vector<CaffeLayer> read() {
    std::vector<CaffeLayer> layers;
    for (Message net(bytes_.data(), bytes_.size()); net.next();) {
      if (!has_length(net) || (net.tag() != kV1Layer && net.tag() != kLayer)) {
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
  void read_layer(Message message, const LayerFields& fields, CaffeLayer& layer) {
    while (message.next()) {
      if (has_length(message) && message.tag() == fields.name) {
        layer.name = message.get_string();
      } else if (has_length(message) && message.tag() == fields.blobs) {
        layer.blobs.push_back(read_blob(message.get_message()));
      } else if (has_length(message) && message.tag() == fields.older_layer) {
        read_layer(message.get_message(), kV0Fields, layer);
      } else {
        message.skip();
      }
    }
  }

  StoredArray read_blob(Message blob) {
    if (++blobs_ > kMaxCaffeBlobs) {
      throw Error(fmt::format("it has more blobs than the limit of {}", kMaxCaffeBlobs));
    }
    std::vector<int64_t> dims;
    std::array<int64_t, 4> older_dims{};
    protozero::data_view values;
    Element element = Element::kFloat32;
    while (blob.next()) {
      const uint32_t number = blob.tag();
      if (is_integer(blob) && number <= kWidth) {
        older_dims.at(number - kNum) = blob.get_int32();
      } else if (has_length(blob) && number == kShape) {
        dims = read_dims(blob.get_message());
      } else if (has_length(blob) && (number == kData || number == kDoubleData)) {
        element = number == kData ? Element::kFloat32 : Element::kFloat64;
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
  const auto damaged = [&](std::string_view reason) {
    return Error(fmt::format("{} is not a whole Caffe model ({}); download it again",
                             file.path().string(), reason));
  };
  try {
    return NetReader(mapped.bytes()).read();
  } catch (const protozero::end_of_buffer_exception&) {
    throw damaged("it is cut short");
  } catch (const protozero::exception&) {
    throw damaged("a field is not valid protobuf");
  } catch (const Error& error) {
    throw damaged(error.what());
  }
}

}  // namespace limn
