#include <fmt/format.h>
#include <fmt/ranges.h>

#include "limn/data/caption_file.h"
#include "support/support.h"

namespace limn::test {
namespace {

using namespace std::string_view_literals;

CaptionSet read_table(std::string_view contents) {
  const TempFolder folder;
  return read_caption_files(std::vector{folder.write("captions.csv", contents)});
}

/// "a.jpg 7 val: one / two; b.jpg: three"
std::string summary(std::string_view contents) {
  const CaptionSet set = read_table(contents);
  std::vector<std::string> parts;
  for (const CaptionedImage& image : set.images) {
    const bool has_text_id = image.id && std::holds_alternative<std::string>(*image.id);
    parts.push_back(fmt::format("{}{}{}{}: {}{}", image.file_path,
                                image.id ? " " + to_string(*image.id) : "", has_text_id ? "'" : "",
                                image.split ? " " + to_string(*image.split) : "",
                                fmt::join(image.captions, " / "), image.problem));
  }
  for (const Skipped& stray : set.strays) parts.push_back(stray.reason);
  return fmt::format("{}", fmt::join(parts, "; "));
}

TEST(CaptionTable, EveryWayOfSavingGivesItsCleanTwin) {
  for (
      const std::string_view table : {
          "image,caption\na.jpg,\"Café, open\"\nb.jpg,A hen\na.jpg,A bar\n"sv,
          "image,caption\na.jpg,Café, open\nb.jpg,A hen\na.jpg,A bar"sv,
          "a.jpg,Café, open\nb.jpg,A hen\0\na.jpg,A bar"sv,
          "sep=;\r\nCAPTION; File Name\r\nCafé, open; a.jpg\r\nA hen; b.jpg\r\nA bar; a.jpg\r\n"sv,
          "image_name| comment_number| comment\na.jpg| 0| Café, open\nb.jpg| 0| A hen\na.jpg| 1| A bar"sv,
          "a.jpg#0\tCafé, open\rb.jpg#0\tA hen\ra.jpg#1\tA bar\r"sv,
          "a.jpg Café, open\nb.jpg A hen\na.jpg A bar"sv,
          "a.jpg\t0\tCafé, open\nb.jpg\t0\tA hen\na.jpg\t1\tA bar"sv,
          "My photos;;\n;;\nNr;Bild;Beschreibung\n1;a.jpg;Café, open\n\n2;b.jpg;A hen\n3;a.jpg;A bar\n;;"sv,
          "\xEF\xBB\xBF,id,text,file\n0,1, \"Café, open\" ,a.jpg\n1,2,A hen,b.jpg\n2,3,A bar,a.jpg"sv,
          "image,Caption 1,Caption 2\na.jpg,\"Café, open\",A bar\nb.jpg,A hen,\n"sv,
          "image,captions\na.jpg,\"['Café, open', \"\"A bar\"\"]\"\nb.jpg,\"[\"\"A hen\"\"]\"\n"sv,
          "image_id,author,caption\na.jpg,J Doe,\"Café, open\"\nb.jpg,J Doe,A hen\n"
          "image_id,author,caption\na.jpg,J Doe,A bar"sv,
      }) {
    EXPECT_EQ(summary(table), "a.jpg: Café, open / A bar; b.jpg: A hen") << table;
  }
}

TEST(CaptionTable, NeitherCutsCaptionsNorGluesOtherCellsOn) {
  EXPECT_EQ(summary("a.jpg,A dog runs, happily\nb.jpg,1boy, short hair"),
            "a.jpg: A dog runs, happily; b.jpg: 1boy, short hair");
  EXPECT_EQ(summary("image,caption,\na.jpg,A dog,checked"), "a.jpg: A dog");
  EXPECT_EQ(summary("\"image\",\"caption\"\n\"1\",\"a.jpg\",\"A dog\""), "a.jpg: A dog");
  EXPECT_THAT(summary("image,caption\na.jpg,\"A dog\",note\nb.jpg,A cat"), HasSubstr("line 2"));
  EXPECT_EQ(summary("a,A dog runs\nb,A pig runs\nc.jpg,A hen runs"),
            "a: A dog runs; b: A pig runs; c.jpg: A hen runs");
  EXPECT_EQ(summary("1,\"A dog\n2,A TV of 40\""), "1: \"A dog; 2: A TV of 40\"");
}

TEST(CaptionTable, ReadsWhatPandasWrites) {
  EXPECT_EQ(summary(",image,label\n0,./a,dog\n1,b\\c,cat"), "a: dog; b/c: cat");
  EXPECT_EQ(summary("image,captions\na.jpg,\"['caf\\xe9'\n 'two']\""), "a.jpg: café / two");
  EXPECT_EQ(summary("image,caption_1,caption_2\na.jpg,one,nan\nb.jpg,two,NA"),
            "a.jpg: one; b.jpg: two");
  EXPECT_THAT(summary("image,caption\na.jpg,one\na.jpg,"),
              AllOf(HasSubstr("a.jpg: one; line 3"), HasSubstr("has no caption")));
}

TEST(CaptionTable, ChoosesAmongColumnsOnlyWhereTheirNamesSay) {
  EXPECT_EQ(summary("mask,image_id,caption_en,comments\nc.jpg,a.jpg,A dog,ok"), "a.jpg: A dog");
  EXPECT_EQ(summary("folder,filename,label,by\nx,a.jpg,dog,Ann Lee"), "x/a.jpg: dog");
  for (const char* table :
       {"small,large,caption\na.jpg,b.jpg,A dog",
        "imagen,descripción,comment\na.jpg,Un perro corre,to be checked",
        "image,caption_en,caption_de\na.jpg,A dog,Ein Hund", "a.jpg,A dog runs,happily"}) {
    EXPECT_THAT(error_of([&] { read_table(table); }), HasSubstr("could both be")) << table;
  }
}

TEST(CaptionTable, TellsQuotedCellsFromCaptionsWithQuotes) {
  EXPECT_EQ(
      summary("a.jpg,\"A \"\"big\"\"\r\ndog\"\nb.jpg,\" Big \" dog\nc.jpg,\"Open\nd.jpg,shut\""),
      "a.jpg: A \"big\"\ndog; b.jpg: \" Big \" dog; c.jpg: \"Open; d.jpg: shut\"");
}

TEST(CaptionTable, TakesIdsSplitsAndFolders) {
  EXPECT_EQ(summary("filepath,filename,cocoid,set,raw\nx,a.jpg,7.0,Dev,one\nx,b.jpg,007,test,two"),
            "x/a.jpg 7 val: one; x/b.jpg 007' test: two");
  EXPECT_EQ(summary("image,caption,kind\na.jpg,x,train\nb.jpg,y,train\nc.jpg,z,bus"),
            "a.jpg: x; b.jpg: y; c.jpg: z");
  EXPECT_EQ(summary("id,caption\n42,one"), " 42: one");
  EXPECT_EQ(summary("Nummer;Titel\n42;one\n43;two"), "42: one; 43: two");
  EXPECT_THAT(summary("image,split,caption\na.jpg,val,one\na.jpg,test,two\nb.jpg,val,x"),
              HasSubstr("both val and test"));
}

TEST(CaptionTable, NamesBadLinesAndKeepsTheRest) {
  const CaptionSet set = read_table(
      "a.jpg#0\tA dog é é\n\nno name here\nb.jpg#0\t#NAME?\nc.jpg\tA\then\nd.jpg\tA cat");
  EXPECT_EQ(set.images.size(), 2);
  ASSERT_EQ(set.strays.size(), 3);
  EXPECT_THAT(set.strays[0].reason, HasSubstr("line 3"));
  EXPECT_THAT(set.strays[1].reason, AllOf(HasSubstr("line 4"), HasSubstr("no caption")));
  EXPECT_THAT(set.strays[2].reason, AllOf(HasSubstr("line 5"), HasSubstr("3 cells")));
}

TEST(CaptionTable, RefusesWhatIsAmbiguousWithTheCause) {
  EXPECT_THAT(
      error_of([] { read_table("Title\nBild;Wer;Was\na.jpg;J Doe;A hen\n"); }),
      AllOf(HasSubstr("'Wer' and 'Was'"), HasSubstr("J Doe"), HasSubstr("``caption_column``")));
  EXPECT_THAT(error_of([] { read_table("image,caption\na.jpg,\xF1\xEE\xE1\xE0\xEA\xE0\n"); }),
              AllOf(HasSubstr("line 2"), HasSubstr("encoding")));
  EXPECT_THAT(error_of([] { read_table("image,caption\na.jpg,\n"); }),
              HasSubstr("no usable captions"));
  EXPECT_THAT(error_of([] { read_table("PK\x03\x04\0"sv); }), HasSubstr("save it as CSV"));
}

}  // namespace
}  // namespace limn::test
