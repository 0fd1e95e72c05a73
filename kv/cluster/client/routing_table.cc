#include "kv/cluster/client/routing_table.h"

#include <map>

namespace pippin::kv::cluster {

Routes::Pass::Pass(Routes& routes, Peers peers) : routes_{routes}, peers_{peers} {
  if (peers.size() > few_.size()) many_.resize(peers.size());
  std::ranges::transform(peers, many_.empty() ? few_.data() : many_.data(),
                         [](const Peer* peer) { return ClientRef{peer->client()}; });
  ++routes.passes_;
}

Routes::Pass::~Pass() {
  if (--routes_.passes_ == 0 && routes_.is_changing_) routes_.follower_.wake_one();
}

Routes::Routes(runtime::Core& core, std::shared_ptr<Feed> feed, Options options, Replicas& replicas)
    : core_{core},
      feed_{std::move(feed)},
      options_{std::move(options)},
      common_{{&clock_, feed_->latest()->id, &replicas}, waiting_, [this] { set_clock(); }} {
  std::shared_ptr<const Map> first = feed_->latest();
  longest_wait_ = options_.fabric.timeout + first->lease();
  options_.fabric.timeout = std::min(options_.fabric.timeout, first->lease());
  adopt(std::move(first));
  core.scheduler()
      .spawn(fiber_, {sched::Role::kService}, [this] { follow_maps(); })
      .set_name("cluster maps");
}

// Where the members leave a choice, as two do or some that have not answered, this host decides.
void Routes::set_clock() {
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

const Peer* Routes::closed_among(Peers peers) const {
  const Time now = core_.now();
  const auto closed =
      std::ranges::find_if(peers, [now](Peer* peer) { return !peer->is_open(now); });
  return closed != peers.end() ? *closed : nullptr;
}

std::string Routes::why_closed(Peers peers) const {
  if (const Peer* const peer = closed_among(peers)) return peer->why_closed();
  return peers.empty()
             ? "some keys have their only copies on a memory node that is down, or is loading them"
             : "this core cannot finish its operations of an earlier map";
}

template <class Choose>
Routes::Pass Routes::enter(Patience& patience, Choose choose) {
  for (;;) {
    const Peers peers = choose();
    if (!is_changing_ && !peers.empty() && closed_among(peers) == nullptr) [[likely]]
      return Pass{*this, peers};
    wait_a_moment(patience, [&] { return why_closed(peers); });
  }
}

Routes::Pass Routes::to_partition(std::size_t number, Patience& patience) {
  return enter(patience, [&]() -> Peers {
    if (is_of_a_member && !map_->is_served(map_->partitions[number]))
      fail(Errc::kUnavailable, "a partition has no copy that is up");
    return of_partition_[number];
  });
}

Routes::Pass Routes::to_node(Instance node, Patience& patience) {
  return enter(patience, [&] {
    const auto found = std::ranges::find(up_, node, &Peer::instance);
    return Peers{found, found != up_.end() ? 1U : 0U};
  });
}

Routes::Pass Routes::to_all(Patience& patience) {
  return enter(patience, [&] { return is_whole_ ? Peers{up_} : Peers{}; });
}

void Routes::wait_a_moment(Patience& patience, FunctionRef<std::string()> why) {
  sched::Scheduler& scheduler = core_.scheduler();
  if (scheduler.should_unwind()) throw Cancelled{};
  if (is_closed_ || scheduler.is_stopping()) fail(Errc::kCancelled, "the store is closing");
  const Time now = core_.now();
  if (!patience.until) {
    patience.until = now + longest_wait_;
    ++waits_;
  }
  if (now >= *patience.until) {
    fail(Errc::kUnavailable, "the cluster has not served for {} ms: {}; see pippin cluster status",
         longest_wait_ / std::chrono::milliseconds{1}, why());
  }
  waiting_.wait(now + map_->lease() / 16);
}

void Routes::await_first_tries() {
  const auto is_untried = [](const Peer* peer) {
    return peer->client() == nullptr && !peer->failure();
  };
  while (std::ranges::any_of(up_, is_untried)) waiting_.wait_cancellably();
}

void Routes::await_map(std::uint64_t epoch) {
  while (map_->epoch < epoch) waiting_.wait_cancellably();
}

void Routes::follow_maps() {
  while (!is_closed_) {
    if (feed_->epoch() == map_->epoch) {
      follower_.wait();
      continue;
    }
    is_changing_ = true;
    await_passes();
    adopt(feed_->latest());
    is_changing_ = false;
    waiting_.wake_all();
  }
}

/// A node that leaves in good order answers for a moment longer, so that no write is cut short.
void Routes::await_passes() {
  const Duration grace = map_->lease() / 32;
  while (passes_ != 0) {
    if (follower_.wait(core_.now() + grace) != sched::Woken::kByDeadline) continue;
    const std::shared_ptr<const Map> next = feed_->latest();
    for (Peer* const peer : up_) {
      if (next->is_up(peer->instance())) continue;
      peer->break_down(fmt::format("the cluster has lost the memory node at {}", peer->url()));
    }
  }
}

void Routes::adopt(std::shared_ptr<const Map> map) {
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
    peer->move_to(map_->epoch);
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

bool Routes::rouse_follower() {
  const bool has_news = feed_->epoch() != map_->epoch && !is_changing_ && !follower_.empty();
  if (has_news) follower_.wake_one();
  return has_news;
}

bool Routes::poll() noexcept {
  bool worked = rouse_follower();
  for (Peer& peer : all_) worked |= peer.poll();
  return worked;
}

bool Routes::prepare_to_sleep() noexcept {
  return !rouse_follower() && std::ranges::all_of(all_, &Peer::prepare_to_sleep);
}

void Routes::close() {
  is_closed_ = true;
  waiting_.wake_all();
  follower_.wake_one();
}

void Routes::stop() noexcept {
  close();
  core_.scheduler().wait_for(fiber_);
  for (Peer& peer : all_) peer.let_go();
  for (Peer& peer : all_) peer.stop();
}

Statistics Routes::statistics() const {
  Statistics sum = past_statistics_;
  for (const Peer& peer : all_) sum += peer.statistics();
  return sum;
}

void Routes::report(runtime::Metrics& metrics) const {
  metrics.add_counts_of(past_metrics_);
  for (const Peer& peer : all_) peer.report_connections(metrics);
  metrics.counter({"pippin_cluster_waits_total", "Operations that had to wait for a memory node."},
                  waits_);
  if (is_of_a_member) return;
  if (!is_whole_) metrics.hinder(why_closed({}));
  for (const Peer* const peer : up_) {
    if (peer->is_out_of_reach()) metrics.hinder(peer->why_closed());
  }
}

}  // namespace pippin::kv::cluster
