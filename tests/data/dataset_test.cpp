#include "limn/data/dataset.h"

#include <hdf5.h>
#include <sys/file.h>

#include <map>
#include <numeric>

#include "limn/core/parallel.h"
#include "support/support.h"

namespace limn::test {
namespace {

using ::testing::IsEmpty;

struct Array {
  std::vector<hsize_t> shape;
  std::vector<int64_t> values;
  hid_t type = H5T_STD_U32LE;
  bool compressed = false;
};

void write_array(hid_t file, const std::string& name, const Array& array) {
  const int rank = static_cast<int>(array.shape.size());
  const hid_t space = H5Screate_simple(rank, array.shape.data(), nullptr);
  const hid_t settings = H5Pcreate(H5P_DATASET_CREATE);
  if (array.compressed) {
    H5Pset_chunk(settings, rank, std::vector<hsize_t>(rank, 2).data());
    H5Pset_deflate(settings, 1);
  }
  const hid_t set =
      H5Dcreate2(file, name.c_str(), array.type, space, H5P_DEFAULT, settings, H5P_DEFAULT);
  EXPECT_GE(H5Dwrite(set, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, array.values.data()), 0);
  for (const hid_t id : {set, settings, space}) H5Idec_ref(id);
}

/// A small pair as NeuralTalk2 writes it, by the library's ordinary route, for a test to alter.
class Pair : public ::testing::Test {
 protected:
  Pair() { std::iota(arrays["images"].values.begin(), arrays["images"].values.end(), 0); }

  Dataset open() {
    const hid_t settings = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(settings, user_block);
    const hid_t file = H5Fcreate(h5_file.c_str(), H5F_ACC_TRUNC, settings, H5P_DEFAULT);
    for (const auto& [name, array] : arrays) write_array(file, name, array);
    for (const hid_t id : {file, settings}) H5Idec_ref(id);
    return {h5_file, folder.write("data.json", json)};
  }

  std::string refusal() {
    return error_of([&] { open(); });
  }

  /// The refusal of the JSON with one piece replaced.
  std::string refusal_with(const std::string& piece, const std::string& replacement) {
    const std::string original = json;
    json.replace(json.find(piece), piece.size(), replacement);
    std::string message = refusal();
    json = original;
    return message;
  }

  void expect_pixels() {
    const Dataset dataset = open();
    parallel_for(60, 4, [&](int64_t turn) {
      std::vector<uint8_t> planes(12);
      dataset.read_pixels(turn % 3, planes);
      for (int i = 0; i < 12; ++i) EXPECT_EQ(planes[i], turn % 3 * 12 + i);
    });
  }

  TempFolder folder;
  Path h5_file = folder / "data.h5";
  hsize_t user_block = 0;
  std::map<std::string, Array> arrays{
      {"images", {{3, 3, 2, 2}, std::vector<int64_t>(36), H5T_STD_U8LE}},
      {"labels", {{4, 3}, {1, 2, 3, 2, 0, 0, 3, 1, 0, 1, 0, 0}}},
      {"label_start_ix", {{3}, {1, 3, 4}}},
      {"label_end_ix", {{3}, {2, 3, 4}}},
      {"label_length", {{4}, {3, 1, 2, 1}}}};
  std::string json = R"({"images": [{"split": "val", "id": 42, "file_path": "a.jpg"},
                                    {"split": "restval", "file_path": "b.jpg", "x": [{"id": 1}]},
                                    {"split": "train"}],
                         "notes": [{"split": "none"}],
                         "ix_to_word": {"3": "UNK", "1": "a", "2": "dog"}})";
};

TEST_F(Pair, OpensAsNeuralTalk2WroteIt) {
  const Dataset dataset = open();
  EXPECT_THAT(dataset.vocabulary().words(), ElementsAre("a", "dog", "UNK"));
  EXPECT_EQ(dataset.image_count(), 3);
  EXPECT_EQ(dataset.image_size(), 2);
  EXPECT_EQ(dataset.max_length(), 3);
  EXPECT_THAT(dataset.images_in(Split::kTrain), ElementsAre(1, 2));
  EXPECT_THAT(dataset.images_in(Split::kVal), ElementsAre(0));
  EXPECT_THAT(dataset.images_in(Split::kTest), IsEmpty());
  EXPECT_EQ(dataset.id(0), ImageId(42));
  EXPECT_EQ(dataset.id(1), ImageId("b.jpg"));
  EXPECT_EQ(dataset.id(2), ImageId(3));
  EXPECT_EQ(dataset.file_path(2), "");
  EXPECT_EQ(dataset.caption_count(0), 2);
  EXPECT_EQ(dataset.vocabulary().decode(dataset.caption(0, 0)), "a dog UNK");
  EXPECT_EQ(dataset.vocabulary().decode(dataset.caption(0, 1)), "dog");
  EXPECT_EQ(dataset.vocabulary().decode(dataset.caption(1, 0)), "UNK a");
  EXPECT_FALSE(dataset.has_raw_captions());
}

TEST_F(Pair, LengthsMayBeAbsent) {
  arrays.erase("label_length");
  EXPECT_EQ(open().caption(2, 0).size(), 1U);
}

TEST_F(Pair, ThreadsReadContiguousPixels) { expect_pixels(); }

TEST_F(Pair, ThreadsReadPixelsAfterAUserBlock) {
  user_block = 512;
  expect_pixels();
}

TEST_F(Pair, ThreadsReadCompressedPixels) {
  arrays["images"].compressed = arrays["labels"].compressed = true;
  arrays["labels"].type = H5T_STD_I16BE;
  expect_pixels();
}

TEST_F(Pair, PixelsMayBeOfAnyIntegerTypeIfTheyFitAByte) {
  arrays["images"].type = H5T_STD_I32BE;
  expect_pixels();
  arrays["images"].values[13] = 256;
  EXPECT_THAT(error_of([&] { open().read_image(1); }),
              AllOf(HasSubstr("row 2 "), HasSubstr("256")));
}

TEST_F(Pair, TheFileIsNotLocked) {
  const Dataset dataset = open();
  EXPECT_EQ(flock(File(h5_file, File::Mode::kRead).descriptor(), LOCK_EX | LOCK_NB), 0);
}

TEST_F(Pair, RawCaptionsAreFoundAcrossBlocksAndOutliveTheFileName) {
  const std::string filler(100'000, 'x');
  json = R"({"ix_to_word": {"1": "a", "2": "dog", "3": "UNK"}, "images": [
      {"split": "val", "captions": [")" +
         filler + R"("]}, {"captions": ["A {dog}.", "Caf\u00e9"], "split": "val"}
      ,{"split": "test", "captions": ["last"]}]})";
  const Dataset dataset = open();
  write_file_atomically(folder / "data.json", "{}");
  EXPECT_TRUE(dataset.has_raw_captions());
  EXPECT_THAT(dataset.read_raw_captions(std::vector<int64_t>{2, 1}),
              ElementsAre(ElementsAre("last"), ElementsAre("A {dog}.", "Café")));
}

TEST_F(Pair, ALabelOutOfRangeIsNamedWithItsRowValueAndLimit) {
  arrays["labels"].type = H5T_STD_I64LE;
  for (const int64_t value : {int64_t{4}, int64_t{-1}, (int64_t{1} << 32) + 1}) {
    arrays["labels"].values[7] = value;
    EXPECT_THAT(refusal(), AllOf(HasSubstr("data.h5, row 3 "), HasSubstr("column 2"),
                                 HasSubstr("holds " + std::to_string(value)), HasSubstr("1 to 3")));
  }
}

TEST_F(Pair, AWordAfterThePaddingIsRefused) {
  arrays["labels"].values[5] = 1;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("row 2 "), HasSubstr("column 3"), HasSubstr("only 0")));
}

TEST_F(Pair, AnEmptyRowIsRefused) {
  arrays["labels"].values[9] = 0;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("row 4 "), HasSubstr("at least 1 word")));
}

TEST_F(Pair, PointersMustBeInRangeAndInOrder) {
  arrays["label_end_ix"].values = {2, 3, 5};
  EXPECT_THAT(refusal(), AllOf(HasSubstr("/label_end_ix"), HasSubstr("row 3 "),
                               HasSubstr("holds 5"), HasSubstr("1 to 4")));
  arrays["label_end_ix"].values = {2, 2, 4};
  EXPECT_THAT(refusal(), AllOf(HasSubstr("row 2 "), HasSubstr("before its /label_start_ix of 3")));
  arrays["label_start_ix"].values = {0, 2, 4};
  EXPECT_THAT(refusal(), AllOf(HasSubstr("/label_start_ix"), HasSubstr("holds 0")));
}

TEST_F(Pair, AWrongLengthIsRefused) {
  arrays["label_length"].values[2] = 9;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("row 3 "), HasSubstr("holds 9"), HasSubstr("2 words")));
}

TEST_F(Pair, ShapesAndTypesAreChecked) {
  // Each fault is one that is found before all the earlier ones.
  arrays["label_start_ix"] = {{2}, {1, 3}};
  EXPECT_THAT(refusal(), AllOf(HasSubstr("shape (2)"), HasSubstr("3 images")));
  arrays["labels"].shape = {12};
  EXPECT_THAT(refusal(), AllOf(HasSubstr("/labels"), HasSubstr("shape (12)")));
  arrays["labels"].type = H5T_IEEE_F32LE;
  EXPECT_THAT(refusal(), HasSubstr("not an array of integers"));
  arrays["images"].shape = {3, 2, 2, 3};
  EXPECT_THAT(refusal(), HasSubstr("shape (3, 2, 2, 3)"));
  arrays.erase("images");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("no /images"), HasSubstr("ImageCaptioning.pytorch"),
                               HasSubstr("limn prepro ``input_json``")));
}

TEST_F(Pair, TheJsonIsChecked) {
  const std::string last = R"({"split": "train"})";
  EXPECT_THAT(refusal_with(last, last + "," + last),
              AllOf(HasSubstr("has 3 images"), HasSubstr("data.json lists 4")));
  EXPECT_THAT(refusal_with("restval", "spare"), AllOf(HasSubstr("entry 2 "), HasSubstr("spare")));
  EXPECT_THAT(refusal_with(last, "{}"), AllOf(HasSubstr("entry 3 "), HasSubstr("no split")));
  EXPECT_THAT(refusal_with(last, "7"), HasSubstr("not an object"));
  EXPECT_THAT(refusal_with("42", "[]"), HasSubstr("the id []"));
  EXPECT_THAT(refusal_with(R"("3":)", R"("0":)"), HasSubstr(R"(no word for "3")"));
  EXPECT_THAT(refusal_with("UNK", "dog"), AllOf(HasSubstr("ix_to_word"), HasSubstr("dog")));
  EXPECT_THAT(refusal_with("ix_to_word", "words"), HasSubstr("not a prepared JSON file"));
  EXPECT_THAT(refusal_with("restval\"", "restval"), HasSubstr("line 2"));
  EXPECT_THAT(refusal_with("42", std::string(100'000, '[')), HasSubstr("nested"));
}

TEST_F(Pair, OtherFilesAreRefusedQuietly) {
  open();
  const std::string whole = read_file(h5_file);
  const auto refusal_of = [&](const Path& file) {
    return error_of([&] { const Dataset dataset(file, folder / "data.json"); });
  };
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(refusal_of(folder.write("cut.h5", whole.substr(0, whole.size() - 1))),
              AllOf(HasSubstr("cut.h5"), HasSubstr("truncated")));
  EXPECT_THAT(refusal_of(folder / "data.json"), HasSubstr("not a whole HDF5 file"));
  EXPECT_THAT(refusal_of(folder / "absent.h5"), HasSubstr("does not exist"));
  EXPECT_THAT(refusal_of(folder.path()), HasSubstr("directory"));
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
}

}  // namespace
}  // namespace limn::test
