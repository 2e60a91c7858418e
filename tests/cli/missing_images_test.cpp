// Where prepro looks for the pictures that captions name, and what it says if they are not there.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <set>

#include "limn/image/image.h"
#include "support/process.h"
#include "support/support.h"

namespace limn::test {
namespace {

using nlohmann::json;

class Pictures : public ::testing::Test {
 protected:
  /// Each is a flat grey of its own.
  void draw(std::initializer_list<const char*> names) {
    for (const char* name : names) folder.write(name, encode_png({1, 1, {++grey, grey, grey}}));
  }
  void list(const char* file, std::initializer_list<const char*> names) {
    std::string text = "image,caption\n";
    for (const char* name : names) text += fmt::format("{},picture {}\n", name, ++captions);
    folder.write(file, text);
  }

  Outcome prepro(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"prepro", "--num_val=0", "--image_size=1"});
    return run_limn(flags, {.folder = folder.path()});
  }
  json entries() const { return json::parse(read_file(folder / "data.json"))["images"]; }
  /// The paths that were prepared, sorted; or else what went wrong.
  std::string paths(const std::vector<std::string>& flags) const {
    const Outcome outcome = prepro(flags);
    if (outcome.status != 0) return outcome.err;
    std::set<std::string> sorted;
    for (const json& entry : entries()) sorted.insert(entry["file_path"]);
    return fmt::to_string(fmt::join(sorted, " "));
  }
  std::string cause(std::initializer_list<const char*> names) {
    list("c.csv", names);
    const Outcome outcome = prepro({"--captions=c.csv", "--images_root=photos"});
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, Not(HasSubstr("would find them")));
    return outcome.err;
  }

  TempFolder folder;
  uint8_t grey = 0;
  int captions = 0;
};

TEST_F(Pictures, OfTwoFilesAreTwoThoughTheirNamesAreOne) {
  draw({"1.png", "sets/dogs/1.png", "sets/cats/1.png"});
  list("sets/dogs/c.csv", {"1.png"});
  list("sets/cats/c.csv", {"1.png"});
  const std::vector<std::string> both{"--captions", "sets/dogs/c.csv", "sets/cats/c.csv"};
  EXPECT_EQ(paths(both), "cats/1.png dogs/1.png");
  EXPECT_EQ(paths({both[0], both[1], both[2], "--images_root=sets"}), "cats/1.png dogs/1.png");
  folder.write("sets/dogs/c.csv", "id,caption\n1,A dog");
  folder.write("sets/cats/c.csv", "id,caption\n1,A cat");
  EXPECT_EQ(paths(both), "cats/1.png dogs/1.png");
}

TEST_F(Pictures, InASubfolderOfEachFileStayApart) {
  draw({"dogs/images/1.png", "cats/images/1.png"});
  list("dogs/c.csv", {"1.png"});
  list("cats/c.csv", {"1.png"});
  EXPECT_EQ(paths({"--captions", "dogs/c.csv", "cats/c.csv", "--images_root=dogs/images"}),
            "../../cats/images/1.png 1.png");
}

TEST_F(Pictures, UnderOneRootAreSharedByTheFilesThatNameThem) {
  draw({"photos/1.png", "ann/1.png"});
  list("ann/c.csv", {"1.png"});
  list("bob/c.csv", {"1.png"});
  EXPECT_EQ(paths({"--captions", "ann/c.csv", "bob/c.csv", "--images_root=photos"}), "1.png");
  EXPECT_EQ(entries()[0]["captions"].size(), 2);
}

TEST_F(Pictures, AreNeverTakenFromTheCurrentFolderByChance) {
  draw({"1.png", "cats/1.png"});
  list("cats/c.csv", {"1.png"});
  ASSERT_EQ(paths({"--captions=cats/c.csv"}), "1.png");
  const std::string beside = read_file(folder / "data.h5");
  ASSERT_EQ(paths({"--captions=cats/c.csv", "--images_root=cats"}), "1.png");
  EXPECT_TRUE(read_file(folder / "data.h5") == beside);

  std::filesystem::remove(folder / "cats/1.png");
  EXPECT_THAT(paths({"--captions=cats/c.csv"}), HasSubstr("--images_root . would find them"));
  ASSERT_EQ(paths({"--captions=cats/c.csv", "--images_root=."}), "1.png");
  EXPECT_FALSE(read_file(folder / "data.h5") == beside);
}

TEST_F(Pictures, AreFoundWhereOnlyOneFileCanBeMeant) {
  draw({"photos/a.png", "photos/x/b.png", "photos/y/b.png", "photos/Cafe\u0301.png", "photos/D.PNG",
        "photos/e.png"});
  list("c.csv", {"/data/upload/7/1234abcd-a.png", "C:\\Users\\me\\y\\b.png", "Caf\u00E9.png",
                 "d.png", "/data/local-files/?d=e.png"});
  EXPECT_EQ(paths({"--captions=c.csv", "--images_root=photos", "--strict"}),
            "Cafe\u0301.png D.PNG a.png e.png y/b.png");

  EXPECT_THAT(cause({"/old/b.png"}),
              AllOf(HasSubstr("could mean"), HasSubstr("x/b.png"), HasSubstr("y/b.png")));
  draw({"photos/x/f.png"});
  EXPECT_THAT(cause({"/old/y/f.png"}), HasSubstr("in another folder"));
  EXPECT_THAT(cause({"/dogs/a.png", "/cats/a.png"}), HasSubstr("another record's name"));
}

TEST_F(Pictures, ThatAreMissingAreGivenTheTrueCause) {
  draw({"photos/a.png", "photos/007.png", "photos/COCO_val2014_000000000042.png", "photos/x/b.png",
        "photos/y/c.png", "photos/my dog.png"});
  EXPECT_THAT(cause({"a.jpg"}), HasSubstr("a.png, with another ending"));
  EXPECT_THAT(cause({"7.png"}), HasSubstr("007.png, whose name has other padding"));
  EXPECT_THAT(cause({"42"}), HasSubstr("COCO_val2014_000000000042.png"));
  EXPECT_THAT(cause({"my%20dog.png"}), HasSubstr("my dog.png"));
  EXPECT_THAT(cause({"b.png", "c.png"}), HasSubstr("in another folder"));
  EXPECT_THAT(cause({"https://example.com/a.png?w=5"}), HasSubstr("it is a URL"));
  EXPECT_THAT(cause({"/mnt/old/z.png"}), HasSubstr("another machine"));
  EXPECT_THAT(cause({"z.png"}), HasSubstr("no picture has a name like it"));
}

TEST_F(Pictures, InAShardAreNamedWithARemedyThatWorks) {
  draw({"loose/a.png"});
  folder.write("loose/a.txt", "A dog");
  make_folder(folder / "photos");
  const Launch here{.folder = folder.path()};
  ASSERT_EQ(Process({"tar", "-cf", "photos/0 0.tar", "-C", "loose", "."}, here).finish().status, 0);
  std::filesystem::remove_all(folder / "loose");
  EXPECT_THAT(cause({"a.png"}), HasSubstr("WebDataset"));
  EXPECT_THAT(paths({"--captions=photos/0 0.tar"}), HasSubstr("WebDataset"));

  const std::string advice = paths({"--captions=photos"});
  const size_t start = advice.find("(mkdir") + 1;
  ASSERT_GT(start, 0) << advice;
  ASSERT_EQ(Process({"sh", "-c", advice.substr(start, advice.find(')', start) - start)}, here)
                .finish()
                .status,
            0);
  EXPECT_EQ(paths({"--images_root=unpacked"}), "a.png");

  folder.write("train.parquet", "PAR1\x15\x04");
  EXPECT_THAT(paths({"--captions=train.parquet"}), HasSubstr("Parquet"));
}

TEST_F(Pictures, OfOneRecordShareItsCaptionItsPromptAndItsSplit) {
  draw({"a1.png", "a2.png", "b1.png", "b2.png"});
  folder.write("c.json",
               R"([{"id": 1, "images": ["a1.png", "a2.png"], "query": "Say", "response": "A dog"},
                             {"id": 2, "images": ["b1.png", "b2.png"], "query": "Tell", "response": "A hen"}])");
  ASSERT_EQ(paths({"--captions=c.json", "--num_test=1"}), "a1.png a2.png b1.png b2.png");
  std::map<std::string, json> by_path;
  for (const json& entry : entries()) by_path[entry["file_path"]] = entry;
  EXPECT_NE(by_path["a1.png"]["split"], by_path["b1.png"]["split"]);
  for (const char* key : {"split", "captions", "prompts"})
    EXPECT_EQ(by_path["a1.png"][key], by_path["a2.png"][key]) << key;
  EXPECT_EQ(by_path["b2.png"]["prompts"], json::array({"Tell"}));
}

}  // namespace
}  // namespace limn::test
