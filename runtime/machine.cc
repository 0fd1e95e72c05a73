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

#include "base/fail.h"
#include "base/fork_guard.h"
#include "base/mapping.h"
#include "base/shared_library.h"
#include "base/text.h"
#include "runtime/log.h"

namespace pippin::runtime {
namespace {

namespace fs = std::filesystem;

/// Large enough for the 8,192 CPUs that Linux can be built for.
using CpuMask = std::array<cpu_set_t, 8>;

/// The positive number in a file's `index`th word. "max" and -1 mean that there is no limit.
std::optional<std::uint64_t> read_limit(const fs::path& file, int index = 0) {
  std::ifstream in{file};
  std::string word;
  for (int i = 0; i <= index; ++i) in >> word;
  const auto number = parse_integer<std::uint64_t>(word);
  return in && number > 0U ? number : std::nullopt;
}

/// The cgroup's CPU quota as a number of CPUs: the quota divided by the period.
std::optional<double> read_quota(const fs::path& group, bool is_version_1) {
  const auto quota = read_limit(group / (is_version_1 ? "cpu.cfs_quota_us" : "cpu.max"));
  if (!quota) return std::nullopt;
  const auto period =
      is_version_1 ? read_limit(group / "cpu.cfs_period_us") : read_limit(group / "cpu.max", 1);
  if (!period) return std::nullopt;
  return static_cast<double>(*quota) / static_cast<double>(*period);
}

std::optional<std::uint64_t> read_memory_limit(const fs::path& group, bool is_version_1) {
  return read_limit(group / (is_version_1 ? "memory.limit_in_bytes" : "memory.max"));
}

/// The lowest limit that `read` finds in the process's cgroup for `controller`, or in an ancestor.
template <class T>
std::optional<T> tightest_limit(const fs::path& root, std::string_view controller,
                                std::optional<T> (*read)(const fs::path&, bool)) {
  std::optional<T> tightest;
  std::ifstream in{root / "proc/self/cgroup"};
  for (std::string line; std::getline(in, line);) {
    const std::vector<std::string_view> fields = split(line, ':');  // id:controllers:path
    if (fields.size() < 3) continue;
    const bool is_version_1 = !fields[1].empty();
    if (is_version_1 && std::ranges::count(split(fields[1], ','), controller) == 0) continue;
    const auto tighten = [&](const fs::path& group) {
      const std::optional<T> limit = read(group, is_version_1);
      if (limit && (!tightest || *limit < *tightest)) tightest = limit;
    };
    // Start at the mount's root. In a container the path may name the host's cgroups, and then only
    // the root has the limit.
    fs::path group = root / "sys/fs/cgroup" / fields[1];
    tighten(group);
    for (const fs::path& step : fs::path{fields[2].data()}.relative_path()) tighten(group /= step);
  }
  return tightest;
}

std::uint64_t available_memory() {
  if (const auto kibibytes = read_field("/proc/meminfo", "MemAvailable:")) return *kibibytes * kKiB;
  return static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES)) * page_size();
}

struct Libnuma {
  SharedLibrary library{"libnuma.so.1", "libnuma, which places memory near its cores", "libnuma1"};
  PIPPIN_IMPORT(mbind);
  PIPPIN_IMPORT(numa_all_cpus_ptr);
  PIPPIN_IMPORT(numa_allocate_nodemask);
  PIPPIN_IMPORT(numa_available);
  PIPPIN_IMPORT(numa_bitmask_free);
  PIPPIN_IMPORT(numa_bitmask_isbitset);
  PIPPIN_IMPORT(numa_bitmask_setbit);
  PIPPIN_IMPORT(numa_node_of_cpu);
  PIPPIN_IMPORT(numa_set_localalloc);
};

/// Null if the machine has one NUMA node, or if libnuma is unavailable, which costs only speed.
const Libnuma* libnuma() {
  return once([]() -> const Libnuma* {
    std::string nodes;  // As "0", "0-3" or "0,8".
    std::ifstream{"/sys/devices/system/node/online"} >> nodes;
    if (nodes.find_first_of("-,") == std::string::npos) return nullptr;
    try {
      const auto& library = loaded<Libnuma>();
      return library.numa_available() >= 0 ? &library : nullptr;
    } catch (const Error& error) {
      log("{}", error.what());
      return nullptr;
    }
  });
}

}  // namespace

std::optional<std::uint64_t> read_field(const fs::path& file, std::string_view label) {
  std::ifstream in{file};
  std::uint64_t number = 0;
  for (std::string word; in >> word;) {
    if (word == label && in >> number) return number;
  }
  return std::nullopt;
}

std::optional<double> cgroup_cpus(const fs::path& root) {
  return tightest_limit(root, "cpu", read_quota);
}

std::optional<std::uint64_t> cgroup_memory(const fs::path& root) {
  return tightest_limit(root, "memory", read_memory_limit);
}

MemoryLimit memory_limit() {
  const std::uint64_t available = available_memory();
  const std::optional<std::uint64_t> cgroup = cgroup_memory();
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
  if (const Libnuma* const numa = libnuma()) numa->numa_set_localalloc();
}

void interleave_over_numa_nodes(MutableBytes memory) {
  const Libnuma* const numa = libnuma();
  if (numa == nullptr) return;
  const std::unique_ptr<bitmask, void (*)(bitmask*)> nodes{numa->numa_allocate_nodemask(),
                                                           numa->numa_bitmask_free};
  // Use the process's CPUs and not the calling thread's, since the thread may be pinned.
  const bitmask* const cpus = *numa->numa_all_cpus_ptr;
  for (unsigned cpu = 0; cpu < cpus->size; ++cpu) {
    if (numa->numa_bitmask_isbitset(cpus, cpu) == 0) continue;
    const int node = numa->numa_node_of_cpu(static_cast<int>(cpu));
    if (node >= 0) numa->numa_bitmask_setbit(nodes.get(), static_cast<unsigned>(node));
  }
  numa->mbind(memory.data(), memory.size(), MPOL_INTERLEAVE, nodes->maskp, nodes->size + 1, 0);
}

void prefer_numa_node(MutableBytes memory, unsigned node) {
  const Libnuma* const numa = libnuma();
  if (numa == nullptr) return;
  const std::unique_ptr<bitmask, void (*)(bitmask*)> nodes{numa->numa_allocate_nodemask(),
                                                           numa->numa_bitmask_free};
  numa->numa_bitmask_setbit(nodes.get(), node);
  numa->mbind(memory.data(), memory.size(), MPOL_PREFERRED, nodes->maskp, nodes->size + 1, 0);
}

unsigned numa_node_here() {
  unsigned node = 0;
  ::getcpu(nullptr, &node);
  return node;
}

}  // namespace pippin::runtime
