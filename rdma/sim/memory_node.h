#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "base/mapping.h"
#include "rdma/fabric.h"
#include "rdma/node/node_state.h"
#include "rdma/sim/link.h"
#include "rdma/sim/settings.h"

namespace pippin::rdma::sim {

/// Notified just after each event at a memory node. The callbacks must not park.
class Observer {
 public:
  virtual ~Observer() = default;

  virtual void on_request(Link& /*asker*/, const NodeRequest&, const NodeReply&) {}

  /// A verb, or a piece of one. Its `local` holds what was read, written or found.
  virtual void on_effect(Link& /*sender*/, const Verb&) {}

  virtual void on_sent(Link& /*sender*/, Bytes /*message*/) {}
  virtual void on_received(Link& /*receiver*/, Bytes /*message*/) {}

  /// A client's link was cut by something other than the client itself.
  virtual void on_lost(Link& /*client*/) {}
};

/// A memory node of a simulation, with its network. Any of the simulation's cores may connect.
class MemoryNode final : public Fabric, private NodeState::Host {
 public:
  MemoryNode(runtime::Simulation& simulation, std::uint64_t size, const Settings& settings);

  std::unique_ptr<Transport> connect(runtime::Core& core) override;

  /// A change to `disorder` applies at once. A change to `network` applies only to later
  /// connections.
  Settings& settings() { return settings_; }

  runtime::Simulation& simulation() const { return simulation_; }
  MutableBytes region() const { return region_.bytes(); }
  NodeState& node_state() { return node_state_; }
  Nic& nic();
  std::vector<Observer*>& observers() { return observers_; }

  /// On an unruly network: the atomics that have read their word and have yet to write it. Each
  /// entry has the word's offset, and the value that was read.
  using OpenAtomics = std::multimap<std::uint64_t, std::uint64_t>;
  OpenAtomics& open_atomics() { return open_atomics_; }

  /// The link of the latest client with this index, if there has been one.
  Link* link_at(std::size_t index) const {
    return index < links_.size() ? links_[index].get() : nullptr;
  }

  // Fault injection: `is_down` refuses all new connections, and `cut_off` those of the listed
  // runtimes.
  bool is_down = false;
  std::set<const runtime::Runtime*> cut_off;
  /// During recovery, the only runtime that may connect.
  const runtime::Runtime* only_for = nullptr;

  Duration clock_error{};

 private:
  Duration time_of_day() const override {
    return simulation_.calendar_time().time_since_epoch() + clock_error;
  }
  void expel(ClientId client) override { links_[client.index]->expel(); }
  void zero(Extent extent) override { std::memset(&region()[extent.start.offset], 0, extent.size); }
  void release(Extent extent) override { zero(extent); }

  runtime::Simulation& simulation_;
  Settings settings_;
  Mapping region_;
  NodeState node_state_;
  std::optional<Nic> nic_;
  OpenAtomics open_atomics_;
  std::vector<Observer*> observers_;
  std::vector<std::shared_ptr<Link>> links_;
};

/// Opens `sim://`, which creates a new node, or `sim://NAME`, whose node is created by the first
/// call and shared by later ones. Either may end in `?SETTING=VALUE&...`.
std::shared_ptr<Fabric> open_fabric(const Url& url, const Options& options, std::uint64_t memory);

}  // namespace pippin::rdma::sim
