#include <iostream>
#include <memory>

#include <nlohmann/json.hpp>

#include <pippin/pippin.h>

#include "apps/commands.h"
#include "apps/common_flags.h"
#include "apps/table.h"
#include "base/fail.h"
#include "base/text.h"
#include "kv/cluster/client/prober.h"
#include "kv/cluster/map/cluster_state.h"
#include "kv/cluster/map/plan.h"

namespace pippin::apps {
namespace {

using kv::cluster::ClusterState;
using kv::cluster::ClusterUrl;
using kv::cluster::EtcdClient;
using kv::cluster::Health;
using kv::cluster::Load;
using kv::cluster::Map;
using kv::cluster::Member;

struct ClusterArguments {
  std::string cluster;
  rdma::Options fabric;
  std::string node;
  Duration wait{};
  bool undoes = false;
  bool json = false;
};

std::string_view state_of(const Member& member, const Load& load) {
  if (!member.is_up) return "down";
  return !member.is_draining ? "up" : load.copies + load.learning != 0 ? "draining" : "drained";
}

void print_json(const Map& map, const ClusterUrl& cluster) {
  using Json = nlohmann::ordered_json;
  const Health health = Health::of(map);
  Json nodes = Json::array();
  for (const Member& member : map.members) {
    const Load load = Load::of(map, member.instance);
    nodes.push_back({{"url", member.url},
                     {"state", state_of(member, load)},
                     {"partitions", load.copies},
                     {"primary_of", load.primaries},
                     {"learning", load.learning}});
  }
  Json stores = Json::array();
  for (const auto& store : map.stores)
    stores.push_back({{"name", store.name}, {"index", store.index}, {"evicts", store.evicts}});
  const Json whole{{"format", "pippin-cluster"},
                   {"version", 1},
                   {"name", cluster.name},
                   {"state", health.state()},
                   {"epoch", map.version},
                   {"copies", map.copies},
                   {"lease_seconds", map.lease_ms / 1000},
                   {"partitions", map.partitions.size()},
                   {"unavailable", health.unavailable},
                   {"short_of_copies", health.short_of_copies},
                   {"moving", health.moving},
                   {"nodes", nodes},
                   {"stores", stores}};
  std::cout << whole.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
}

void print_table(const Map& map, const ClusterUrl& cluster) {
  const Health health = Health::of(map);
  std::cout << fmt::format(
      "cluster {}: {}\nepoch {}, copies {}, lease {}s\n"
      "{} partitions: {} unavailable, {} short of copies, {} being copied\n\n",
      cluster.name, health.state(), map.version, map.copies, map.lease_ms / 1000,
      map.partitions.size(), health.unavailable, health.short_of_copies, health.moving);
  Table table{"<<>>>"};
  table.add_row({"node", "state", "partitions", "primary of", "learning"});
  for (const Member& member : map.members) {
    const Load load = Load::of(map, member.instance);
    table.add_row({member.url, std::string{state_of(member, load)}, std::to_string(load.copies),
                   std::to_string(load.primaries), std::to_string(load.learning)});
  }
  std::cout << table.to_string();
  for (const Member& member : map.members) {
    if (member.is_up || std::ranges::count(map.members, member.url, &Member::url) == 1) continue;
    std::cout << fmt::format("{} has restarted; its row that is down has what it held before\n",
                             member.url);
  }
  if (const std::string advice = advice_on_rollback(map); !advice.empty())
    std::cout << advice << '\n';
  for (const Member& member : map.members) {
    if (health.unavailable == 0 || member.is_up || member.folder == 0 || has_restarted(map, member))
      continue;
    std::cout << fmt::format("start {} again on its data directory, to get its keys back\n",
                             member.url);
  }
  if (!map.stores.empty()) std::cout << '\n';
  for (const auto& store : map.stores) {
    std::cout << fmt::format("store {}: {} index{}\n", quote(store.name), store.index,
                             store.evicts ? ", evicts" : "");
  }
}

class Console {
 public:
  explicit Console(const ClusterArguments& arguments)
      : arguments_{arguments},
        cluster_{ClusterUrl::parse(arguments.cluster)},
        etcd_{EtcdClient::open(cluster_, arguments.fabric)} {}

  void status() {
    const auto is_healthy = [](const Map& map) { return Health::of(map).state() == "healthy"; };
    const bool is_safe = await(arguments_.wait, [&](const ClusterState& state) {
      const Map& map = state.map.value();
      return is_healthy(map) && (arguments_.wait == Duration{} || are_all_alive(map));
    });
    const Map& map = state_.map.value();
    arguments_.json ? print_json(map, cluster_) : print_table(map, cluster_);
    if (Health::of(map).unavailable != 0 || (arguments_.wait != Duration{} && !is_safe))
      throw Exit{1};
  }

  void drain() {
    kv::cluster::Instance node = 0;
    edit([&](Map& map) {
      Member& member = find(map, /*is_up=*/true);
      node = member.instance;
      member.is_draining = !arguments_.undoes;
      const auto staying = std::ranges::count_if(
          map.members, [](const Member& each) { return each.is_up && !each.is_draining; });
      if (arguments_.undoes || staying >= map.copies) return;
      fail(Errc::kUnavailable, "that would leave {} nodes for {} copies; add a node first", staying,
           map.copies);
    });
    if (arguments_.undoes) return fmt::print("{} takes keys again\n", arguments_.node);

    const auto is_over = [&](const ClusterState& state) {
      const Map& map = state.map.value();
      const Member* const member = map.member(node);
      const std::string_view phase =
          member != nullptr ? state_of(*member, Load::of(map, node)) : "";
      return phase != "draining" && (phase != "drained" || !state.needs_checkpoints_of(node));
    };
    const bool has_ended =
        await(arguments_.wait != Duration{} ? arguments_.wait : std::chrono::hours{1}, is_over);
    const Map& map = state_.map.value();
    if (!has_ended) {
      fail(Errc::kTimedOut,
           "{} still has {} partitions, or the only checkpoint of some, and goes on draining; see "
           "the logs of the memory nodes",
           arguments_.node, Load::of(map, node).copies);
    }
    if (!map.is_up(node) || !map.member(node)->is_draining) {
      fail(Errc::kUnavailable, "{} went down, or its drain was undone; see pippin cluster status",
           arguments_.node);
    }
    fmt::print("{} is drained, and can be stopped\n", arguments_.node);
  }

  void forget() {
    state_ = present_state();
    const std::string url = find(state_.map.value(), /*is_up=*/false).url;
    const Loss loss = loss_of({url});
    forget_members({url});
    fmt::print("forgot {}; {} partitions start again: {} from a checkpoint, and {} empty\n",
               arguments_.node, loss.restored + loss.emptied, loss.restored, loss.emptied);
  }

  void roll_back() {
    state_ = present_state();
    std::vector<std::string> urls;
    for (const Member& member : state_.map.value().members) {
      if (member.is_up) continue;
      if (!has_restarted(*state_.map, member)) {
        fail(Errc::kUnavailable,
             "{} is down; start it on its data directory first. If it is gone for good, pippin "
             "cluster forget gives up its keys",
             member.url);
      }
      urls.push_back(member.url);
    }
    const Loss loss = loss_of(urls);
    if (loss.emptied != 0) {
      fail(Errc::kUnavailable,
           "no member has an intact checkpoint of {} partitions; pippin cluster forget gives up "
           "their keys",
           loss.emptied);
    }
    forget_members(urls);
    fmt::print("{} partitions go back to the checkpoint\n", loss.restored);
  }

 private:
  Map edit(FunctionRef<void(Map&)> change) { return edit_map(*etcd_, cluster_, change); }

  /// Counts of the partitions that have no copy once some members are forgotten.
  struct Loss {
    std::size_t restored = 0;
    std::size_t emptied = 0;
  };

  Loss loss_of(const std::vector<std::string>& urls) const {
    ClusterState state = state_;
    Map& map = state.map.value();
    for (const std::string& url : urls) kv::cluster::forget(map, url);
    const Map next = state.plan();
    Loss loss;
    for (std::size_t number = 0; number < map.partitions.size(); ++number) {
      if (map.partitions[number].copies.empty())
        ++(next.partitions[number].checkpoint != 0 ? loss.restored : loss.emptied);
    }
    return loss;
  }

  /// Forgets the members at `urls` that are down in `state_`.
  void forget_members(const std::vector<std::string>& urls) {
    edit([&](Map& map) {
      for (const Member& member : state_.map.value().members) {
        if (member.is_up || !map.is_up(member.instance)) continue;
        fail(Errc::kUnavailable,
             "no member has recorded yet that {} is down; start a member if none runs, and try "
             "again",
             member.url);
      }
      for (const std::string& url : urls) kv::cluster::forget(map, url);
    });
  }

  /// Returns the cluster's state with the map brought up to date. The map in etcd lags when a
  /// member stops or restarts, and stays stale if no member is left to update it. The returned map
  /// includes those changes, but does not promote any learner to a copy ahead of time.
  ClusterState present_state() {
    ClusterState state = ClusterState::of_cluster(*etcd_, cluster_, "");
    for (kv::cluster::MemberStatus& each : state.present) each.repaired = 0;
    state.map = state.plan();
    return state;
  }

  /// Whether every member that the map shows as up is really alive. A crashed member stays up in
  /// the map until its lease expires, so the members are probed. If a probe fails, perhaps because
  /// this host cannot reach the members, waits for one lease and checks that the members are
  /// unchanged.
  bool are_all_alive(const Map& map) {
    const auto answers = [&](const Member& member) {
      return !member.is_up ||
             kv::cluster::answers(member.url, member.instance, arguments_.fabric, map.lease() / 3);
    };
    if (std::ranges::all_of(map.members, answers)) return true;
    sleep_for(map.lease() + std::chrono::seconds{1});
    return present_state().map.value().members == map.members;
  }

  /// Refreshes `state_` until `is_wanted` accepts it, for at most `longest`. Returns false on a
  /// time-out.
  bool await(Duration longest, FunctionRef<bool(const ClusterState&)> is_wanted) {
    for (const Time deadline = Clock::now() + longest;; sleep_for(std::chrono::milliseconds{100})) {
      state_ = present_state();
      if (is_wanted(state_)) return true;
      if (Clock::now() >= deadline) break;
    }
    // Refresh, since the last `is_wanted` may have taken as long as a lease.
    state_ = present_state();
    return false;
  }

  Member& find(Map& map, bool is_up) const {
    std::string others;
    for (Member& member : map.members) {
      if (member.is_up != is_up) continue;
      if (member.url == trim(arguments_.node) ||
          Url::parse(member.url).place == trim(arguments_.node))
        return member;
      add_with_comma(others, member.url);
    }
    fail(Errc::kNotFound, "no node at {} is {}; those that are: {}", quote(arguments_.node),
         is_up ? "up" : "down", others.empty() ? "none" : others);
  }

  const ClusterArguments& arguments_;
  ClusterUrl cluster_;
  std::unique_ptr<EtcdClient> etcd_;
  ClusterState state_;
};

}  // namespace

void add_cluster_command(CLI::App& app) {
  const auto arguments = std::make_shared<ClusterArguments>();
  CLI::App& command = *app.add_subcommand("cluster", "See and change a cluster of memory nodes");
  command.require_subcommand(1);
  command.add_option("--cluster,--fabric", arguments->cluster, "etcd://HOST:PORT/NAME")
      ->type_name("URL")
      ->required();
  add_etcd_flags(command, arguments->fabric);
  const auto add_action = [&](const char* name, const char* help, void (Console::*act)()) {
    CLI::App* const action = command.add_subcommand(name, help)->fallthrough();
    return action->callback([arguments, act] {
      run({.cores = 1, .pin = false, .stop_on_signal = true},
          [&] { (Console{*arguments}.*act)(); });
    });
  };

  CLI::App& status =
      *add_action("status", "Show the nodes; exit 1 if any keys are unavailable", &Console::status);
  status.add_flag("--json", arguments->json, "Report as one JSON object");
  add_duration_flag(status, "--wait", arguments->wait,
                    "Wait so long for it to be healthy, or exit 1");

  CLI::App& drain = *add_action("drain", "Move all keys off a node, under load", &Console::drain);
  drain.add_option("NODE", arguments->node, "Its URL, as status shows it")->required();
  drain.add_flag("--undo", arguments->undoes, "Let it take keys again");
  add_duration_flag(drain, "--wait", arguments->wait, "How long to wait for the end (1h)");

  add_action("rollback", "Take partitions whose copies have all crashed back to the checkpoint",
             &Console::roll_back);
  add_action("forget", "Give up the keys that only a dead node has", &Console::forget)
      ->add_option("NODE", arguments->node, "Its URL, as status shows it")
      ->required();
}

}  // namespace pippin::apps
