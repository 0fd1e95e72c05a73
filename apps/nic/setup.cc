#include "apps/nic/setup.h"

#include <fcntl.h>
#include <net/if.h>

#include <algorithm>
#include <fstream>
#include <iostream>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/file_descriptor.h"
#include "base/mapping.h"
#include "base/text.h"
#include "net/dpdk/nics.h"

namespace pippin::apps {
namespace {

namespace fs = std::filesystem;
using net::dpdk::Nic;

/// Writes to the kernel's files, or only says what it would write.
struct KernelEditor {
  void write(const fs::path& file, const std::string& text) const {
    std::cout << "echo " << text << (text.empty() ? "> " : " > ") << file.string() << std::endl;
    if (dry_run) return;
    const FileDescriptor out{::open(file.c_str(), O_WRONLY | O_CLOEXEC)};
    if (out && ::write(out.get(), (text + '\n').data(), text.size() + 1) >= 0) return;
    const int error = errno;
    fail(Errc::kUnavailable, "cannot write {}: {}; {}", file.string(),
         to_lower(describe_errno(error)),
         error == EACCES || error == EROFS ? "run it as root, outside any container" : "see dmesg");
  }

  /// With no `driver`, the kernel chooses.
  void rebind(const Nic& nic, const std::string& driver) const {
    write(nic.folder() / "driver_override", driver);
    if (!nic.driver.empty()) write(nic.folder() / "driver/unbind", nic.pci);
    write("/sys/bus/pci/drivers_probe", nic.pci);
  }

  bool dry_run;
};

/// Whether any route uses the interface. The link-local and multicast routes that every IPv6
/// interface has do not count.
bool carries_a_route(const std::string& interface) {
  std::ifstream version_4{"/proc/net/route"};
  for (std::string line; std::getline(version_4, line);) {
    if (line.starts_with(interface + '\t')) return true;
  }
  std::ifstream version_6{"/proc/net/ipv6_route"};
  for (std::string line; std::getline(version_6, line);) {
    if (line.ends_with(' ' + interface) && !line.starts_with("fe80") && !line.starts_with("ff"))
      return true;
  }
  return false;
}

void check_is_idle(const Nic& nic) {
  constexpr std::string_view kUpper = "upper_";
  const auto is_here = [](const std::string& name) { return ::if_nametoindex(name.c_str()) != 0; };
  if (!nic.driver.empty() && !nic.is_unbound_from_kernel() &&
      (nic.interfaces.empty() || !std::ranges::all_of(nic.interfaces, is_here))) {
    fail(Errc::kInvalidArgument,
         "the interface of {} is not in this network namespace, so it may carry a route unseen; "
         "run this there, or give --force",
         nic.pci);
  }
  for (const std::string& interface : nic.interfaces) {
    std::string use = carries_a_route(interface) ? "carries a route" : "";
    for (const std::string& entry : net::dpdk::names_in("/sys/class/net/" + interface)) {
      if (entry.starts_with(kUpper)) use = "is part of " + quote(entry.substr(kUpper.size()));
    }
    if (use.empty()) continue;
    fail(Errc::kInvalidArgument,
         "{} {}, and the kernel would lose it, perhaps with your login; give --force to do so",
         quote(interface), use);
  }
}

/// The driver to bind the NIC to. Empty means the kernel's default driver.
std::string driver_for(const Nic& nic, const NicSetup& setup) {
  if (nic.pci.empty() || nic.is_bifurcated()) {
    fail(Errc::kInvalidArgument, "{} keeps its driver; use it as it is, with dpdk://{}",
         quote(setup.nic), nic.dpdk_name());
  }
  if (setup.restore) return "";
  std::string driver = to_lower(trim(setup.driver));
  const bool has_vfio =
      !nic.iommu_group.empty() ||
      net::dpdk::first_line("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y";
  if (driver.empty()) driver = has_vfio ? "vfio-pci" : "uio_pci_generic";
  if (!Nic{.driver = driver}.is_unbound_from_kernel()) {
    fail(Errc::kInvalidArgument, "--driver: {} is none of vfio-pci, uio_pci_generic and igb_uio",
         quote(setup.driver));
  }
  if (!setup.force) check_is_idle(nic);
  if (!fs::exists("/sys/bus/pci/drivers/" + driver)) {
    fail(Errc::kUnavailable, "the driver {0} is not loaded; run: modprobe {0}", driver);
  }
  return driver;
}

void reserve_huge_pages(const KernelEditor& editor, std::uint64_t bytes,
                        const std::optional<Nic>& nic) {
  const fs::path whose = nic && nic->numa_node
                             ? fmt::format("/sys/devices/system/node/node{}", *nic->numa_node)
                             : "/sys/kernel/mm";
  const fs::path file = whose / "hugepages/hugepages-2048kB/nr_hugepages";
  const std::string before = net::dpdk::first_line(file);
  const std::string wanted = std::to_string(divide_up(bytes, kHugePage));
  editor.write(file, wanted);
  const std::string given = net::dpdk::first_line(file);
  if (editor.dry_run || parse_integer<std::uint64_t>(given) >= divide_up(bytes, kHugePage)) return;
  editor.write(file, before);
  fail(Errc::kUnavailable,
       "the kernel found only {} of {} huge pages; ask for fewer, or boot with hugepages={}", given,
       wanted, wanted);
}

void change_driver(const KernelEditor& editor, const Nic& nic, const std::string& driver) {
  const bool is_done =
      driver.empty() ? !nic.driver.empty() && !nic.is_unbound_from_kernel() : nic.driver == driver;
  if (is_done) {
    std::cout << "# " << nic.pci << " has " << nic.driver << " already\n";
    return;
  }
  editor.rebind(nic, driver);
  if (editor.dry_run || !Nic::named(nic.pci).driver.empty()) return;
  if (driver.empty())
    fail(Errc::kUnavailable, "no driver of the kernel has taken {}; load its module with modprobe",
         nic.pci);
  editor.rebind(Nic::named(nic.pci), nic.is_unbound_from_kernel() ? nic.driver : "");
  fail(Errc::kUnavailable,
       "{} has refused {}, which has its old driver again; vfio-pci needs the IOMMU on or its "
       "no-IOMMU mode, and uio_pci_generic a device with legacy interrupts",
       driver, nic.pci);
}

}  // namespace

void set_up_nic(const NicSetup& setup) {
  if (setup.nic.empty() && (!setup.huge_pages || setup.restore || !setup.driver.empty())) {
    fail(Errc::kInvalidArgument,
         "name a NIC, or give only --huge-pages; pippin nic list shows the NICs");
  }
  const std::optional<Nic> nic =
      setup.nic.empty() ? std::nullopt : std::optional{Nic::named(setup.nic)};
  const std::string driver = nic ? driver_for(*nic, setup) : "";
  const KernelEditor editor{setup.dry_run};
  if (setup.huge_pages) reserve_huge_pages(editor, *setup.huge_pages, nic);
  if (nic) change_driver(editor, *nic, driver);
}

}  // namespace pippin::apps
