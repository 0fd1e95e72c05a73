#include "runtime/machine.h"

#include <gtest/gtest.h>

#include "tests/support/temporary_folder.h"

namespace pippin::runtime {
namespace {

TEST(Cgroups, Version2GivesTheTightestLimitOfAllAncestors) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/pods/one\n");
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  root.write("sys/fs/cgroup/pods/memory.max", "max\n");
  root.write("sys/fs/cgroup/pods/one/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/pods/one/memory.max", "1073741824\n");
  EXPECT_EQ(cgroup_cpus(root.path()), 2.5);
  EXPECT_EQ(cgroup_memory(root.path()), kGiB);
}

TEST(Cgroups, Version1IsReadAtTheMountsRootInsideAContainer) {
  const test::TemporaryFolder root;
  root.write("proc/self/cgroup", "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "536870912\n");
  EXPECT_EQ(cgroup_cpus(root.path()), 0.5);
  EXPECT_EQ(cgroup_memory(root.path()), 512 * kMiB);
}

TEST(Cgroups, NoQuotaAndNoFilesMeanNoLimit) {
  const test::TemporaryFolder root;
  EXPECT_FALSE(cgroup_memory(root.path()));
  root.write("proc/self/cgroup", "1:cpu:/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_FALSE(cgroup_cpus(root.path()));
}

}  // namespace
}  // namespace pippin::runtime
