#include "limn/core/file.h"

#include <sys/resource.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <optional>

#include "limn/process/interrupt.h"
#include "support/support.h"

namespace limn::test {
namespace {

namespace fs = std::filesystem;

void put(File& file, uint64_t offset, std::string_view text) {
  file.write_at(offset, std::as_bytes(std::span(text)));
}

TEST(File, UpdatingKeepsTheContentsAndReplacingEmptiesThem) {
  const TempFolder folder;
  File file(folder.write("f", "abcdef"), File::Mode::kUpdate);
  put(file, 4, "XYZ");
  EXPECT_EQ(read_file(folder / "f"), "abcdXYZ");
  std::string middle(2, ' ');
  file.read_at(3, std::as_writable_bytes(std::span(middle)));
  EXPECT_EQ(middle, "dX");
  EXPECT_EQ(File(folder / "f", File::Mode::kReplace).size(), 0);
}

TEST(File, FailuresNameThePathAndTheReason) {
  const TempFolder folder;
  EXPECT_THAT(error_of([&] { read_file(folder / "absent"); }),
              AllOf(HasSubstr("absent"), HasSubstr("No such file")));
  EXPECT_THAT(error_of([&] { read_file(folder.path()); }), HasSubstr("Is a directory"));
  const File file(folder.write("short", "abc"), File::Mode::kRead);
  std::array<std::byte, 4> bytes{};
  EXPECT_THAT(error_of([&] { file.read_at(0, bytes); }), HasSubstr("short is cut short at byte 3"));
  EXPECT_THAT(error_of([&] { make_folder(folder / "short/below"); }), HasSubstr("short/below"));
}

TEST(File, ReadsAFileOfManyChunks) {
  const TempFolder folder;
  const std::string contents = std::string(200'001, '\0') + "end";
  EXPECT_EQ(read_file(folder.write("f", contents)), contents);
}

TEST(AtomicFile, KeepsASecondWriterOut) {
  const TempFolder folder;
  AtomicFile first(folder / "f");
  put(first.file(), 0, "first");
  EXPECT_THAT(error_of([&] { write_file_atomically(folder / "f", "second"); }),
              HasSubstr("another process is writing"));
  first.commit();
  EXPECT_EQ(read_file(folder / "f"), "first");
}

TEST(File, ALockExcludesOthersUntilItsHolderCloses) {
  const TempFolder folder;
  std::optional<File> first(std::in_place, folder / "lock", File::Mode::kUpdate);
  File second(folder / "lock", File::Mode::kUpdate);
  EXPECT_TRUE(first->try_lock());
  EXPECT_FALSE(second.try_lock());
  first.reset();
  EXPECT_TRUE(second.try_lock());
}

class AtomicFileTest : public ::testing::Test {
 protected:
  const TempFolder folder;
  const Path path = folder.write("model", "old");
  const Path partial = folder / "model.partial";
};

TEST_F(AtomicFileTest, ReplacesTheFileOnlyOnCommit) {
  AtomicFile output(path);
  put(output.file(), 0, "new");
  EXPECT_EQ(read_file(path), "old");
  output.commit();
  EXPECT_EQ(read_file(path), "new");
  EXPECT_FALSE(fs::exists(partial));
}

TEST_F(AtomicFileTest, WithoutACommitLeavesNoTrace) {
  put(AtomicFile(path).file(), 0, "new");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(fs::exists(partial));
}

TEST_F(AtomicFileTest, AKillHarmsNeitherTheOldFileNorTheNextWrite) {
  const auto killed = [&] {
    AtomicFile output(path);
    put(output.file(), 0, "a longer attempt");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(killed(), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(path), "old");
  write_file_atomically(path, "new");
  EXPECT_EQ(read_file(path), "new");
}

TEST_F(AtomicFileTest, AFullDiskIsExplainedAndKeepsTheOldFile) {
  const auto overflow = [&] {
    catch_interrupts();
    const rlimit limit{1000, 1000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::fputs(error_of([&] { write_file_atomically(path, std::string(2000, 'x')); }).c_str(),
               stderr);
    std::_Exit(0);
  };
  EXPECT_EXIT(overflow(), ::testing::ExitedWithCode(0), "model.*free some space");
  EXPECT_EQ(read_file(path), "old");
  EXPECT_FALSE(fs::exists(partial));
}

TEST_F(AtomicFileTest, RefusesAFolderBeforeAnyWorkIsDone) {
  EXPECT_THAT(error_of([&] { const AtomicFile output(folder.path()); }),
              HasSubstr("Is a directory"));
}

}  // namespace
}  // namespace limn::test
