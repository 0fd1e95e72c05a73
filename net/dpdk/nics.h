#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What the kernel reports about this machine's NICs. This code does not need DPDK.
namespace pippin::net::dpdk {

struct Nic {
  /// Every Ethernet or InfiniBand device on the PCI bus, and every other interface but loopback.
  static std::vector<Nic> all();

  /// Finds a NIC by its PCI address, with or without the domain, or by the name of an interface.
  /// Throws `Errc::kInvalidArgument`.
  static Nic named(std::string_view name);

  std::filesystem::path folder() const { return "/sys/bus/pci/devices/" + pci; }

  /// Whether the NIC is bound to a driver that hands it to user space, such as vfio-pci.
  bool is_unbound_from_kernel() const;

  /// Whether the NIC keeps the kernel's driver, and DPDK reaches it through RDMA verbs.
  bool is_bifurcated() const { return shares_traffic() || driver == "mana"; }

  /// Whether the kernel's interface goes on working beside DPDK.
  bool shares_traffic() const { return driver.starts_with("mlx"); }

  /// What to write after `dpdk://`.
  std::string dpdk_name() const;

  /// Why this process cannot use the NIC with DPDK, and how to fix that; empty if it can.
  std::string obstacle() const;

  std::string pci{};  ///< Empty for a virtual interface.
  std::vector<std::string> interfaces{};
  std::string driver{};
  std::optional<unsigned> numa_node{};
  std::string link{};
  std::string rdma_device{};
  std::string iommu_group{};
};

/// The file's first line, without the newline; empty if there is no such file.
std::string first_line(const std::filesystem::path& file);

/// The sorted names in a directory; empty if there is no such directory.
std::vector<std::string> names_in(const std::filesystem::path& folder);

/// The bytes of reserved huge pages that are free, of every size.
std::uint64_t free_huge_memory();

/// Whether this process can allocate `bytes` of huge pages. Its cgroup may allow fewer than are
/// free.
bool can_have_huge_memory(std::uint64_t bytes);

}  // namespace pippin::net::dpdk
