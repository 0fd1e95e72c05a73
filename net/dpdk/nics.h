#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What the kernel says of this machine's NICs. It needs no DPDK.
namespace pippin::net::dpdk {

struct Nic {
  /// Every Ethernet or InfiniBand device on the PCI bus, and every other interface but loopback.
  static std::vector<Nic> all();

  /// By its PCI address, with or without the domain, or by an interface. Throws
  /// `Errc::kInvalidArgument`.
  static Nic named(std::string_view name);

  std::filesystem::path folder() const { return "/sys/bus/pci/devices/" + pci; }

  /// Whether its driver leaves it to a process.
  bool is_unbound_from_kernel() const;

  /// Whether DPDK drives it beside the kernel, through RDMA's verbs.
  bool is_bifurcated() const { return driver.starts_with("mlx"); }

  /// What to write after `dpdk://`.
  std::string dpdk_name() const;

  /// What keeps this process from using it by that name, with the fix; empty if nothing does.
  std::string obstacle() const;

  std::string pci{};  ///< Empty for a virtual interface.
  std::vector<std::string> interfaces{};
  std::string driver{};
  std::optional<unsigned> numa_node{};
  std::string link{};
  std::string rdma_device{};
  std::string iommu_group{};
};

/// Without its end; empty if there is no such file.
std::string first_line(const std::filesystem::path& file);

/// The names in a folder, in order; none if there is no such folder.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// The bytes of reserved huge pages that are free.
std::uint64_t free_huge_memory();

/// Whether this process can have `bytes` of them. Its cgroup may allow fewer than are free.
bool can_have_huge_memory(std::uint64_t bytes);

}  // namespace pippin::net::dpdk
