#include "limn/doctor/machine.h"

#include <unistd.h>

#include "limn/doctor/data.h"
#include "support/support.h"
#include "support/variable.h"

namespace limn::test {
namespace {

using doctor::Check;
using doctor::Status;

void expect(const Check& check, Status status, const std::string& detail,
            const std::string& remedy = "") {
  EXPECT_EQ(check.status, status) << check.detail;
  EXPECT_THAT(check.detail, HasSubstr(detail));
  EXPECT_THAT(check.remedy, HasSubstr(remedy));
  EXPECT_EQ(check.remedy.empty(), status == Status::kOk) << check.detail;
}

TEST(Driver, TellsItsFaultsApart) {
  const TempFolder root;
  const Path library = "/usr/lib/libcuda.so.580.65.06";
  const auto check = [&](const std::optional<Path>& found) {
    return doctor::check_driver(found, root.path());
  };
  expect(check({}), Status::kWarn, "no NVIDIA driver", "install");
  expect(check(library), Status::kFail, "no kernel module", "--gpus all");
  root.write(
      "proc/driver/nvidia/version",
      "NVRM version: NVIDIA UNIX x86_64 Kernel Module  580.65.06  Sun Jul 27\nGCC version 12.2.0");
  expect(check(library), Status::kFail, "no /dev/nvidiactl", "--gpus all");
  root.write("dev/nvidiactl", "");
  expect(check({}), Status::kFail, "libcuda.so.1 does not load", "--gpus all");
  expect(check(library), Status::kOk, "kernel module 580.65.06");
  expect(check("/usr/lib/libcuda.so.590.1"), Status::kFail, "differ", "reboot");
  expect(check("/usr/local/cuda/compat/libcuda.so.590.1"), Status::kOk, "590.1");
  expect(check("/usr/local/cuda/lib64/stubs/libcuda.so"), Status::kFail, "stub", "LD_LIBRARY_PATH");
}

TEST(Driver, NamesANodeThatIsClosed) {
  if (geteuid() == 0) GTEST_SKIP() << "nothing is closed to root";
  const TempFolder root;
  std::filesystem::permissions(root.write("dev/nvidiactl", ""), std::filesystem::perms::none);
  expect(doctor::check_driver("libcuda.so.1", root.path()), Status::kFail, "closed to this user",
         "group");
}

TEST(VisibleDevices, AreParsedAsCudaDoes) {
  const auto check = [](const char* value, int64_t gpuid) {
    const ScopedVariable variable("CUDA_VISIBLE_DEVICES", value);
    return doctor::check_visible_devices(gpuid);
  };
  expect(check("2,GPU-8932f937,MIG-1a", 2), Status::kOk, "2,GPU-");
  expect(check("3", 3), Status::kFail, "no GPU 3", "counts the visible ones");
  expect(check("", -2), Status::kWarn, "hides every GPU", "unset");
  expect(check("-1", 0), Status::kFail, "'-1' names no GPU");
  expect(check("0,cuda:1", 0), Status::kWarn, "'cuda:1' names no GPU", "as in 0,2");
  expect(check("1,1", 0), Status::kFail, "listed twice");
}

TEST(JitCache, MustBeAFolderOfOurOwn) {
  const TempFolder folder;
  const auto check = [](const Path& path) {
    const ScopedVariable variable("CUDA_CACHE_PATH", path);
    return doctor::check_jit_cache();
  };
  expect(check(folder / "new"), Status::kOk, "new");
  EXPECT_FALSE(exists(folder / "new"));
  expect(check(folder.write("file", "") / "below"), Status::kWarn, "is not a folder",
         "CUDA_CACHE_PATH");
  const bool given_away = chown(folder.path().c_str(), geteuid() + 1, getegid()) == 0;
  expect(check(given_away ? folder.path() : "/usr"), Status::kWarn, "belongs to user");
}

TEST(HostMemory, IsBoundByTheTightestGroupAbove) {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 99 kB\nMemAvailable:  8388608 kB\nSwapFree: 1048576 kB\n");
  root.write("proc/self/status", "VmSize: 4096 kB\nRssAnon: 1024 kB\n");
  EXPECT_EQ(read_host_memory(root.path()).free(), size_t{9} << 30);
  expect(doctor::check_host_memory(read_host_memory(root.path())), Status::kOk, "9.00 GiB");

  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/memory.max", "1073741824\n");
  EXPECT_EQ(read_host_memory(root.path()).free(), size_t{1023} << 20);
  expect(doctor::check_host_memory(read_host_memory(root.path())), Status::kWarn,
         "may use 1.00 GiB", "limit");

  root.write("proc/self/cgroup", "5:cpu:/other\n4:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "2097152\n");
  EXPECT_EQ(read_host_memory(root.path()).free(), size_t{1} << 20);
  expect(doctor::check_host_memory({.address_limit = size_t{8} << 30}), Status::kWarn,
         "address space", "ulimit -v");
}

TEST(HostMemory, CountsWhatOthersHoldAtEveryLevelButNotTheirCaches) {
  const TempFolder root;
  root.write("proc/self/cgroup", "0::/user/job/step\n");
  const auto group = [&](const Path& name, const std::string& limit, size_t used) {
    root.write("sys/fs/cgroup" / name / "memory.max", limit);
    root.write("sys/fs/cgroup" / name / "memory.current", std::to_string(used));
  };
  const auto free = [&] { return read_host_memory(root.path()).free(); };
  group("user/job/step", "max", 1000);
  group("user/job", "8000", 5000);
  EXPECT_EQ(free(), 3000);
  // The larger limit has less room, since other jobs fill it.
  group("user", "20000", 19000);
  EXPECT_EQ(free(), 1000);
  root.write("sys/fs/cgroup/user/memory.stat",
             "anon 9\nfile 9000\nshmem 8300\ninactive_file 400\nactive_file 300\n"
             "slab_reclaimable 50\n");
  EXPECT_EQ(free(), 1750);
  root.write("sys/fs/cgroup/user/job/step/memory.high", "1200");
  EXPECT_EQ(free(), 200);
  group("user/job", "8000", 8100);
  EXPECT_EQ(free(), 0);
}

TEST(HostMemory, CountsTheSameInVersionOneWhereverItIsMounted) {
  const TempFolder root;
  root.write("proc/self/cgroup", "4:hugetlb,memory:/docker/abc/job\n0::/\n");
  root.write("proc/self/mountinfo",
             "37 36 0:33 / /cg/cpu rw - cgroup cgroup rw,cpu\n"
             "40 36 0:36 /docker/abc /cg/mem rw shared:9 - cgroup cgroup rw,hugetlb,memory\n");
  const auto free = [&] { return read_host_memory(root.path()).free(); };
  root.write("cg/mem/job/memory.limit_in_bytes", "9223372036854771712");
  root.write("cg/mem/job/memory.usage_in_bytes", "1000");
  root.write("cg/mem/memory.limit_in_bytes", "8000");
  root.write("cg/mem/memory.usage_in_bytes", "7000");
  root.write(
      "cg/mem/memory.stat",
      "inactive_file 1\ntotal_cache 6000\ntotal_inactive_file 1500\ntotal_active_file 500\n");
  EXPECT_EQ(free(), 3000);
  root.write("cg/mem/memory.memsw.limit_in_bytes", "8000");
  root.write("cg/mem/memory.memsw.usage_in_bytes", "7500");
  EXPECT_EQ(free(), 2500);
  // Without a hierarchy, the group above limits only its own processes.
  root.write("cg/mem/memory.use_hierarchy", "0");
  root.write("cg/mem/job/memory.stat", "hierarchical_memory_limit 6000\n");
  EXPECT_EQ(free(), 5000);
}

TEST(HostMemory, IsSharedOnlyAmongTheProcessesUnderEachLimit) {
  const MemoryGroup job{.id = 1, .limit = 1000, .used = 400};
  const MemoryGroup task{.id = 2, .limit = 250};
  const std::vector<std::vector<MemoryGroup>> ranks{{task, job}, {job}, {}};
  EXPECT_EQ((HostMemory{.available = 3000, .groups = {task, job}}.share_of_free(ranks)), 250);
  EXPECT_EQ((HostMemory{.available = 3000, .groups = {job}}.share_of_free(ranks)), 300);
  EXPECT_EQ(HostMemory{.available = 3000}.share_of_free(ranks), 1000);
  EXPECT_EQ((HostMemory{.address_limit = 900, .mapped = 100}.share_of_free(ranks)), 800);
}

TEST(Output, NeedsRoomForTwoCheckpoints) {
  const TempFolder folder;
  const RunPaths paths(folder / "runs", "");
  const size_t free = std::filesystem::space(folder.path()).available;
  const auto check = [&](size_t model, size_t run, bool resuming) {
    return doctor::check_output(paths, {.model_file_bytes = model, .run_file_bytes = run},
                                resuming);
  };
  expect(check(1, 3, false), Status::kOk, "free");
  expect(check(free / 5, free / 5 * 3, false), Status::kWarn, "only the first", "free some space");
  expect(check(free / 5, free / 5 * 3, true), Status::kOk, "free");
  expect(check(free, 3 * free, false), Status::kFail, "not even the first", "``checkpoint_path``");
  EXPECT_FALSE(exists(folder / "runs"));
  expect(doctor::check_output({folder.write("file", "") / "runs", ""}, {}, false), Status::kFail,
         "is not a folder");
}

}  // namespace
}  // namespace limn::test
