#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.h"

// What the machine allows this process, and where its threads and memory are placed.
namespace pippin::runtime {

/// The number after the word `label` in a file such as `/proc/meminfo`.
std::optional<std::uint64_t> read_field(const std::filesystem::path& file, std::string_view label);

// The tightest limits of the process's cgroups and their ancestors, version 1 or 2. Each reads
// `/proc` and `/sys` below `root`.
std::optional<double> cgroup_cpus(const std::filesystem::path& root = "/");
std::optional<std::uint64_t> cgroup_memory(const std::filesystem::path& root = "/");

struct MemoryLimit {
  std::uint64_t bytes;
  std::string_view origin;  ///< Names the limit in a message: "<origin> is 4 GiB".
};

/// How much memory the process could still commit.
MemoryLimit memory_limit();

/// The CPUs of the calling thread's affinity mask. Never empty.
std::vector<unsigned> allowed_cpus();

/// Confines the calling thread to `cpus`. A sandbox may refuse, which costs only speed.
void run_on_cpus(std::span<const unsigned> cpus);

/// How many threads the process has; 0 if that is unknown.
std::size_t thread_count();

/// Pins the calling thread, and makes its memory come from that CPU's NUMA node.
void pin_to_cpu(unsigned cpu);

/// Spreads untouched memory that all cores use over the NUMA nodes of the allowed CPUs.
void interleave_over_numa_nodes(MutableBytes memory);

/// Takes untouched memory from this NUMA node, for as long as the node has any.
void prefer_numa_node(MutableBytes memory, unsigned node);

/// The NUMA node of the CPU that runs the calling thread.
unsigned numa_node_here();

}  // namespace pippin::runtime
