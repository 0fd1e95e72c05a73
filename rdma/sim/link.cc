#include "rdma/sim/link.h"

#include <algorithm>

#include "rdma/shm/execute.h"
#include "rdma/sim/memory_node.h"

namespace pippin::rdma::sim {

Link::Link(MemoryNode& node, runtime::Core& core, const Membership& membership)
    : node_{node},
      core_{core},
      processor_{node.simulation().processor_of(core)},
      membership_{membership},
      fence_{node.simulation(), [this] {
               fenced_ = true;
               node_.node_state().leave(membership_.client);
             }} {}

runtime::Simulation& Link::simulation() const { return node_.simulation(); }

void Link::cut(Duration lingering) {
  if (cut_) return;
  end(lingering);
  for (Observer* const observer : node_.observers()) observer->on_lost(*this);
}

void Link::fall_silent(Duration length) {
  if (cut_) return;
  silent_until_ = simulation().now() + length;
  cut(length);
}

void Link::close() {
  silent_until_ = {};
  end({});
}

void Link::expel() {
  cut({});
  if (is_silent() && !fenced_) fence_.ring_by(simulation().now());
}

void Link::end(Duration lingering) {
  if (std::exchange(cut_, true)) return;
  fence_.ring_by(simulation().now() + lingering);
  processor_.wake_by(simulation().now());
}

std::size_t Link::reap() {
  if (is_silent()) return 0;
  const Time now = simulation().now();
  std::size_t count = 0;
  for (; !completions_.empty() && completions_.front() <= now; ++count) completions_.pop_front();
  return count;
}

bool Link::receive(FunctionRef<void(Bytes)> deliver) {
  bool any = false;
  for (; !cut_ && !inbox_.empty() && inbox_.begin()->first <= simulation().now(); any = true) {
    const auto pending_message = inbox_.extract(inbox_.begin());
    const Bytes message{pending_message.mapped().bytes.data(), pending_message.mapped().size};
    deliver(message);
    for (Observer* const observer : node_.observers()) observer->on_received(*this, message);
  }
  return any;
}

void Link::prepare_to_sleep() {
  if (is_silent()) return processor_.wake_by(silent_until_);
  if (!completions_.empty()) processor_.wake_by(completions_.front());
  if (!inbox_.empty()) processor_.wake_by(inbox_.begin()->first);
}

void Link::take_effect(const Verb& verb) {
  if (fenced_) return;
  shm::execute(node_.region().data(), {&verb, 1});
  for (Observer* const observer : node_.observers()) observer->on_effect(*this, verb);
}

void Link::complete_at(Time time) {
  completions_.push_back(time);
  processor_.wake_by(completions_.front());
}

void Link::dispatch(ClientId to, Bytes message, Time arrival) {
  if (Link* const receiver = node_.link_at(to.index); receiver != nullptr && !receiver->cut_) {
    PendingMessage& pending_message =
        receiver->inbox_.emplace(arrival, PendingMessage{message.size()})->second;
    std::ranges::copy(message, pending_message.bytes.begin());
    receiver->processor_.wake_by(arrival);
  }
  for (Observer* const observer : node_.observers()) observer->on_sent(*this, message);
}

}  // namespace pippin::rdma::sim
