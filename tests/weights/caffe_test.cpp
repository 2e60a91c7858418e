#include "limn/weights/caffe.h"

#include "support/support.h"

namespace limn::test {
namespace {

using namespace std::string_literals;

/// A length-delimited field. `key` is the encoded field number and wire type.
std::string field(const std::string& key, const std::string& bytes) {
  return key + static_cast<char>(bytes.size()) + bytes;
}

/// A net with one layer, "fc", whose blob has this BlobShape and six floats.
std::string net_with(const std::string& shape) {
  const std::string blob = field("\x3A", shape) + field("\x2A", std::string(24, 'v'));
  return field("\xA2\x06", field("\x0A", "fc") + field("\x3A", blob));
}

class Caffe : public ::testing::Test {
 protected:
  std::vector<CaffeLayer> read(const std::string& bytes) const {
    return read_caffe_layers(File(folder.write("net.caffemodel", bytes), File::Mode::kRead));
  }
  std::string refusal(const std::string& bytes) const {
    return error_of([&] { read(bytes); });
  }

  TempFolder folder;
  const std::string packed_shape = field("\x0A", "\2\3");
};

TEST_F(Caffe, DimensionsMayBePackedOrRepeated) {
  for (const std::string& shape : {packed_shape, "\x08\2\x08\3"s}) {
    const std::string net = net_with(shape);
    const CaffeLayer layer = read(net).at(0);
    EXPECT_EQ(layer.name, "fc");
    EXPECT_EQ(layer.blobs.at(0).shape, (Shape{2, 3}));
    EXPECT_EQ(layer.blobs.at(0).offset, net.find('v'));
  }
}

TEST_F(Caffe, FieldsOfAnUnexpectedTypeAreSkipped) {
  const std::string layer_as_integer = "\xA0\x06\1";
  const std::string dimension_as_float = "\x0Dxxxx";
  EXPECT_EQ(read(layer_as_integer + net_with(dimension_as_float + packed_shape)).size(), 1);
}

TEST_F(Caffe, EveryTruncationIsReported) {
  const std::string net = net_with(packed_shape);
  for (size_t size = 1; size < net.size(); ++size) {
    EXPECT_THAT(refusal(net.substr(0, size)),
                HasSubstr("net.caffemodel is not a whole Caffe model (it is cut short)"));
  }
  EXPECT_THAT(refusal(net_with(field("\x0A", "\2\x83"))), HasSubstr("cut short"));
  EXPECT_THAT(refusal("\x0A\xFF\xFF\xFF\xFF\x0F"), HasSubstr("cut short"));
}

TEST_F(Caffe, OtherDamageIsReported) {
  // These are field number 0, an unknown wire type, and an integer of over 64 bits.
  for (const std::string& bytes : {"\0\0"s, "\x0F"s, "\x08" + std::string(11, '\xFF')})
    EXPECT_THAT(refusal(bytes), HasSubstr("not valid protobuf"));
  EXPECT_THAT(refusal(net_with(field("\x0A", "\1\1\1\2\3"))), HasSubstr("four dimensions"));
  EXPECT_THAT(refusal(net_with(field("\x0A", "\2\4"))), HasSubstr("declared as (2, 4)"));
}

}  // namespace
}  // namespace limn::test
