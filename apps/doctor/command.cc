#include <sys/resource.h>

#include <iostream>

#include <CLI/App.hpp>
#include <nlohmann/json.hpp>

#include <pippin/runtime/runtime.h>
#include <pippin/size.h>

#include "apps/commands.h"
#include "apps/table.h"
#include "base/fail.h"
#include "net/dpdk/nics.h"
#include "rdma/verbs/device/devices.h"
#include "rdma/verbs/device/verdicts.h"
#include "rdma/verbs/ibv/library.h"
#include "runtime/machine.h"
#include "runtime/reactor.h"

namespace pippin::doctor {
namespace {

struct Finding {
  std::string subject;
  std::string state;
  std::string fix{};  ///< Empty if all is well.
};

rlimit limit_on(int resource) {
  rlimit limit{};
  ::getrlimit(resource, &limit);
  return limit;
}

Finding examine_cores() {
  const std::size_t allowed = runtime::allowed_cpus().size();
  Finding finding{"cores", fmt::format("{} of the machine's {}", available_cores(),
                                       ::sysconf(_SC_NPROCESSORS_ONLN))};
  if (available_cores() < allowed) {
    finding.state += ", by the cgroup's quota";
    finding.fix = "for more, raise the container's CPU limit (cpu.max)";
  } else if (allowed < static_cast<std::size_t>(::sysconf(_SC_NPROCESSORS_ONLN))) {
    finding.state += ", by the affinity mask";
    finding.fix = "for more, start without taskset, or widen the cpuset";
  }
  return finding;
}

Finding examine_memory() {
  const runtime::MemoryLimit limit = runtime::memory_limit();
  Finding finding{"memory", fmt::format("{} is {}", limit.origin, format_size(limit.bytes))};
  if (net::dpdk::first_line("/proc/sys/vm/overcommit_memory") == "2") {
    finding.state += "; overcommit is off, so every stack counts in full";
    finding.fix = "sysctl vm.overcommit_memory=0";
  }
  return finding;
}

Finding examine_huge_pages() {
  const std::uint64_t reserved = net::dpdk::free_huge_memory();
  const std::string modes = net::dpdk::first_line("/sys/kernel/mm/transparent_hugepage/enabled");
  const bool transparent = !modes.empty() && modes.find("[never]") == std::string::npos;
  Finding finding{"huge pages", fmt::format("{} reserved and free; transparent ones are {}",
                                            format_size(reserved), transparent ? "on" : "off")};
  if (reserved != 0 && !net::dpdk::can_have_huge_memory(1)) {
    finding.state += "; this process can have none of the reserved ones";
    finding.fix = "raise the container's limit (hugetlb.2MB.max), and use Linux 5.14 or later";
  } else if (reserved == 0 && !transparent) {
    finding.fix =
        "a store runs faster with: echo madvise > /sys/kernel/mm/transparent_hugepage/enabled";
  }
  return finding;
}

Finding examine_locked_memory() {
  const rlim_t limit = limit_on(RLIMIT_MEMLOCK).rlim_cur;
  if (limit == RLIM_INFINITY) return {"locked memory", "unlimited"};
  return {"locked memory", format_size(limit),
          "a verbs:// memory node locks all its memory: ulimit -l unlimited, LimitMEMLOCK=infinity "
          "in systemd, or --ulimit memlock=-1 in Docker"};
}

Finding examine_open_files() {
  constexpr rlim_t kPlenty = 131'072;
  const rlim_t limit = limit_on(RLIMIT_NOFILE).rlim_max;
  Finding finding{"open files", fmt::format("up to {}", limit)};
  if (limit < kPlenty) {
    finding.fix =
        "for more connections than that: ulimit -n 1048576 as root, LimitNOFILE= in systemd, or "
        "--ulimit nofile= in Docker";
  }
  return finding;
}

Finding examine_uring() {
  if (!runtime::kUringIsBuiltIn) {
    return {"io_uring", "not in this build, so epoll is used",
            "install liburing-dev 2.3 or later, and build again"};
  }
  const int refusal = runtime::probe_uring();
  if (refusal == 0) return {"io_uring", "works"};
  Finding finding{"io_uring",
                  fmt::format("refused ({}), so epoll is used", runtime::io_failure(refusal))};
  const std::string disabled = net::dpdk::first_line("/proc/sys/kernel/io_uring_disabled");
  if (!disabled.empty() && disabled != "0") {
    finding.fix = "sysctl kernel.io_uring_disabled=0";
  } else if (refusal == ENOMEM) {
    finding.fix = "raise ulimit -l by 128 KiB for each core";
  } else {
    finding.fix =
        "use Linux 5.11 or later, and allow io_uring_setup and io_uring_enter in the container's "
        "seccomp profile";
  }
  return finding;
}

Finding describe_device(const rdma::verbs::Verdict& verdict,
                        std::vector<rdma::verbs::Source> sources) {
  const auto answer = [](const std::string& against) { return against.empty() ? "yes" : "no"; };
  Finding finding{"RDMA device " + verdict.device,
                  fmt::format("store: {}, RPC: {}, files: {}", answer(verdict.against_store),
                              answer(verdict.against_rpc), answer(verdict.against_files))};
  std::erase_if(sources, [&](const auto& source) { return source.device != verdict.device; });
  if (!verdict.against_store.empty()) {
    finding.state += "; " + verdict.against_store;
    finding.fix = "for what it cannot do, use tcp:// instead of verbs://";
  } else if (sources.empty()) {
    finding.fix =
        "no port is up and has an address: connect one, and give its interface an IP address";
  }
  if (!sources.empty()) finding.state += "; " + rdma::verbs::describe(sources);
  return finding;
}

std::vector<Finding> examine_rdma() {
  try {
    rdma::verbs::library();
  } catch (const Error& error) {
    return {{"RDMA devices", "unknown, so verbs:// cannot be used; tcp:// and shm:// need none",
             error.what()}};
  }
  std::vector<rdma::verbs::Verdict> verdicts;
  std::vector<rdma::verbs::Source> sources;
  try {
    verdicts = rdma::verbs::examine_devices();
    sources = rdma::verbs::scan_sources();
  } catch (const Error& error) {
    if (verdicts.empty()) {
      return {{"RDMA devices", "none, so verbs:// cannot be used; tcp:// and shm:// need none",
               "load the NIC's driver and install ibverbs-providers; or for Soft-RoCE: rdma link "
               "add rxe0 type rxe netdev eth0"}};
    }
    const auto is_usable = [](const auto& verdict) { return verdict.against_rpc.empty(); };
    if (std::ranges::any_of(verdicts, is_usable))
      return {{"RDMA devices", "verbs:// cannot be used", error.what()}};
  }
  std::vector<Finding> findings;
  findings.reserve(verdicts.size());
  for (const auto& verdict : verdicts) findings.push_back(describe_device(verdict, sources));
  return findings;
}

void report(bool as_json) {
  std::vector findings{examine_cores(),         examine_memory(),     examine_huge_pages(),
                       examine_locked_memory(), examine_open_files(), examine_uring()};
  std::ranges::move(examine_rdma(), std::back_inserter(findings));
  nlohmann::ordered_json json = nlohmann::ordered_json::array();
  apps::Table table{"<<<"};
  for (const auto& [subject, state, fix] : findings) {
    json.push_back({{"subject", subject}, {"ok", fix.empty()}, {"state", state}, {"fix", fix}});
    table.add_row({fix.empty() ? "ok" : "note", subject, state});
    if (!fix.empty()) table.add_row({"", "", "fix: " + fix});
  }
  std::cout << (as_json ? nlohmann::ordered_json{{"findings", json}}.dump() + '\n'
                        : table.to_string());
}

}  // namespace
}  // namespace pippin::doctor

void pippin::apps::add_doctor_command(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("doctor", "Say what this machine offers, and what to fix");
  const auto json = std::make_shared<bool>();
  command.add_flag("--json", *json, "Report as one JSON object");
  command.callback([json] { doctor::report(*json); });
}
