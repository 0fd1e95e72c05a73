#include "net/dpdk/nics.h"

#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <fstream>

#include "base/fail.h"
#include "base/file_descriptor.h"
#include "base/mapping.h"
#include "base/text.h"

namespace pippin::net::dpdk {
namespace {

namespace fs = std::filesystem;

const char* const kInterfaces = "/sys/class/net";

std::string name_behind(const fs::path& link) {
  std::error_code none;
  return fs::read_symlink(link, none).filename();
}

std::string link_of(const std::string& interface) {
  const fs::path folder = fs::path{kInterfaces} / interface;
  if (first_line(folder / "carrier") != "1") return "down";
  const std::optional<unsigned> speed = parse_integer<unsigned>(first_line(folder / "speed"));
  return speed ? fmt::format("up, {:g} Gb/s", *speed / 1e3) : "up";
}

Nic on_pci(const std::string& address) {
  Nic nic{.pci = address};
  const fs::path folder = nic.folder();
  nic.interfaces = names_in(folder / "net");
  for (const std::string& child : names_in(folder)) {
    if (child.starts_with("virtio")) nic.interfaces = names_in(folder / child / "net");
  }
  nic.driver = name_behind(folder / "driver");
  nic.numa_node = parse_integer<unsigned>(first_line(folder / "numa_node"));
  nic.iommu_group = name_behind(folder / "iommu_group");
  for (const std::string& device : names_in(folder / "infiniband")) nic.rdma_device = device;
  return nic;
}

struct HugePages {
  std::uint64_t size;
  std::uint64_t free_bytes;
};

/// The kernel has a directory for each size, with a name such as `hugepages-2048kB`.
std::vector<HugePages> huge_pages_by_size() {
  const fs::path folder = "/sys/kernel/mm/hugepages";
  std::vector<HugePages> all;
  for (const std::string& name : names_in(folder)) {
    const std::size_t digits = name.find('-') + 1;
    const std::uint64_t size =
        parse_integer<std::uint64_t>(name.substr(digits, name.size() - digits - 2)).value_or(0) *
        kKiB;
    const auto count = parse_integer<std::uint64_t>(first_line(folder / name / "free_hugepages"));
    all.push_back({size, size * count.value_or(0)});
  }
  return all;
}

bool may_open(const std::string& file) { return ::access(file.c_str(), R_OK | W_OK) == 0; }

}  // namespace

std::vector<Nic> Nic::all() {
  std::vector<Nic> nics;
  for (const std::string& address : names_in("/sys/bus/pci/devices")) {
    if (first_line(Nic{.pci = address}.folder() / "class").starts_with("0x02"))
      nics.push_back(on_pci(address));
  }
  for (const std::string& name : names_in(kInterfaces)) {
    const fs::path folder = fs::path{kInterfaces} / name;
    const auto has_it = [&](const Nic& nic) {
      return std::ranges::count(nic.interfaces, name) != 0;
    };
    if (first_line(folder / "type") != "1" || std::ranges::any_of(nics, has_it)) continue;
    nics.push_back({.interfaces = {name}, .driver = name_behind(folder / "device/driver")});
  }
  for (Nic& nic : nics) {
    if (nic.interfaces.empty()) continue;
    nic.link = link_of(nic.interfaces.front());
    for (const std::string& device : names_in("/sys/class/infiniband")) {
      const std::string parent = first_line("/sys/class/infiniband/" + device + "/parent");
      if (parent == nic.interfaces.front()) nic.rdma_device = device;
    }
  }
  return nics;
}

Nic Nic::named(std::string_view name) {
  name = trim(name);
  const std::string lowered = to_lower(name);
  for (const Nic& nic : all()) {
    const bool is_its_address =
        !nic.pci.empty() && (nic.pci == lowered || nic.pci == "0000:" + lowered);
    if (is_its_address || std::ranges::count(nic.interfaces, name) != 0) return nic;
  }
  // The interface may exist without being listed: in a network namespace, /sys may still show
  // another namespace's interfaces.
  if (::if_nametoindex(std::string{name}.c_str()) != 0) return {.interfaces = {std::string{name}}};
  fail(Errc::kInvalidArgument,
       "this machine has no NIC {}; pippin nic list shows those that it has", quote(name));
}

bool Nic::is_unbound_from_kernel() const {
  return driver == "vfio-pci" || driver == "uio_pci_generic" || driver == "igb_uio";
}

std::string Nic::dpdk_name() const { return pci.empty() ? interfaces.front() : pci; }

std::string Nic::obstacle() const {
  if (pci.empty()) {
    const FileDescriptor probe{::socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0)};
    return probe ? "" : "it needs CAP_NET_RAW; run as root, or give the program that with setcap";
  }
  if (!is_unbound_from_kernel() && !is_bifurcated()) {
    return fmt::format("it has {}; run: pippin nic setup {}",
                       driver.empty() ? "no driver" : "the kernel's driver " + driver, pci);
  }
  // Without an IOMMU, vfio names its groups differently, and DPDK needs physical addresses.
  const bool lacks_iommu = fs::exists("/dev/vfio/noiommu-" + iommu_group);
  if (driver == "vfio-pci" && lacks_iommu && ::geteuid() != 0)
    return "only root can use vfio-pci without an IOMMU";
  if (driver == "vfio-pci" && !lacks_iommu && !may_open("/dev/vfio/" + iommu_group)) {
    return fmt::format("this user may not open /dev/vfio/{}; chown it, or run as root",
                       iommu_group);
  }
  if (driver.find("uio") != std::string::npos && ::geteuid() != 0) {
    return "only root can use " + driver + "; turn on the IOMMU, and bind it to vfio-pci";
  }
  return free_huge_memory() != 0
             ? ""
             : "no huge pages are free; run: pippin nic setup --huge-pages 512MiB";
}

std::string first_line(const fs::path& file) {
  std::ifstream in{file};
  std::string line;
  std::getline(in, line);
  return line;
}

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code none;
  for (const auto& entry : fs::directory_iterator{folder, none})
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

std::uint64_t free_huge_memory() {
  std::uint64_t sum = 0;
  for (const HugePages& pages : huge_pages_by_size()) sum += pages.free_bytes;
  return sum;
}

bool can_have_huge_memory(std::uint64_t bytes) {
  return std::ranges::any_of(huge_pages_by_size(), [bytes](const HugePages& pages) {
    return pages.free_bytes >= bytes && Mapping::of_reserved_pages(bytes, pages.size).size() != 0;
  });
}

}  // namespace pippin::net::dpdk
