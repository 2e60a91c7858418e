#include "limn/core/container.h"

#include "support/support.h"

namespace limn::test {
namespace {

TEST(CoresInQuota, IsTheTightestOfAUnifiedHierarchy) {
  const TempFolder root;
  EXPECT_EQ(cores_in_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 8);
  root.write("sys/fs/cgroup/job/cpu.max", "175000 50000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 3);
  root.write("sys/fs/cgroup/job/step/cpu.max", "20000 100000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 1);
}

TEST(CoresInQuota, ReadsTheOlderKindToo) {
  const TempFolder root;
  root.write("proc/self/cgroup", "7:cpuset:/other\n3:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/other/cpu.cfs_quota_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/other/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cores_in_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "400000\n");
  EXPECT_EQ(cores_in_quota(root.path()), 4);
}

}  // namespace
}  // namespace limn::test
