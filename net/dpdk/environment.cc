#include "net/dpdk/environment.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_log.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <mutex>
#include <thread>
#include <utility>

#include <pippin/size.h>

#include "base/fail.h"
#include "base/file_descriptor.h"
#include "base/text.h"
#include "net/dpdk/nics.h"
#include "runtime/machine.h"

namespace pippin::net::dpdk {
namespace {

/// Discards DPDK's log, unless `PIPPIN_DPDK_LOG` is set.
void quieten() {
  if (std::getenv("PIPPIN_DPDK_LOG") != nullptr) return;  // NOLINT(concurrency-mt-unsafe)
  const auto swallow = [](void*, const char*, std::size_t size) {
    return static_cast<ssize_t>(size);
  };
  ::rte_openlog_stream(::fopencookie(nullptr, "w", {nullptr, swallow, nullptr, nullptr}));
}

std::string argument_in(std::string_view written, std::string_view key) {
  for (const std::string_view part : split(written, ',')) {
    if (part.starts_with(key)) return std::string{part.substr(key.size())};
  }
  return "";
}

/// For the drivers that borrow one of the kernel's interfaces. Returns the interface's MTU.
std::size_t check_interface(const std::string& interface, std::size_t mtu) {
  if (::if_nametoindex(interface.c_str()) == 0) {
    fail(Errc::kInvalidArgument,
         "there is no interface {}; give iface= one that pippin nic list shows", quote(interface));
  }
  const std::string obstacle = Nic{.interfaces = {interface}}.obstacle();
  if (!obstacle.empty()) fail(Errc::kUnavailable, "cannot use {}: {}", quote(interface), obstacle);

  const FileDescriptor socket{::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)};
  ifreq question{};
  interface.copy(question.ifr_name, IFNAMSIZ - 1);
  if (::ioctl(socket.get(), SIOCGIFFLAGS, &question) == 0 && (question.ifr_flags & IFF_UP) == 0)
    fail(Errc::kUnavailable, "{} is down; bring it up with ip link set", quote(interface));
  if (::ioctl(socket.get(), SIOCGIFMTU, &question) == 0 && std::cmp_less(question.ifr_mtu, mtu)) {
    fail(Errc::kInvalidArgument, "the MTU of {} is {}; raise it, or lower mtu=", quote(interface),
         question.ifr_mtu);
  }
  return static_cast<std::size_t>(question.ifr_mtu);
}

bool is_of_host(stack::Ip address) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0) fail_to("list the network interfaces", errno);
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner{first, ::freeifaddrs};
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const auto* const own = reinterpret_cast<const sockaddr_in*>(each->ifa_addr);
    if (own != nullptr && own->sin_family == AF_INET && own->sin_addr.s_addr == address)
      return true;
  }
  return false;
}

/// Configuring such a device sets the MTU of the kernel's interface too, so that stays as it is
/// unless the user has given one.
DeviceName beside_kernel(const std::string& interface, DeviceName name,
                         const stack::Settings& settings) {
  if (is_of_host(settings.address)) {
    fail(Errc::kInvalidArgument,
         "the host has the stack's address too, and would lose its traffic on {}; give address= "
         "one of its own",
         quote(interface));
  }
  const std::size_t present = check_interface(interface, settings.is_mtu_given ? 0 : settings.mtu);
  name.mtu = settings.is_mtu_given ? settings.mtu : present;
  name.shared_with = interface;
  return name;
}

std::vector<std::string> environment_arguments(std::span<const DeviceName> devices,
                                               std::uint64_t memory) {
  // DPDK's only lcore is the temporary thread that initializes it. Pippin's cores register
  // themselves.
  std::vector<std::string> arguments{
      "pippin", fmt::format("--lcores=0@{}", runtime::allowed_cpus().front()), "--no-telemetry"};
  bool needs_huge_pages = false;
  for (const DeviceName& device : devices) {
    if (device.is_pci) arguments.push_back("--allow=" + device.whole);
    needs_huge_pages |= device.is_pci;
  }
  if (!needs_huge_pages) arguments.emplace_back("--no-pci");
  // A PCI NIC cannot do without huge pages, so skip the trial allocation and let DPDK try them.
  if (needs_huge_pages ? free_huge_memory() >= memory : can_have_huge_memory(memory)) {
    arguments.emplace_back("--in-memory");
  } else if (needs_huge_pages) {
    fail(Errc::kUnavailable,
         "the stack needs {} of huge pages, and {} are free; raise pippin nic setup --huge-pages, "
         "or use fewer cores",
         format_size(memory), format_size(free_huge_memory()));
  } else {
    // Ask for extra memory: small pages are committed only as they are touched, and a later runtime
    // in this process may need more but cannot restart DPDK.
    arguments.insert(arguments.end(),
                     {"--no-huge", "--no-shconf", "-m", std::to_string(memory / kMiB + 512)});
  }
  return arguments;
}

}  // namespace

DeviceName DeviceName::check(std::string_view written, unsigned index,
                             const stack::Settings& settings) {
  const std::size_t mtu = settings.mtu;
  const std::string_view name = written.substr(0, written.find(','));
  const std::string arguments{written.substr(name.size())};
  if (!name.starts_with("net_")) {
    const Nic nic = Nic::named(name);
    if (nic.pci.empty()) {
      // Use net_pcap rather than net_af_packet, which makes the kernel reassemble fragments into
      // frames too large for any buffer.
      check_interface(nic.dpdk_name(), mtu);
      return check(
          fmt::format("net_pcap,rx_iface_in={0},tx_iface={0}{1}", nic.dpdk_name(), arguments),
          index, settings);
    }
    const std::string obstacle = nic.obstacle();
    if (!obstacle.empty()) fail(Errc::kUnavailable, "cannot use the NIC {}: {}", nic.pci, obstacle);
    DeviceName checked{nic.pci, nic.pci + arguments, true, mtu};
    // One PCI function of MANA has all the ports, and its driver tells them apart by address.
    if (nic.driver == "mana" && name != nic.pci && argument_in(written, "mac=").empty())
      checked.whole += ",mac=" + first_line(fmt::format("/sys/class/net/{}/address", name));
    if (!nic.shares_traffic() || nic.interfaces.empty()) return checked;
    return beside_kernel(nic.interfaces.front(), checked, settings);
  }
  if (name.starts_with("net_af_")) check_interface(argument_in(written, "iface="), mtu);
  const bool has_number = std::isdigit(static_cast<unsigned char>(name.back())) != 0;
  const std::string unique = std::string{name} + (has_number ? "" : std::to_string(index));
  const DeviceName checked{unique, unique + arguments, false, mtu};
  const std::string remote = name.starts_with("net_tap") ? argument_in(written, "remote=") : "";
  return remote.empty() ? checked : beside_kernel(remote, checked, settings);
}

void start_environment(std::span<const DeviceName> devices, std::uint64_t memory) {
  static std::mutex mutex;
  static std::optional<int> outcome;
  const std::scoped_lock lock{mutex};
  if (!outcome) {
    std::vector<std::string> arguments = environment_arguments(devices, memory);
    std::vector<char*> pointers;
    pointers.reserve(arguments.size());
    for (std::string& argument : arguments) pointers.push_back(argument.data());
    quieten();
    std::jthread{[&] {
      outcome =
          ::rte_eal_init(static_cast<int>(pointers.size()), pointers.data()) < 0 ? rte_errno : 0;
    }};
  }
  if (*outcome != 0) fail_to("start DPDK", *outcome);
}

void fail_to(std::string_view action, int error) {
  fail(Errc::kUnavailable, "cannot {}: {}; set PIPPIN_DPDK_LOG=1 for DPDK's own account", action,
       to_lower(::rte_strerror(std::abs(error))));
}

}  // namespace pippin::net::dpdk
