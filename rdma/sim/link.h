#pragma once

#include <array>
#include <deque>
#include <map>

#include "rdma/transport.h"
#include "runtime/simulation.h"

namespace pippin::rdma::sim {

class MemoryNode;

/// One client's way to a simulated memory node, and to that node's other clients. What derives from
/// it decides when verbs take effect. It outlives its transport, as packets outlive their sender.
class Link {
 public:
  Link(MemoryNode& node, runtime::Core& core, const Membership& membership);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  const Membership& membership() const { return membership_; }
  runtime::Core& core() const { return core_; }
  runtime::Simulation::Processor& processor() const { return processor_; }

  /// From now on the client sends and hears nothing. What is in flight may still take effect for
  /// `lingering`; then the node fences the client.
  void cut(Duration lingering);

  /// The same, but for that long neither end is told, as in a partition.
  void fall_silent(Duration length);

  /// By the will of the client, or of the node, with no lingering.
  void close();
  void expel();

  bool is_cut() const { return cut_; }
  bool is_silent() const { return simulation().now() < silent_until_; }

  // As in `Transport`, while the link is not cut.
  virtual void submit(Doorbell verbs) = 0;
  std::size_t reap();
  virtual bool send(ClientId to, Bytes message) = 0;
  bool receive(FunctionRef<void(Bytes)> deliver);
  void prepare_to_sleep();

  /// How long the next request to the node's CPU takes.
  virtual Duration request_delay() = 0;

 protected:
  /// Does a verb, or a piece of one, unless the client is fenced. `verb.local` is the link's own.
  void take_effect(const Verb& verb);

  /// The oldest verb that has no such time yet completes at `time`, or with the one before it.
  void complete_at(Time time);

  /// Puts a message on its way.
  void dispatch(ClientId to, Bytes message, Time arrival);

  MemoryNode& node() const { return node_; }
  runtime::Simulation& simulation() const;

 private:
  struct PendingMessage {
    std::size_t size = 0;
    std::array<std::byte, kMaxMessageSize> bytes{};
  };

  void end(Duration lingering);

  MemoryNode& node_;
  runtime::Core& core_;
  runtime::Simulation::Processor& processor_;
  Membership membership_;
  bool cut_ = false;
  bool fenced_ = false;
  Time silent_until_{};
  runtime::Simulation::Alarm fence_;
  std::deque<Time> completions_;
  std::multimap<Time, PendingMessage> inbox_;
};

}  // namespace pippin::rdma::sim
