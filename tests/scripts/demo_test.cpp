#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "support/process.h"

namespace limn::test {
namespace {

/// Each shape that a caption names, with the word before it: "red circle".
std::multiset<std::string> shapes_in(std::string caption) {
  std::erase_if(caption, [](char letter) { return std::ispunct(letter) != 0; });
  std::ranges::transform(caption, caption.begin(),
                         [](char letter) { return std::tolower(letter); });
  std::multiset<std::string> shapes;
  std::istringstream words(caption);
  for (std::string before, word; words >> word; before = word) {
    if (word == "circle" || word == "square" || word == "triangle") {
      shapes.insert(before.append(" ").append(word));
    }
  }
  return shapes;
}

TEST(Demo, NamesTheShapesAndColoursOfUnseenPictures) {
  const TempFolder folder;
  const Outcome outcome =
      Process({source_folder() / "scripts/demo.sh", "--no-build", folder.path()},
              {.environment = {{"LIMN_BUILD_DIR", build_folder()}}})
          .finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("CIDEr"), HasSubstr((folder / "model_id.html").string())));

  std::map<int64_t, std::multiset<std::string>> drawn;
  const auto truth = nlohmann::json::parse(read_file(folder / "shapes/captions.json"));
  for (const auto& entry : truth["annotations"])
    drawn[entry["image_id"]] = shapes_in(entry["caption"]);

  const auto predictions = nlohmann::json::parse(read_file(folder / "vis/vis.json"));
  ASSERT_EQ(predictions.size(), 200U);
  int right = 0;
  for (const auto& entry : predictions) {
    const auto& expected = drawn.at(entry["image_id"]);
    ASSERT_FALSE(expected.empty());
    right += shapes_in(entry["caption"]) == expected ? 1 : 0;
  }
  std::printf("%d of 200 captions name the right shapes and colours\n", right);
  EXPECT_GE(right, 180);
}

}  // namespace
}  // namespace limn::test
