#include "limn/core/stored_floats.h"

#include <numeric>

#include <csignal>
#include "limn/process/interrupt.h"
#include "support/support.h"

namespace limn::test {
namespace {

class StoredFloatsTest : public ::testing::Test {
 protected:
  static constexpr int64_t kCount = 5000;

  /// The numbers from `first` up, after `offset` other bytes.
  static std::string contents(size_t offset, float first) {
    std::vector<float> values(kCount);
    std::iota(values.begin(), values.end(), first);
    return std::string(offset, 'x') +
           std::string(reinterpret_cast<const char*>(values.data()), kCount * sizeof(float));
  }
  StoredFloats store_at(size_t offset) const {
    return {std::make_shared<File>(folder.write("weights", contents(offset, 0)), File::Mode::kRead),
            offset, kCount};
  }
  void overwrite(const std::string& bytes) const {
    File(folder / "weights", File::Mode::kReplace).write_at(0, std::as_bytes(std::span(bytes)));
  }

  TempFolder folder;
};

TEST_F(StoredFloatsTest, AreMappedOnlyIfAligned) {
  EXPECT_EQ(static_cast<const float*>(store_at(4100).map())[4999], 4999);
  StoredFloats unaligned = store_at(4102);
  EXPECT_EQ(unaligned.map(), nullptr);
  std::vector<float> values(2);
  unaligned.read(7, values);
  EXPECT_THAT(values, ElementsAre(7, 8));
}

TEST_F(StoredFloatsTest, OutliveTheirNameAndAnEqualCopy) {
  StoredFloats stored = store_at(8);
  const auto* values = static_cast<const float*>(stored.map());
  overwrite(contents(8, 0));
  EXPECT_NO_THROW(stored.require_unchanged());
  write_file_atomically(folder / "weights", contents(8, 1));
  EXPECT_NO_THROW(stored.require_unchanged());
  EXPECT_EQ(values[9], 9);
}

TEST_F(StoredFloatsTest, NoticeAnotherFileWrittenOverTheirs) {
  const StoredFloats stored = store_at(8);
  for (const std::string& other : {contents(8, 1), std::string("short")}) {
    overwrite(other);
    EXPECT_THAT(error_of([&] { stored.require_unchanged(); }),
                HasSubstr("weights was overwritten"));
  }
}

TEST_F(StoredFloatsTest, NameAFileThatIsCutShortUnderTheirMapping) {
  StoredFloats stored = store_at(8);
  stored.map();
  StoredFloats newest = store_at(8);
  const auto* values = static_cast<const volatile float*>(newest.map());
  stored.unmap();
  overwrite("");
  const auto read_last = [&] { static_cast<void>(values[4999] + 1); };
  EXPECT_EXIT((catch_interrupts(), read_last()), ::testing::ExitedWithCode(1),
              "limn: .*weights was cut short");
  EXPECT_EXIT((catch_interrupts(), std::raise(SIGBUS)), ::testing::KilledBySignal(SIGBUS), "");
}

TEST_F(StoredFloatsTest, InstallNoSignalHandler) {
  const auto before = std::signal(SIGBUS, SIG_DFL);
  StoredFloats stored = store_at(8);
  EXPECT_NE(stored.map(), nullptr);
  EXPECT_EQ(std::signal(SIGBUS, before), SIG_DFL);
}

}  // namespace
}  // namespace limn::test
