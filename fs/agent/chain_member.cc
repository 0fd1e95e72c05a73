#include "fs/agent/chain_member.h"

#include "runtime/simulation.h"

namespace pippin::fs {
namespace {

constexpr std::string_view kChainKey = "chain";
constexpr std::string_view kAgentsPrefix = "runs/";

/// Gives the file system its own name in etcd, since a store's cluster may have the same name.
etcd::ClusterUrl apart(etcd::ClusterUrl cluster) {
  cluster.name += "+fs";
  return cluster;
}

}  // namespace

ChainMember::ChainMember(etcd::ClusterUrl cluster, const rdma::Options& options)
    : timeout_{options.timeout},
      etcd_{etcd::EtcdClient::open(apart(std::move(cluster)), options)} {}

ChainMember::View ChainMember::read() {
  etcd::EtcdClient::Snapshot snapshot;
  etcd::persist(timeout_, [&] { snapshot = etcd_->read(""); });
  return view_of(snapshot);
}

ChainMember::View ChainMember::view_of(const etcd::EtcdClient::Snapshot& keys) {
  View view;
  for (const auto& [key, value, changed] : keys.entries) {
    if (key.starts_with(kAgentsPrefix))
      view.present.push_back(kCandidateFormat.open<Candidate>(value));
    if (key != kChainKey) continue;
    view.chain = Chain::parse(value);
    if (view.chain->links.empty() || !view.chain->links.front().is_complete ||
        view.chain->lease_ms == 0)
      fail(Errc::kCorrupt, "the file system's chain in etcd is damaged");
  }
  return view;
}

Chain ChainMember::found(const Label& label, Duration lease, const Candidate& self) {
  const Chain first{label.file_system,
                    label.blocks,
                    static_cast<std::uint32_t>(lease / std::chrono::milliseconds{1}),
                    label.chain_version + 1,
                    {{self.replica, self.run, self.url, true}},
                    {},
                    label.chain_version};
  for (;;) {
    if (const View view = read(); view.chain) return *view.chain;
    etcd::persist(timeout_, [&] { etcd_->swap(kChainKey, 0, kChainFormat.close(first), {}); });
  }
}

void ChainMember::run(Duration lease, std::function<Candidate()> self, Adopt adopt) {
  self_ = std::move(self);
  adopt_ = std::move(adopt);

  // An agent's key is named after its data directory, which only one process can have open at a
  // time. So a restarted agent replaces its predecessor's key at once.
  membership_
      .emplace(*etcd_, etcd::Membership::Options{"chain", std::string{kChainKey},
                                                 std::string{kAgentsPrefix},
                                                 fmt::format("{:016x}", self_().replica), lease,
                                                 runtime::Simulation::of_thread() == nullptr})
      .run(*this);
}

std::string ChainMember::status() const { return kCandidateFormat.close(self_()); }

std::optional<std::string> ChainMember::rival_in(std::string_view status) const {
  const auto found = kCandidateFormat.open<Candidate>(status);
  if (found.run == self_().run) return std::nullopt;
  return fmt::format(
      "the agent at {} has a copy of this data directory; give one of them an empty one",
      found.url);
}

etcd::Membership::Plan ChainMember::plan(const etcd::EtcdClient::Snapshot& keys,
                                         bool awaits_others) {
  const auto [chain, present] = view_of(keys);
  if (!chain)
    fail(Errc::kUnavailable, "etcd has lost the chain; stop all agents, and start the head first");
  const auto head = std::ranges::find(present, chain->links.front().run, &Candidate::run);
  adopt_(*chain, head != present.end() && head->formed == chain->chain_version);

  const Chain next = fs::plan(*chain, present, awaits_others);
  if (next != *chain) return {kChainFormat.close(next)};
  return {.is_held_back = awaits_others && fs::plan(*chain, present) != next};
}

}  // namespace pippin::fs
