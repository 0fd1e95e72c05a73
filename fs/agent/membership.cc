#include "fs/agent/membership.h"

#include "runtime/simulation.h"

namespace pippin::fs {
namespace {

constexpr std::string_view kChainKey = "chain";
constexpr std::string_view kAgentsPrefix = "runs/";

/// A store's cluster may have the same name.
etcd::Locator apart(etcd::Locator cluster) {
  cluster.name += "+fs";
  return cluster;
}

}  // namespace

Membership::Membership(etcd::Locator cluster, const rdma::Options& options)
    : patience_{options.timeout},
      agreement_{etcd::Agreement::open(apart(std::move(cluster)), options)} {}

Membership::View Membership::read() {
  etcd::Agreement::Snapshot snapshot;
  etcd::persist(patience_, [&] { snapshot = agreement_->read(""); });
  View view{{}, {}, snapshot.mark()};
  for (const auto& [key, value, changed] : snapshot.entries) {
    if (key.starts_with(kAgentsPrefix))
      view.present.push_back(kCandidateSeal.open<Candidate>(value));
    if (key != kChainKey) continue;
    view.chain = Chain::parse(value);
    view.chain_changed = changed;
    if (view.chain->links.empty() || !view.chain->links.front().is_complete ||
        view.chain->lease_ms == 0)
      fail(Errc::kCorrupt, "the file system's chain in etcd is damaged");
  }
  return view;
}

Chain Membership::found(const Label& label, Duration lease, const Candidate& self) {
  const Chain first{label.file_system,
                    label.blocks,
                    static_cast<std::uint32_t>(lease / std::chrono::milliseconds{1}),
                    label.epoch + 1,
                    {{self.replica, self.run, self.url, true}},
                    {},
                    label.epoch};
  for (;;) {
    if (const View view = read(); view.chain) return *view.chain;
    etcd::persist(patience_, [&] { agreement_->swap(kChainKey, 0, kChainSeal.close(first), {}); });
  }
}

void Membership::run(Duration lease, FunctionRef<Candidate()> self, Adopt adopt) {
  started_ = Clock::now();
  const bool logs = runtime::Simulation::of_thread() == nullptr;
  // By its data directory, which one process has at a time. So a restart is known at once.
  registration_.emplace(*agreement_, fmt::format("{}{:016x}", kAgentsPrefix, self().replica),
                        lease);
  FiberGroup fibers{OnFailure::kCancelOthers};
  fibers.spawn({.name = "chain lease"}, [&] {
    etcd::keep_at(lease / 32, logs,
                  [&] { registration_->keep([&] { return kCandidateSeal.close(self()); }); });
  });
  fibers.spawn({.name = "chain steward"},
               [&] { etcd::keep_at(lease / 32, logs, [&] { steward(lease, self(), adopt); }); });
  fibers.join();
  throw Cancelled{};
}

void Membership::steward(Duration lease, const Candidate& self, Adopt adopt) {
  const bool was_published = registration_->is_published();
  const View view = read();
  if (!view.chain)
    fail(Errc::kUnavailable, "etcd has lost the chain; stop all agents, and start the head first");
  const auto head = std::ranges::find(view.present, view.chain->links.front().run, &Candidate::run);
  adopt(*view.chain, head != view.present.end() && head->formed == view.chain->epoch);
  const auto own = std::ranges::find(view.present, self.replica, &Candidate::replica);
  if (was_published && own != view.present.end() && own->run != self.run)
    fail(Errc::kMisuse,
         "the agent at {} has a copy of this data directory; give one of them an empty one",
         own->url);
  const bool is_present = own != view.present.end();
  if (is_present) registration_->note(kCandidateSeal.close(*own));
  // After a restart of all agents, the first to be back gives the others a lease's time.
  const bool awaits_all = Clock::now() < started_ + lease;
  const Chain next = plan(*view.chain, view.present, awaits_all);
  // One that is absent would give up its own replica, perhaps for that of an agent that has died.
  if (next != *view.chain && is_present) {
    agreement_->swap(kChainKey, view.chain_changed, kChainSeal.close(next), {});
    return;
  }
  if (awaits_all && is_present && plan(*view.chain, view.present) != next)
    return sleep_for(lease / 32);
  agreement_->await_change("", view.mark, lease / 3);
}

}  // namespace pippin::fs
