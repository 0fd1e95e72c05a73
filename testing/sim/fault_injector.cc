#include "testing/sim/fault_injector.h"

#include <algorithm>

#include "base/fail.h"
#include "kv/sync/key_queue.h"

namespace pippin::sim {
namespace {

using rdma::sim::Link;
using Cue = InjectedFault::Cue;
using MessageKind = kv::KeyQueues::Message::Kind;

bool is_of_kind(Bytes message, MessageKind kind) {
  constexpr std::size_t kPlace = offsetof(kv::KeyQueues::Message, kind);
  return message.size() > kPlace && load<MessageKind>(&message[kPlace]) == kind;
}

}  // namespace

FaultInjector::FaultInjector(std::span<const std::shared_ptr<rdma::sim::MemoryNode>> nodes,
                             Tally& tally)
    : nodes_{nodes}, tally_{tally} {
  for (const auto& node : nodes) node->observers().push_back(this);
}

void FaultInjector::plan(const std::vector<InjectedFault>& injected_faults) {
  plans_.clear();
  for (const InjectedFault& injected : injected_faults) plans_.push_back({injected});
}

void FaultInjector::on_request(Link& /*asker*/, const rdma::NodeRequest& request,
                               const rdma::NodeReply& reply) {
  const std::string_view area = request.name.view();
  if (area == "kv/queues" || area.ends_with("-locks"))
    lock_tables_[reply.extent.start] = reply.extent.size;
}

void FaultInjector::on_effect(Link& sender, const rdma::Verb& verb) {
  const auto covers = [&](const auto& table) {
    return verb.remote.offset - table.first.offset < table.second;
  };
  // The low half of a queue's counter is its length.
  const bool took_a_free_lock = verb.is_atomic() && load<std::uint32_t>(verb.local) == 0 &&
                                std::ranges::any_of(lock_tables_, covers);
  constexpr Duration kIdleness =
      std::chrono::microseconds{1500};  // Longer than the gap between two rounds.
  const Time now = nodes_.front()->simulation().now();
  const bool has_woken = now - std::exchange(last_verbs_[&sender.core()], now) > kIdleness;
  // Only a coordinator reads more of the queues' ring than a writer's two neighbours.
  if (verb.opcode == rdma::Opcode::kRead && verb.length > 3 * sizeof(kv::QueueEntry) &&
      std::ranges::any_of(lock_tables_, covers))
    return step(sender, Cue::kCoordinator);
  step(sender, took_a_free_lock ? Cue::kHolder : has_woken ? Cue::kWaking : Cue::kAnyTime);
}

void FaultInjector::on_sent(Link& sender, Bytes message) {
  step(sender, is_of_kind(message, MessageKind::kLink) ? Cue::kWaiter : Cue::kAnyTime);
}

void FaultInjector::on_received(Link& receiver, Bytes message) {
  if (is_of_kind(message, MessageKind::kGrant)) return step(receiver, Cue::kHolder);
  step(receiver,
       is_of_kind(message, MessageKind::kOverwrittenAndGrant) ? Cue::kLastOfBatch : Cue::kAnyTime);
}

void FaultInjector::step(Link& link, Cue cue) {
  for (Plan& plan : plans_) {
    if (plan.done || link.is_cut()) continue;
    InjectedFault& injected = plan.injected;
    if (plan.target == nullptr &&
        (injected.cue == cue || (injected.cue == Cue::kAnyTime && cue == Cue::kWaking)) &&
        injected.occasion-- == 0)
      plan.target = &link.core();
    plan.done = plan.target == &link.core() && injected.steps-- == 0;
    if (plan.done) strike(link, injected);
  }
}

void FaultInjector::strike(Link& link, const InjectedFault& injected) {
  const Time now = nodes_.front()->simulation().now();
  log_ += fmt::format("at {} ns: {} of client {}\n", now.time_since_epoch().count(),
                      kFaultNames.at(static_cast<std::size_t>(injected.fault)),
                      link.membership().client.index);
  if (injected.fault == Fault::kPause) {
    ++tally_.counts[Tally::kPauses];
    link.processor().suspend_until(now + injected.length);
  } else if (injected.fault == Fault::kBreak) {
    ++tally_.counts[Tally::kBrokenConnections];
    link.cut(injected.length);
  } else {
    ++tally_.counts[Tally::kCrashes];
    if (injected.cue != Cue::kAnyTime)
      ++tally_.counts.at(Tally::kCrashes + static_cast<std::size_t>(injected.cue));
    crash(link.core().runtime(), injected.length);
  }
}

// Simulates a crash by cutting the compute node's links and suspending its cores, which other nodes
// cannot tell from a real crash.
void FaultInjector::crash(runtime::Runtime& runtime, Duration lingering) {
  crashed_.insert(runtime.id());
  for (const auto& node : nodes_) {
    for (std::size_t index = 0; node->link_at(index) != nullptr; ++index) {
      if (&node->link_at(index)->core().runtime() == &runtime) node->link_at(index)->cut(lingering);
    }
  }
  for (unsigned index = 0; index < runtime.core_count(); ++index) {
    nodes_.front()->simulation().processor_of(runtime.core(index)).suspend_until(sched::kNever);
  }
}

}  // namespace pippin::sim
