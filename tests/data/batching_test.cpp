#include "limn/data/batching.h"

#include <algorithm>
#include <set>

#include "limn/core/example.h"
#include "support/support.h"

namespace limn::test {
namespace {

constexpr int64_t kSentences = 200;

std::vector<LengthBatches::Lengths> varied_lengths() {
  std::vector<LengthBatches::Lengths> lengths;
  for (int32_t i = 0; i < kSentences; ++i) {
    const int32_t length = 1 + i * 7 % 23;
    lengths.push_back({static_cast<int32_t>(padded_length(length)), length, length});
  }
  lengths.back().padded = 500;
  return lengths;
}

TEST(LengthBatches, EachEpochHasEveryExampleOnceWithinTheLimitAndInOtherCompany) {
  const std::vector<LengthBatches::Lengths> lengths = varied_lengths();
  const LengthBatches batches(lengths, 100, 1);
  std::array<std::set<std::set<int64_t>>, 2> company;
  int64_t position = 0;
  for (const int64_t epoch : {0, 1}) {
    std::multiset<int64_t> seen;
    for (int64_t steps = batches.steps_until(position, epoch + 1); steps > 0; --steps) {
      const int64_t next = batches.position_after(position, 1);
      const auto [examples, padded] = batches.examples_at(position, next - position);
      EXPECT_TRUE(std::ssize(examples) * padded <= 100 || examples.size() == 1);
      for (const int64_t example : examples) EXPECT_LE(lengths[example].padded, padded);
      seen.insert(examples.begin(), examples.end());
      company[epoch].emplace(examples.begin(), examples.end());
      position = next;
    }
    EXPECT_EQ(seen.size(), kSentences);
    EXPECT_EQ(std::set(seen.begin(), seen.end()).size(), kSentences);
  }
  EXPECT_NE(company[0], company[1]);
  EXPECT_EQ(batches.position_after(0, batches.steps_until(0, 2)), position);
}

TEST(LengthBatches, ARunThatResumesInsideABatchTakesTheRestOfIt) {
  const LengthBatches batches(varied_lengths(), 400, 1);
  int64_t start = 0;
  while (batches.position_after(start, 1) - start < 3) start = batches.position_after(start, 1);
  const int64_t end = batches.position_after(start, 1);
  EXPECT_EQ(batches.position_after(start + 2, 1), end);
  const std::vector<int64_t> whole = batches.examples_at(start, end - start).indices;
  EXPECT_EQ(batches.examples_at(start + 2, end - start - 2).indices,
            std::vector(whole.begin() + 2, whole.end()));
}

}  // namespace
}  // namespace limn::test
