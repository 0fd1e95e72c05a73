#include "apps/bench/rows.h"
#include "apps/bench/suite.h"
#include "base/fail.h"
#include "kv/store/open.h"
#include "runtime/api/stop_request.h"
#include "testing/sim/cluster.h"

namespace pippin::bench {
namespace {

using namespace std::chrono_literals;

struct ClusterArguments : CommonArguments {
  std::vector<unsigned> nodes{1, 2, 4, 8, 16};
  std::uint64_t copies = 1;
  std::uint64_t cores_per_node = 16;
  std::uint64_t cores_per_host = 1;
  std::uint64_t clients_per_core = 32;
  std::uint64_t keys_per_node = 20'000;
  std::uint64_t update_percent = 5;
  std::uint64_t accounts = 0;
};

/// Measures one cluster size, in a simulation of its own.
class ScalePoint {
 public:
  ScalePoint(const ClusterArguments& arguments, unsigned nodes)
      : arguments_{arguments},
        nodes_{nodes},
        cores_{static_cast<unsigned>(nodes * arguments.cores_per_node)},
        keys_{arguments.accounts == 0 ? nodes * arguments.keys_per_node : 0},
        bank_{arguments.accounts != 0 ? make_bank(static_cast<std::uint32_t>(arguments.accounts))
                                      : nullptr} {}

  void measure(Sheet& sheet, const apps::StopRequest& stop_request) {
    runtime::Runtime& clients = cluster_.launch(1, [this] { direct(); });
    for (Time until{}; !clients.finished(); until += 100us) {
      if (stop_request) fail(Errc::kInterrupted, "stopped by a signal");
      simulation_.run(until);
      cluster_.check_runtimes();
    }
    for (sim::Cluster::Node& node : cluster_.nodes()) node.is_leaving = true;
    simulation_.run();
    cluster_.check_runtimes();
    sheet.add({{"nodes", nodes_}, {"clients", cores_ * arguments_.clients_per_core}}, *result_,
              {{"verbs_per_op", static_cast<double>(verbs_) / static_cast<double>(calls_)},
               {"connections_per_node", connections_}});
  }

 private:
  using Network = rdma::sim::Settings::Network;

  void direct() {
    for (unsigned i = 0; i < nodes_; ++i) cluster_.add_node();
    cluster_.await_calm(1min);
    load();
    for (sim::Cluster::Node& node : cluster_.nodes())
      node.memory->settings().network = Network::kModelled;
    constexpr unsigned kMostCoresOfAProcess = 1024;
    for (unsigned left = cores_; left != 0; ++processes_) {
      const unsigned cores = std::min(left, kMostCoresOfAProcess);
      cluster_.launch(cores, [this] { run_process(); });
      left -= cores;
    }
    while (finished_ != processes_) sleep_for(100us);
  }

  void run_process() {
    // Turn the address cache off. Otherwise a cluster size with more keys per core would have a
    // lower hit rate, which would distort the comparison.
    const kv::Store store = kv::Store::open(sim::Cluster::kUrl, {.cache_bytes = 0});
    for (++opened_; opened_ != processes_;) sleep_for(10us);
    connections_ = cluster_.nodes().front().memory->node_state().client_count();
    on_each_core([&] { work(store); });
    verbs_ += store.statistics().verbs;
    ++finished_;
  }

  void load() {
    bool is_done = false;
    cluster_.launch(1, [&] {
      const kv::Store store = kv::Store::open(sim::Cluster::kUrl);
      for (std::uint64_t key = 0; key < keys_; ++key) store.put(std::to_string(key), value_);
      if (bank_) bank_->load(store);
      is_done = true;
    });
    while (!is_done) sleep_for(10ms);
  }

  void work(const kv::Store& store) {
    Random& random = runtime::Core::here().random();
    std::string found;
    const auto call = [&] {
      ++calls_;
      if (bank_) return bank_->transact(store, 0, random);
      const std::string key = std::to_string(random.below(keys_));
      const bool is_update = random.below(100) < arguments_.update_percent;
      if (!(is_update ? store.update(key, value_) : store.get(key, found)))
        fail(Errc::kCorrupt, "the cluster has lost the key {}", key);
    };
    const auto run_for = [&](Duration window) {
      const auto stopwatch = std::make_unique<Stopwatch>(window);
      FiberGroup clients;
      for (std::uint64_t i = 0; i < arguments_.clients_per_core; ++i)
        clients.spawn([&] { stopwatch->repeat(call); });
      clients.join();
      return std::make_unique<Measurement>(stopwatch->result());
    };
    run_for(arguments_.window / 2);
    const auto own = run_for(arguments_.window);
    *result_ += *own;
  }

  const ClusterArguments& arguments_;
  unsigned nodes_;
  unsigned cores_;
  std::uint64_t keys_;
  std::unique_ptr<Database> bank_;
  std::string value_ = std::string(32, 'v');
  runtime::Simulation simulation_{1};
  sim::Cluster cluster_{
      simulation_,
      {static_cast<unsigned>(arguments_.copies),
       3s,
       1024,
       kv::Store::memory_for(arguments_.keys_per_node* arguments_.copies, 16, 32, 1),
       {.network = Network::kInstant,
        .nic = {.cores_per_host = static_cast<double>(arguments_.cores_per_host)}}}};
  std::unique_ptr<Measurement> result_ = std::make_unique<Measurement>();
  unsigned processes_ = 0;
  unsigned opened_ = 0;
  unsigned finished_ = 0;
  std::uint64_t calls_ = 0;
  std::uint64_t verbs_ = 0;
  std::size_t connections_ = 0;
};

}  // namespace

void add_cluster_suite(CLI::App& suites) {
  const auto arguments = std::make_shared<ClusterArguments>();
  arguments->window = 2ms;
  CLI::App& command = *suites.add_subcommand("cluster", "How a simulated cluster scales");
  arguments->add_flags(command);
  add_number_list(command, "--nodes", "Memory nodes (1,2,4,8,16)", arguments->nodes, {1, 128});
  const auto add_count = [&](const char* flag, const char* help, apps::Range range,
                             std::uint64_t& count) {
    apps::add_number_flag(command, flag, help, range, [&count](std::uint64_t n) { count = n; });
  };
  add_count("--copies", "Of each key (1)", {1, kv::cluster::kMostCopies}, arguments->copies);
  add_count("--cores-per-node", "Cores of clients for each memory node (16)", {1, 1024},
            arguments->cores_per_node);
  add_count("--cores-per-host", "Cores of clients that share a NIC (1)", {1, 1024},
            arguments->cores_per_host);
  add_count("--clients-per-core", "Fibers (32)", {1, 4096}, arguments->clients_per_core);
  add_count("--keys-per-node", "Drawn uniformly (20000)", {1, 10'000'000},
            arguments->keys_per_node);
  add_count("--updates", "Per cent of the operations; the others read (5)", {0, 100},
            arguments->update_percent);
  add_count("--accounts", "Run the transactions of `bench bank` on this many accounts instead",
            {2, 10'000}, arguments->accounts);
  command.callback([arguments] {
    Sheet sheet{"cluster"};
    sheet.facts().update({{"fabric", "sim"}, {"simulated", true}, {"copies", arguments->copies}});
    const apps::StopRequest stop_request;
    sheet.fill_and_print(arguments->json, [&] {
      for (const unsigned nodes : arguments->nodes)
        std::make_unique<ScalePoint>(*arguments, nodes)->measure(sheet, stop_request);
    });
  });
}

}  // namespace pippin::bench
