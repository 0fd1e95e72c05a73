#include "kv/cluster/client/routing_table.h"

#include <map>
#include <mutex>

namespace pippin::kv::cluster {

RoutingTable::MapGuard::MapGuard(RoutingTable& routes, Peers peers)
    : routes_{routes}, peers_{peers} {
  if (peers.size() > few_.size()) many_.resize(peers.size());
  std::ranges::transform(peers, many_.empty() ? few_.data() : many_.data(),
                         [](const Peer* peer) { return ClientRef{peer->client()}; });
  ++routes.guards_;
}

RoutingTable::MapGuard::~MapGuard() {
  if (--routes_.guards_ == 0 && routes_.is_changing_) routes_.map_follower_.wake_one();
}

RoutingTable::RoutingTable(runtime::Core& core, std::shared_ptr<MapCache> map_cache,
                           Options options, Replicas& replicas)
    : core_{core},
      map_cache_{std::move(map_cache)},
      options_{std::move(options)},
      common_{{&clock_, map_cache_->latest()->id, &replicas}, waiting_, [this] { set_clock(); }} {
  std::shared_ptr<const Map> first = map_cache_->latest();
  longest_wait_ = options_.fabric.timeout + first->lease();
  options_.fabric.timeout = std::min(options_.fabric.timeout, first->lease());
  adopt(std::move(first));
  core.scheduler()
      .spawn(fiber_, {sched::Role::kService}, [this] { follow_maps(); })
      .set_name("cluster maps");
}

// The median is only a range if the number of members is even, or if some members have not
// answered. This host's clock then picks the time within that range.
void RoutingTable::set_clock() {
  std::vector<Duration> times;
  for (const Peer* const peer : up_) {
    if (peer->node_clock().is_set()) times.push_back(peer->node_clock().now());
  }
  if (times.empty()) return;
  std::ranges::sort(times);
  const std::size_t unknown = up_.size() - times.size();
  const std::size_t lower = (up_.size() - 1) / 2;
  clock_.set(std::clamp(StoreClock{core_.scheduler()}.now(),
                        times[lower - std::min(unknown, lower)],
                        times[std::min(up_.size() / 2, times.size() - 1)]));
}

const Peer* RoutingTable::closed_among(Peers peers) const {
  const Time now = core_.now();
  const auto closed =
      std::ranges::find_if(peers, [now](Peer* peer) { return !peer->is_open(now); });
  return closed != peers.end() ? *closed : nullptr;
}

std::string RoutingTable::why_closed(Peers peers) const {
  if (const Peer* const peer = closed_among(peers)) return peer->why_closed();
  return peers.empty()
             ? "some keys have their only copies on a memory node that is down, or is loading them"
             : "this core cannot finish its operations of an earlier map";
}

template <class Choose>
RoutingTable::MapGuard RoutingTable::enter(RetryDeadline& deadline, Choose choose) {
  for (;;) {
    const Peers peers = choose();
    if (!is_changing_ && !peers.empty() && closed_among(peers) == nullptr) [[likely]]
      return MapGuard{*this, peers};
    wait_a_moment(deadline, [&] { return why_closed(peers); });
  }
}

RoutingTable::MapGuard RoutingTable::to_partition(std::size_t number, RetryDeadline& deadline) {
  return enter(deadline, [&]() -> Peers {
    if (is_of_a_member && !map_->is_served(map_->partitions[number]))
      fail(Errc::kUnavailable, "a partition has no copy that is up");
    return of_partition_[number];
  });
}

RoutingTable::MapGuard RoutingTable::to_node(Instance node, RetryDeadline& deadline) {
  return enter(deadline, [&] {
    const auto found = std::ranges::find(up_, node, &Peer::instance);
    return Peers{found, found != up_.end() ? 1U : 0U};
  });
}

RoutingTable::MapGuard RoutingTable::to_all(RetryDeadline& deadline) {
  return enter(deadline, [&] { return is_whole_ ? Peers{up_} : Peers{}; });
}

void RoutingTable::wait_a_moment(RetryDeadline& deadline, FunctionRef<std::string()> why,
                                 Time latest) {
  sched::Scheduler& scheduler = core_.scheduler();
  if (scheduler.should_unwind()) throw Cancelled{};
  if (is_closed_ || scheduler.is_stopping()) fail(Errc::kCancelled, "the store is closing");
  const Time now = core_.now();
  if (!deadline.until) {
    deadline.until = now + longest_wait_;
    ++waits_;
  }
  if (now >= *deadline.until) {
    fail(Errc::kUnavailable, "the cluster has not served for {} ms: {}; see pippin cluster status",
         longest_wait_ / std::chrono::milliseconds{1}, why());
  }
  waiting_.wait(std::min(latest, now + map_->lease() / 16));
}

void RoutingTable::await_first_tries() {
  const auto is_untried = [](const Peer* peer) {
    return peer->client() == nullptr && !peer->failure();
  };
  while (std::ranges::any_of(up_, is_untried)) waiting_.wait_cancellably();
}

void RoutingTable::await_map(std::uint64_t version) {
  while (map_->version < version) waiting_.wait_cancellably();
}

void RoutingTable::follow_maps() {
  while (!is_closed_) {
    if (map_cache_->version() == map_->version) {
      map_follower_.wait();
      continue;
    }
    is_changing_ = true;
    await_guards();
    adopt(map_cache_->latest());
    is_changing_ = false;
    waiting_.wake_all();
  }
}

/// Parks until no `MapGuard` is left. Connections to nodes that the new map has dropped are broken
/// only after a short grace period: a node that leaves in good order answers for a moment longer,
/// so that running writes can finish.
void RoutingTable::await_guards() {
  const Duration grace = map_->lease() / 32;
  while (guards_ != 0) {
    if (map_follower_.wait(core_.now() + grace) != sched::Woken::kByDeadline) continue;
    const std::shared_ptr<const Map> next = map_cache_->latest();
    for (Peer* const peer : up_) {
      if (next->is_up(peer->instance())) continue;
      peer->break_down(fmt::format("the cluster has lost the memory node at {}", peer->url()));
    }
  }
}

void RoutingTable::adopt(std::shared_ptr<const Map> map) {
  map_ = std::move(map);
  std::map<Instance, Peer*> peer_of;
  for (Peer* const peer : std::exchange(up_, {})) {
    const Member* const member = map_->member(peer->instance());
    if (member != nullptr && member->is_up && member->url == peer->url()) {
      peer_of[peer->instance()] = peer;
      continue;
    }
    peer->break_down("the memory node has left the cluster");
    peer->let_go();
  }
  all_.remove_if([this](const Peer& peer) {
    if (!peer.has_ended()) return false;
    past_statistics_ += peer.statistics();
    peer.report_connections(past_metrics_);
    return true;
  });

  for (const Member& member : map_->members) {
    if (!member.is_up) continue;
    Peer*& peer = peer_of[member.instance];
    if (peer == nullptr) {
      peer = &all_.emplace_back(core_, *map_, member, options_, common_);
      peer->start();
    }
    peer->move_to(map_->version);
    up_.push_back(peer);
  }

  of_partition_.assign(map_->partitions.size(), {});
  for (std::size_t number = 0; number < of_partition_.size(); ++number) {
    const Partition& partition = map_->partitions[number];
    std::vector<Peer*>& peers = of_partition_[number];
    for (const Instance node : partition.copies) peers.push_back(peer_of[node]);
    for (const Learner& learner : partition.learners) peers.push_back(peer_of[learner.node]);
    if (!map_->is_served(partition) || std::ranges::count(peers, nullptr) != 0) peers.clear();
  }
  is_whole_ = std::ranges::none_of(of_partition_, &std::vector<Peer*>::empty);
}

bool RoutingTable::wake_map_follower() {
  const bool has_news =
      map_cache_->version() != map_->version && !is_changing_ && !map_follower_.empty();
  if (has_news) map_follower_.wake_one();
  return has_news;
}

bool RoutingTable::poll() noexcept {
  bool worked = wake_map_follower();
  for (Peer& peer : all_) worked |= peer.poll();
  return worked;
}

bool RoutingTable::prepare_to_sleep() noexcept {
  return !wake_map_follower() && std::ranges::all_of(all_, &Peer::prepare_to_sleep);
}

std::uint64_t RoutingTable::announce_transactions() {
  if (map_->has_transactions) return map_->losses;
  // The fibers that wait behind a try that fails share its error. Otherwise the last of them would
  // wait for as many time-outs as there are fibers.
  const std::uint64_t failed_before = failed_announcements_;
  const std::scoped_lock turn{announcing_};
  if (!map_cache_->latest()->has_transactions && failed_announcements_ == failed_before) {
    try {
      map_cache_->edit(options_.fabric, [](Map& map) { map.has_transactions = true; });
    } catch (const Error& error) {
      ++failed_announcements_;
      why_unannounced_ = error.what();
    }
  }
  const std::shared_ptr<const Map> latest = map_cache_->latest();
  if (!latest->has_transactions) {
    fail(Errc::kUnavailable, "a cluster's first transaction must be noted in etcd: {}",
         why_unannounced_);
  }
  return latest->losses;
}

void RoutingTable::close() {
  is_closed_ = true;
  waiting_.wake_all();
  map_follower_.wake_one();
}

void RoutingTable::stop() noexcept {
  close();
  core_.scheduler().wait_for(fiber_);
  for (Peer& peer : all_) peer.let_go();
  for (Peer& peer : all_) peer.stop();
}

Statistics RoutingTable::statistics() const {
  Statistics sum = past_statistics_;
  for (const Peer& peer : all_) sum += peer.statistics();
  return sum;
}

void RoutingTable::report(runtime::Metrics& metrics) const {
  metrics.add_counts_of(past_metrics_);
  for (const Peer& peer : all_) peer.report_connections(metrics);
  metrics.counter({"pippin_cluster_waits_total", "Operations that had to wait for a memory node."},
                  waits_);
  if (is_of_a_member) return;
  if (!is_whole_) metrics.report_not_ready(why_closed({}));
  for (const Peer* const peer : up_) {
    if (peer->is_out_of_reach()) metrics.report_not_ready(peer->why_closed());
  }
}

}  // namespace pippin::kv::cluster
