#include "limn/weights/safetensors.h"

#include <cmath>

#include "support/support.h"

namespace limn::test {
namespace {

using namespace std::string_literals;

std::string with_header(const std::string& header, const std::string& data = "") {
  std::string length(8, 0);
  for (int i = 0; i < 8; ++i) length[i] = static_cast<char>(header.size() >> (8 * i));
  return length + header + data;
}

std::vector<float> read_all(const SafetensorsReader& file, const std::string& name) {
  std::vector<float> values(file.shapes().at(name).elements());
  file.read(name, 0, values);
  return values;
}

TEST(Safetensors, ReadsWhatItWrote) {
  const TempFolder folder;
  SafetensorsWriter writer(folder / "t", {{"b", {1}}, {"a", {2, 2}}}, {{"key", "----"}});
  writer.append(std::vector<float>{1, 2, 3});
  writer.append(std::vector<float>{4, 5});
  EXPECT_FALSE(exists(folder / "t"));
  writer.commit({{"key", "text"}});

  const SafetensorsReader file(folder / "t");
  EXPECT_EQ(file.metadata().at("key"), "text");
  EXPECT_EQ(file.shapes().at("a"), Shape({2, 2}));
  EXPECT_THAT(read_all(file, "a"), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(read_all(file, "b"), ElementsAre(5));
}

TEST(Safetensors, ConvertsOtherFloatsAndPassesOverIntegers) {
  const TempFolder folder;
  const SafetensorsReader file(folder.write(
      "t", with_header(R"({"h": {"dtype": "F16", "shape": [3], "data_offsets": [0, 6]},
                           "b": {"dtype": "BF16", "shape": [1], "data_offsets": [6, 8]},
                           "d": {"dtype": "F64", "shape": [1], "data_offsets": [8, 16]},
                           "n": {"dtype": "I64", "shape": [], "data_offsets": [8, 16]}})",
                       "\x00\xBE\x01\x00\x00\x7C"s + "\x20\x40"s + "\0\0\0\0\0\0\xD0\x3F"s)));
  EXPECT_THAT(read_all(file, "h"), ElementsAre(-1.5F, 0x1p-24F, INFINITY));
  EXPECT_THAT(read_all(file, "b"), ElementsAre(2.5F));
  EXPECT_THAT(read_all(file, "d"), ElementsAre(0.25F));
  EXPECT_FALSE(file.shapes().contains("n"));
}

TEST(Safetensors, NamesWhatIsWrongWithAFile) {
  const TempFolder folder;
  const auto error_for = [&](const std::string& bytes) {
    return error_of([&] { const SafetensorsReader file(folder.write("bad.bin", bytes)); });
  };
  const auto tensor = [](const std::string& shape, const std::string& offsets) {
    return with_header(
        R"({"t": {"dtype": "F32", "shape": )" + shape + R"(, "data_offsets": )" + offsets + "}}",
        "12345678");
  };
  EXPECT_THAT(error_for(""), HasSubstr("bad.bin is empty"));
  EXPECT_THAT(error_for("<html>Not found</html>"), HasSubstr("not a safetensors file"));
  EXPECT_THAT(error_for(tensor("[2]", "[0, 8]").substr(0, 20)), HasSubstr("cut short"));
  EXPECT_THAT(error_for(tensor("[3]", "[0, 12]")), HasSubstr("cut short"));
  EXPECT_THAT(error_for(tensor("[3]", "[0, 8]")), HasSubstr("does not match its bytes"));
  EXPECT_THAT(error_for(tensor("[-1, -2]", "[0, 8]")), HasSubstr("does not match its bytes"));
  EXPECT_THAT(error_for(tensor("[4611686018427387904]", "[0, 0]")), HasSubstr("does not match"));
  EXPECT_THAT(error_for(with_header("{\"t\": 5}")), HasSubstr("damaged header"));
}

}  // namespace
}  // namespace limn::test
