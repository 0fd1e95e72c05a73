#pragma once

#include <array>
#include <deque>
#include <map>

#include "rdma/transport.h"
#include "runtime/simulation.h"

namespace pippin::rdma::sim {

class MemoryNode;

/// One client's network path to a simulated memory node, and to that node's other clients.
/// Subclasses decide when verbs take effect. A link outlives its transport, as packets outlive
/// their sender.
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

  /// As `cut`, but neither end notices for `length`, as in a network partition.
  void fall_silent(Duration length);

  /// End the link with no lingering: `close` for the client, and `expel` for the node.
  void close();
  void expel();

  bool is_cut() const { return cut_; }
  bool is_fenced() const { return fenced_; }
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
  /// Executes a verb, or a piece of one, unless the client is fenced. `verb.local` is memory that
  /// the link supplies.
  void take_effect(const Verb& verb);

  /// Sets the completion time of the oldest verb that has none yet. Verbs complete in order, so the
  /// verb may complete later than `time`, together with its predecessor.
  void complete_at(Time time);

  /// Schedules a message for delivery at `arrival`.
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
