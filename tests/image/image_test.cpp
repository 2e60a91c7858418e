#include "limn/image/image.h"

#include <hwy/targets.h>
#include <png.h>

#include <cstdio>  // jpeglib.h needs FILE and does not include it.
#include <cstdlib>
#include <future>

// clang-format off
#include <jpeglib.h>
// clang-format on

#include "limn/core/error.h"
#include "support/support.h"

namespace limn::test {
namespace {

using Bytes = std::vector<uint8_t>;

Image pattern(int width, int height) {
  Image image{width, height, Bytes(size_t{3} * width * height)};
  for (size_t i = 0; i < image.rgb.size(); ++i) image.rgb[i] = (i * i * 7 + i / 3) % 251;
  return image;
}

uint32_t checksum(const Bytes& bytes) {
  uint32_t sum = 0;
  for (const uint8_t byte : bytes) sum = sum * 31 + byte;
  return sum;
}

/// An 8x8 JPEG whose pixels all have the value `pixel` in the colour space `given`.
std::string flat_jpeg(J_COLOR_SPACE given, J_COLOR_SPACE stored, const Bytes& pixel) {
  jpeg_error_mgr errors{};
  jpeg_compress_struct encoder{};
  encoder.err = jpeg_std_error(&errors);
  jpeg_create_compress(&encoder);
  unsigned char* bytes = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&encoder, &bytes, &size);
  encoder.image_width = encoder.image_height = 8;
  encoder.input_components = static_cast<int>(pixel.size());
  encoder.in_color_space = given;
  jpeg_set_defaults(&encoder);
  jpeg_set_colorspace(&encoder, stored);
  jpeg_set_quality(&encoder, 100, TRUE);
  jpeg_simple_progression(&encoder);
  jpeg_start_compress(&encoder, TRUE);
  Bytes row;
  for (int x = 0; x < 8; ++x) row.insert(row.end(), pixel.begin(), pixel.end());
  JSAMPROW start = row.data();
  for (int y = 0; y < 8; ++y) jpeg_write_scanlines(&encoder, &start, 1);
  jpeg_finish_compress(&encoder);
  jpeg_destroy_compress(&encoder);
  std::string file(reinterpret_cast<char*>(bytes), size);
  std::free(bytes);
  return file;
}

/// An interlaced PNG of two pixels in a row.
std::string two_pixel_png(int colour_type, int depth, Bytes row) {
  std::string file;
  png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, nullptr, nullptr, nullptr);
  png_infop info = png_create_info_struct(png);
  const auto append = [](png_structp from, png_bytep bytes, size_t size) {
    static_cast<std::string*>(png_get_io_ptr(from))->append(reinterpret_cast<char*>(bytes), size);
  };
  png_set_write_fn(png, &file, append, [](png_structp) {});
  png_set_IHDR(png, info, 2, 1, depth, colour_type, PNG_INTERLACE_ADAM7, 0, 0);
  if (colour_type == PNG_COLOR_TYPE_PALETTE) {
    const std::vector<png_color> palette{{1, 2, 3}, {4, 5, 6}};
    const png_byte transparent = 0;
    png_set_PLTE(png, info, palette.data(), 2);
    png_set_tRNS(png, info, &transparent, 1, nullptr);
  }
  png_bytep rows = row.data();
  png_set_rows(png, info, &rows);
  png_write_png(png, info, PNG_TRANSFORM_IDENTITY, nullptr);
  png_destroy_write_struct(&png, &info);
  return file;
}

class ImageFile : public ::testing::Test {
 protected:
  Image decode(const std::string& bytes) { return read_image(folder.write("image.jpg", bytes)); }
  std::string refusal(const std::string& bytes) {
    return error_of([&] { decode(bytes); });
  }
  TempFolder folder;
};

// The checksums are of Pillow 13's `resize(size, BILINEAR)` on the same patterns.
void expect_pillows_checksums() {
  EXPECT_EQ(checksum(resize(pattern(67, 41), 16, 16).rgb), 438530681U);
  EXPECT_EQ(checksum(resize(pattern(5, 7), 16, 16).rgb), 276569726U);
  EXPECT_EQ(checksum(resize(pattern(40, 9), 13, 20).rgb), 2120025659U);
  EXPECT_EQ(checksum(resize(pattern(16, 50), 16, 16).rgb), 664869477U);
  EXPECT_EQ(checksum(resize(pattern(1, 1), 3, 3).rgb), 2740109685U);
  EXPECT_EQ(checksum(resize(pattern(3, 400), 8, 8).rgb), 913608265U);
}

TEST(Resize, EqualsPillowWithEveryInstructionSet) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    expect_pillows_checksums();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST_F(ImageFile, PngKeepsEveryPixelWhateverTheFileIsCalled) {
  const Image image = decode(encode_png(pattern(13, 7)));
  EXPECT_EQ(image.width, 13);
  EXPECT_EQ(image.rgb, pattern(13, 7).rgb);
}

TEST_F(ImageFile, JpegKeepsAFlatColour) {
  const Image image = decode(encode_jpeg(resize({1, 1, {200, 100, 50}}, 9, 5)));
  ASSERT_EQ(image.rgb.size(), 9U * 5 * 3);
  for (size_t i = 0; i < image.rgb.size(); ++i) EXPECT_NEAR(image.rgb[i], 200 >> i % 3, 1);
}

TEST_F(ImageFile, PlanesAreRedThenGreenThenBlue) {
  write_file_atomically(folder / "a.png",
                        encode_png({2, 2, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}}));
  Bytes planes(12);
  read_image_planes(folder / "a.png", 2, planes);
  EXPECT_EQ(planes, (Bytes{1, 4, 7, 10, 2, 5, 8, 11, 3, 6, 9, 12}));
}

TEST_F(ImageFile, EveryKindOfPngBecomesRgb) {
  const auto rgb = [&](int type, int depth, const Bytes& row) {
    return decode(two_pixel_png(type, depth, row)).rgb;
  };
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_RGBA, 8, {1, 2, 3, 0, 4, 5, 6, 128}),
            (Bytes{255, 255, 255, 129, 130, 130}));
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_RGB, 16, {1, 9, 2, 9, 3, 9, 4, 9, 5, 9, 16, 255}),
            (Bytes{1, 2, 3, 4, 5, 16}));
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_PALETTE, 4, {0x01}), (Bytes{255, 255, 255, 4, 5, 6}));
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_GRAY, 16, {10, 99, 20, 99}), (Bytes{10, 10, 10, 20, 20, 20}));
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_GRAY_ALPHA, 8, {10, 0, 20, 255}),
            (Bytes{255, 255, 255, 20, 20, 20}));
  EXPECT_EQ(rgb(PNG_COLOR_TYPE_GRAY, 1, {0x40}), (Bytes{0, 0, 0, 255, 255, 255}));
}

TEST_F(ImageFile, EveryKindOfJpegBecomesRgb) {
  const auto expect_colour = [&](const std::string& file, const Bytes& colour) {
    const Image image = decode(file);
    for (size_t i = 0; i < image.rgb.size(); ++i) EXPECT_NEAR(image.rgb[i], colour[i % 3], 1);
  };
  expect_colour(flat_jpeg(JCS_GRAYSCALE, JCS_GRAYSCALE, {77}), {77, 77, 77});
  expect_colour(flat_jpeg(JCS_CMYK, JCS_CMYK, {250, 100, 0, 204}), {200, 80, 0});
  expect_colour(flat_jpeg(JCS_CMYK, JCS_YCCK, {250, 100, 0, 204}), {200, 80, 0});
}

TEST_F(ImageFile, AFileCutAnywhereIsRefused) {
  for (const auto encode : {encode_jpeg, encode_png}) {
    const std::string whole = encode(pattern(24, 24));
    for (size_t size = 8; size < whole.size() - 20; size += 37) {
      EXPECT_THAT(refusal(whole.substr(0, size)), HasSubstr("cut short")) << size;
    }
  }
}

TEST_F(ImageFile, DamagedPixelsAreRefused) {
  const std::string jpeg = encode_jpeg(pattern(64, 64));
  EXPECT_THAT(refusal(jpeg.substr(0, jpeg.size() / 2) + "\xFF\xD9"), HasSubstr("bad JPEG"));
  std::string png = encode_png(pattern(64, 64));
  png[png.size() / 2] ^= 0x10;
  EXPECT_THAT(refusal(png), HasSubstr("bad PNG"));
}

TEST_F(ImageFile, AnEnormousDeclaredSizeIsRefused) {
  std::string jpeg = encode_jpeg(pattern(8, 8));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xEA\x60\xEA\x60");
  EXPECT_THAT(refusal(jpeg), AllOf(HasSubstr("60000x60000"), HasSubstr("limit")));
}

TEST_F(ImageFile, AnEnormousFileIsRefusedUnread) {
  write_file_atomically(folder / "sparse.jpg", encode_jpeg(pattern(8, 8)));
  resize_file(folder / "sparse.jpg", 2'000'000'001);
  EXPECT_EQ(error_of([&] { read_image(folder / "sparse.jpg"); }),
            "it has 2000000001 bytes, and the limit is 2000000000");
}

TEST_F(ImageFile, OtherThingsAreRefusedWithTheReason) {
  EXPECT_THAT(refusal(""), HasSubstr("empty"));
  EXPECT_THAT(refusal("<html>Not found</html>"), HasSubstr("web page"));
  EXPECT_THAT(error_of([&] { read_image(folder.path()); }), HasSubstr("folder"));
  EXPECT_EQ(error_of([&] { read_image(folder / "absent.jpg"); }), "No such file or directory");
}

TEST_F(ImageFile, ListingIsSortedAndGoesDownFolders) {
  for (const char* name : {"b.JPG", "a/c.png", "notes.txt", "d.jpg/e.jpeg"}) folder.write(name, "");
  EXPECT_THAT(list_images(folder.path(), Progress()),
              ElementsAre(folder / "a/c.png", folder / "b.JPG", folder / "d.jpg/e.jpeg"));
  EXPECT_THAT(error_of([&] { list_images(folder / "absent", Progress()); }), HasSubstr("absent"));
}

TEST_F(ImageFile, ListingCanBeCancelled) {
  struct Cancelling : Progress {
    void throw_if_cancelled() const override { throw Cancelled("cancelled"); }
  };
  folder.write("a.png", "");
  EXPECT_THROW(list_images(folder.path(), Cancelling()), Cancelled);
}

TEST_F(ImageFile, ListingFollowsALinkToAFolderOnce) {
  for (const char* name : {"set/real/a.png", "other/deep/b.png", "other/c.png", "beside.png"})
    folder.write(name, "");
  for (const auto& [link, target] : {std::pair{"set/alias", "real"},
                                     {"set/first", "../other/deep"},
                                     {"set/second", "../other"},
                                     {"set/third", "../other"},
                                     {"set/real/loop", ".."},
                                     {"set/up", ".."},
                                     {"set/self", "self"},
                                     {"set/broken", "absent"},
                                     {"other/back", "../set"}}) {
    std::filesystem::create_symlink(target, folder / link);
  }
  EXPECT_THAT(list_images(folder / "set", Progress()),
              ElementsAre(folder / "set/first/b.png", folder / "set/real/a.png",
                          folder / "set/second/c.png"));
}

TEST_F(ImageFile, ListingLeavesOutRawFilesThatStartAsTiffDoes) {
  for (const char* name : {"a.NEF", "a.tif", "scan"}) folder.write(name, {"II*\0....", 8});
  EXPECT_THAT(list_images(folder.path(), Progress()),
              ElementsAre(folder / "a.tif", folder / "scan"));
}

std::string example(const Path& name) {
  return read_file(source_folder() / "data/fixtures/fuzz/image" / name);
}

TEST(WebImage, IsOneThatABrowserShowsAsLimnDoes) {
  for (const char* name :
       {"rgb.jpeg", "l.jpeg", "turned6.jpeg", "profile.jpeg", "p.png", "rgb.webp"})
    EXPECT_TRUE(is_web_image(example(name))) << name;
  for (const char* name : {"rgb.tiff", "rgba.heif", "rgba.avif", "rgb.ppm", "cmyk.jpeg", "rgba.png",
                           "clear.gif", "animated.webp", "turned6.webp"})
    EXPECT_FALSE(is_web_image(example(name))) << name;
  EXPECT_FALSE(is_web_image(two_pixel_png(PNG_COLOR_TYPE_GRAY, 16, {0, 9, 15, 255})));
}

TEST(DecodeImage, GivesEveryThreadTheSamePixels) {
  const auto decode_all = [] {
    std::vector<Bytes> pictures;
    for (const char* name : {"profile.jpeg", "rgba.heif", "rgba.avif", "jpeg.tiff", "turned6.png"})
      pictures.push_back(decode_image(example(name)).rgb);
    return pictures;
  };
  std::vector<std::future<std::vector<Bytes>>> threads(8);
  for (auto& thread : threads) thread = std::async(std::launch::async, decode_all);
  const std::vector<Bytes> expected = decode_all();
  for (auto& thread : threads) EXPECT_EQ(thread.get(), expected);
}

}  // namespace
}  // namespace limn::test
