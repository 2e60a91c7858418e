#include "limn/nn/graph_cache.h"

#include "support/support.h"

namespace limn::test {
namespace {

using ::testing::IsEmpty;

constexpr auto kCapacity = static_cast<int64_t>(nn::GraphCache::kCapacity);
constexpr int64_t kIdleCalls = nn::GraphCache::kIdleCallsBeforeEviction;

struct Counts {
  int64_t eager_runs = 0;
  int64_t captures = 0;
  int64_t replays = 0;
  int64_t live_graphs = 0;
};

/// A device that only counts what is done with its graphs.
class CountingBackend final : public Backend {
 public:
  explicit CountingBackend(Counts& counts) : counts_(counts) {}

  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*work*/) override {
    ++counts_.captures;
    return std::make_unique<Graph>(counts_);
  }

  const DeviceInfo& info() const override { return info_; }
  void* allocate(size_t /*bytes*/) override { return nullptr; }
  void release(void* /*memory*/) noexcept override {}
  void copy_to_device(const void* /*host*/, void* /*device*/, size_t /*bytes*/) override {}
  void copy_to_host(const void* /*device*/, void* /*host*/, size_t /*bytes*/) override {}
  std::vector<TimedOp> time_ops(const std::function<void()>& /*work*/) override { return {}; }
  size_t free_bytes() override { return 0; }
  size_t workspace_bytes(const ops::Op& /*op*/) override { return 0; }
  size_t bytes_for(const Demands& /*demands*/) const override { return 0; }

 private:
  struct Graph final : CapturedGraph {
    explicit Graph(Counts& shared) : counts(shared) { ++counts.live_graphs; }
    ~Graph() override { --counts.live_graphs; }
    void replay() override { ++counts.replays; }

    Counts& counts;
  };

  void execute(const ops::Op& /*op*/) override {}

  Counts& counts_;
  DeviceInfo info_;
};

class GraphCache : public ::testing::Test {
 protected:
  /// Runs the keys from `first` up to `end` in turn, `rounds` times.
  void cycle(int64_t first, int64_t end, int64_t rounds = 1) {
    for (int64_t round = 0; round < rounds; ++round) {
      for (int64_t key = first; key < end; ++key) cache_.run({key}, [&] { ++counts_.eager_runs; });
    }
  }

  Counts counts_;
  std::vector<std::string> warnings_;
  nn::Device device_{std::make_unique<CountingBackend>(counts_), DType::kFloat32};
  nn::GraphCache cache_{device_,
                        [this](LogLevel, std::string_view text) { warnings_.emplace_back(text); }};
};

TEST_F(GraphCache, CapturesEachKeyOnceIfAllFit) {
  cycle(0, kCapacity, 100);
  EXPECT_EQ(counts_.eager_runs, kCapacity);
  EXPECT_EQ(counts_.captures, kCapacity);
  EXPECT_EQ(counts_.replays, 99 * kCapacity);
  EXPECT_THAT(warnings_, IsEmpty());
}

TEST_F(GraphCache, StopsCapturingWhenTheKeysInUseDoNotFit) {
  cycle(0, 3 * kCapacity, 100);
  EXPECT_EQ(counts_.captures, kCapacity);
  EXPECT_EQ(counts_.replays, 99 * kCapacity);
  EXPECT_EQ(counts_.eager_runs + counts_.replays, 300 * kCapacity);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("without a CUDA graph")));
}

TEST_F(GraphCache, ReplacesTheGraphsThatAreNoLongerUsed) {
  cycle(0, kCapacity);
  // The first graph to be captured is the only one that stays in use.
  cycle(0, 1, kIdleCalls);
  cycle(kCapacity, 2 * kCapacity - 1);
  EXPECT_EQ(counts_.live_graphs, kCapacity);

  const int64_t eager_runs = counts_.eager_runs;
  cycle(0, 1);
  cycle(kCapacity, 2 * kCapacity - 1);
  EXPECT_EQ(counts_.eager_runs, eager_runs);
  cycle(1, 2);
  EXPECT_EQ(counts_.eager_runs, eager_runs + 1);
}

TEST_F(GraphCache, RarelyCapturesIfNoKeyRepeats) {
  cycle(0, 10 * kIdleCalls);
  EXPECT_EQ(counts_.captures, 10 * kCapacity);
  EXPECT_EQ(counts_.live_graphs, kCapacity);
}

}  // namespace
}  // namespace limn::test
