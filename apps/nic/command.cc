#include <iostream>

#include <nlohmann/json.hpp>

#include <pippin/size.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/nic/setup.h"
#include "apps/table.h"
#include "base/fail.h"
#include "net/dpdk/device.h"
#include "net/dpdk/nics.h"

namespace pippin::apps {
namespace {

void list_nics(bool as_json) {
  using Json = nlohmann::ordered_json;
  const auto or_dash = [](const std::string& text) { return text.empty() ? "-" : text; };
  Table table{"<<<<<<<"};
  table.add_row({"PCI", "INTERFACE", "DRIVER", "NUMA", "LINK", "RDMA", "DPDK"});
  Json nics = Json::array();
  for (const net::dpdk::Nic& nic : net::dpdk::Nic::all()) {
    const std::string obstacle =
        net::dpdk::kIsBuiltIn
            ? nic.obstacle()
            : "this Pippin was built without it; install libdpdk-dev, and build again";
    const std::string url = "dpdk://" + nic.dpdk_name();
    table.add_row({or_dash(nic.pci), nic.interfaces.empty() ? "-" : nic.interfaces.front(),
                   or_dash(nic.driver), nic.numa_node ? std::to_string(*nic.numa_node) : "-",
                   or_dash(nic.link), or_dash(nic.rdma_device),
                   obstacle.empty() ? "ready: " + url : "not yet: " + obstacle});
    nics.push_back({{"pci", nic.pci},
                    {"interfaces", nic.interfaces},
                    {"driver", nic.driver},
                    {"numa_node", nic.numa_node ? Json(*nic.numa_node) : Json{}},
                    {"link", nic.link},
                    {"rdma_device", nic.rdma_device},
                    {"dpdk_ready", obstacle.empty()},
                    {"dpdk", url},
                    {"fix", obstacle}});
  }
  const std::uint64_t huge = net::dpdk::free_huge_memory();
  const Json whole{
      {"format", "pippin-nics"}, {"version", 1}, {"free_huge_bytes", huge}, {"nics", nics}};
  std::cout << (as_json ? whole.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n'
                        : fmt::format("{}\nhuge pages that are free: {}\n", table.to_string(),
                                      format_size(huge)));
}

}  // namespace

void add_nic_command(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("nic", "List the NICs, or hand one to the user-level stack");
  command.require_subcommand(1);

  CLI::App& list =
      *command.add_subcommand("list", "Show each NIC, and whether RDMA and DPDK can use it");
  const auto json = std::make_shared<bool>();
  list.add_flag("--json", *json, "Report as one JSON object");
  list.callback([json] { list_nics(*json); });

  const auto setup = std::make_shared<NicSetup>();
  CLI::App& set_up =
      *command.add_subcommand("setup", "Reserve huge pages, and bind or restore a driver");
  set_up.add_option("NIC", setup->nic, "Its interface or its PCI address");
  set_up
      .add_option_function<std::string>(
          "--huge-pages",
          [setup](const std::string& text) { setup->huge_pages = parse_size(text); },
          "Have so much in pages of 2 MiB, on the NIC's NUMA node")
      ->type_name("SIZE");
  set_up.add_option("--driver", setup->driver, "vfio-pci; or without an IOMMU, uio_pci_generic")
      ->type_name("NAME")
      ->excludes(set_up.add_flag("--restore", setup->restore, "Give the NIC back to the kernel"));
  set_up.add_flag("--force", setup->force, "Even if the kernel routes through it");
  set_up.add_flag("--dry-run", setup->dry_run, "Only print the changes");
  set_up.callback([setup] { set_up_nic(*setup); });
}

}  // namespace pippin::apps
