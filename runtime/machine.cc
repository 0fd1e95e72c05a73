#include "runtime/machine.h"

#include <numa.h>
#include <numaif.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <string>

#include "base/mapping.h"
#include "base/text.h"

namespace pippin::runtime {
namespace {

namespace fs = std::filesystem;

/// Room for the 8,192 CPUs that Linux can be built for.
using CpuMask = std::array<cpu_set_t, 8>;

/// The positive number in a file's `index`th word. "max" and -1 mean that there is no limit.
std::optional<std::uint64_t> read_limit(const fs::path& file, int index = 0) {
  std::ifstream in{file};
  std::string word;
  for (int i = 0; i <= index; ++i) in >> word;
  const auto number = parse_integer<std::uint64_t>(word);
  return in && number > 0U ? number : std::nullopt;
}

template <class T>
void tighten(std::optional<T>& limit, std::optional<T> candidate) {
  if (candidate && (!limit || *candidate < *limit)) limit = candidate;
}

std::optional<double> ratio(std::optional<std::uint64_t> quota,
                            std::optional<std::uint64_t> period) {
  if (!quota || !period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

void tighten_by(CgroupLimits& limits, const fs::path& group) {
  tighten(limits.memory, read_limit(group / "memory.max"));
  tighten(limits.memory, read_limit(group / "memory.limit_in_bytes"));
  tighten(limits.cpus, ratio(read_limit(group / "cpu.max"), read_limit(group / "cpu.max", 1)));
  tighten(limits.cpus,
          ratio(read_limit(group / "cpu.cfs_quota_us"), read_limit(group / "cpu.cfs_period_us")));
}

std::uint64_t available_memory() {
  if (const auto kibibytes = read_field("/proc/meminfo", "MemAvailable:")) return *kibibytes * kKiB;
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_size();
}

bool has_numa_nodes() { return ::numa_available() >= 0 && ::numa_max_node() > 0; }

}  // namespace

std::optional<std::uint64_t> read_field(const fs::path& file, std::string_view label) {
  std::ifstream in{file};
  std::uint64_t number = 0;
  for (std::string word; in >> word;) {
    if (word == label && in >> number) return number;
  }
  return std::nullopt;
}

CgroupLimits CgroupLimits::read(const fs::path& root) {
  CgroupLimits limits;
  std::ifstream in{root / "proc/self/cgroup"};
  for (std::string line; std::getline(in, line);) {
    const std::vector<std::string_view> fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) continue;
    // In a container the path may name the host's groups, and the mount's root is the one to read.
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    tighten_by(limits, group);
    for (const fs::path& step : fs::path{fields[2].data()}.relative_path()) {
      tighten_by(limits, group /= step);
    }
  }
  return limits;
}

MemoryLimit memory_limit() {
  const std::uint64_t available = available_memory();
  const std::optional<std::uint64_t> cgroup = CgroupLimits::read().memory;
  if (cgroup && *cgroup < available) return {*cgroup, "the cgroup's memory limit"};
  return {available, "the machine's available memory"};
}

std::vector<unsigned> allowed_cpus() {
  CpuMask mask{};
  if (::sched_getaffinity(0, sizeof mask, mask.data()) != 0) return {0};
  std::vector<unsigned> cpus;
  for (unsigned cpu = 0; cpu < 8 * sizeof mask; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof mask, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

void run_on_cpus(std::span<const unsigned> cpus) {
  CpuMask mask{};
  for (const unsigned cpu : cpus) CPU_SET_S(cpu, sizeof mask, mask.data());
  ::sched_setaffinity(0, sizeof mask, mask.data());
}

std::size_t thread_count() { return read_field("/proc/self/status", "Threads:").value_or(0); }

void pin_to_cpu(unsigned cpu) {
  run_on_cpus({&cpu, 1});
  if (has_numa_nodes()) ::numa_set_localalloc();
}

void interleave_over_numa_nodes(MutableBytes memory) {
  if (!has_numa_nodes()) return;
  const std::unique_ptr<bitmask, void (*)(bitmask*)> nodes{::numa_allocate_nodemask(),
                                                           ::numa_bitmask_free};
  // The process's mask, as the calling thread may be pinned.
  for (unsigned cpu = 0; cpu < ::numa_all_cpus_ptr->size; ++cpu) {
    if (::numa_bitmask_isbitset(::numa_all_cpus_ptr, cpu) == 0) continue;
    const int node = ::numa_node_of_cpu(static_cast<int>(cpu));
    if (node >= 0) ::numa_bitmask_setbit(nodes.get(), static_cast<unsigned>(node));
  }
  ::mbind(memory.data(), memory.size(), MPOL_INTERLEAVE, nodes->maskp, nodes->size + 1, 0);
}

}  // namespace pippin::runtime
