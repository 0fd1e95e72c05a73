#include "kv/sync/key_queue.h"

#include <algorithm>

#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using Message = KeyQueues::Message;

constexpr std::size_t kMessageHeader = offsetof(Message, key);
static_assert(sizeof(Message) == rdma::kMaxMessageSize);

}  // namespace

KeyQueues::KeyQueues(rdma::Connection& connection, Statistics& counters, Duration timeout,
                     std::uint16_t store)
    : connection_{connection},
      counters_{counters},
      timeout_{timeout},
      store_{store},
      tails_{connection, "kv/queues"} {
  connection.messenger().listen([this](Bytes bytes) { deliver(bytes); });
}

KeyQueues::~KeyQueues() { connection_.messenger().listen(nullptr); }

void KeyQueues::report(runtime::Metrics& metrics) const {
  metrics.latencies({"pippin_store_queue_wait_seconds", "Time that writers waited in a queue."},
                    waits_);
}

void KeyQueues::send(const Message& message) {
  connection_.messenger().send(message.to.client,
                               bytes_of(message).first(kMessageHeader + message.key_size));
}

void KeyQueues::deliver(Bytes bytes) {
  Message message;
  std::memcpy(static_cast<void*>(&message), bytes.data(), std::min(bytes.size(), sizeof message));
  if (message.magic_and_version != Message::kMagicAndVersion ||
      bytes.size() != kMessageHeader + message.key_size || bytes.size() > sizeof message) {
    return;
  }
  IntrusiveList<Place>& candidates = places_like(message.to);
  const auto place = std::ranges::find(candidates, message.to, &Place::ticket_);
  if (place == candidates.end()) return;

  switch (message.kind) {
    case Message::Kind::kLink: place->successor_ = message.other; break;
    case Message::Kind::kGrant: place->granted_ = true; break;
    case Message::Kind::kExecute: place->coordinator_ = message.other; break;
    case Message::Kind::kResult: place->result_ = message; break;
  }
  if (place->waiter_ != nullptr) connection_.scheduler().unpark_boosted(*place->waiter_);
}

KeyQueues::Place::Place(KeyQueues& queues, const Key& key)
    : queues_{queues},
      key_{key.text},
      tail_{queues.tails_.lock_of(key)},
      ticket_{queues.connection_.membership().client, ++queues.last_number_} {
  // Register first, since a successor's message may arrive before the swap returns.
  queues.places_like(ticket_).push_back(*this);
  ++queues.counters_.queued;
  std::uint64_t previous = 0;
  rdma::Batch batch{queues.connection_};
  queues.counters_.cas_failures += batch.masked_swap(tail_, {.swap = ticket_.word()}, previous);
  batch.wait();
  predecessor_ = Ticket::in(previous);
  if (predecessor_)
    queues.send({.kind = Message::Kind::kLink, .to = predecessor_, .other = ticket_});
}

KeyQueues::Place::Turn KeyQueues::Place::wait(bool blind) {
  const Time start = queues_.connection_.scheduler().now();
  const Turn turn = wait_for_turn(blind);
  const Duration waited = queues_.connection_.scheduler().now() - start;
  queues_.waits_.record(static_cast<std::uint64_t>(waited.count()));
  return turn;
}

KeyQueues::Place::Turn KeyQueues::Place::wait_for_turn(bool blind) {
  if (!predecessor_) return Turn::kWrite;
  await([this] { return granted_ || coordinator_ || result_; });
  if (coordinator_ || !blind) return Turn::kWrite;
  if (granted_ && successor_ && !result_ && key_.size() <= Message::kLongestKey) coordinate();

  // The executor joined the queue after this writer, and read the slot only after joining. So its
  // commit came after this write began, and may count as overwriting it.
  const bool overwritten = result_ && result_->overwrote == queues_.store_ &&
                           result_->other != ticket_ &&
                           key_ == std::string_view{result_->key.data(), result_->key_size};
  return overwritten ? Turn::kOverwritten : Turn::kWrite;
}

void KeyQueues::Place::coordinate() {
  const Ticket executor = Ticket::in(rdma::read_word(queues_.connection_, tail_));
  if (!executor) return;  // The queue is empty: the writers behind this one have timed out.
  queues_.send({.kind = Message::Kind::kExecute, .to = executor, .other = ticket_});
  await([this] { return result_.has_value(); });
}

KeyQueues::Place::~Place() {
  try {
    if (coordinator_) report_to_coordinator();
    pass_on();
  } catch (const Error&) {
    // The connection is lost, which does not undo the write. The other waiters will time out.
  }
}

void KeyQueues::Place::report_to_coordinator() {
  Message result{.kind = Message::Kind::kResult, .to = coordinator_, .other = ticket_};
  if (overwrote_ && key_.size() <= Message::kLongestKey) {
    result.overwrote = queues_.store_;
    result.key_size = static_cast<std::uint8_t>(key_.copy(result.key.data(), key_.size()));
  }
  queues_.send(result);
  // Wait for the result to come down the queue. Otherwise the successor would get the lock while
  // writers between the coordinator and this executor still have their own writes to make.
  await([this] { return granted_ || result_; });
}

void KeyQueues::Place::pass_on() {
  if (!successor_) {
    const std::uint64_t own = ticket_.word();
    if (rdma::compare_and_swap(queues_.connection_, tail_, own, 0) == own) return;
    if (!await([this] { return static_cast<bool>(successor_); })) return;
  }
  if (result_ && result_->other != ticket_) {
    result_->to = successor_;
    queues_.send(*result_);
  } else {
    queues_.send({.kind = Message::Kind::kGrant, .to = successor_});
  }
}

bool KeyQueues::Place::await(FunctionRef<bool()> condition) {
  sched::Scheduler& scheduler = queues_.connection_.scheduler();
  if (condition()) return true;
  const Time deadline = sched::after(scheduler.now(), queues_.timeout_);
  waiter_ = &scheduler.current();
  while (!condition() && scheduler.park_until(deadline) != sched::Woken::kByDeadline) {
  }
  waiter_ = nullptr;
  if (condition()) return true;
  ++queues_.counters_.queue_timeouts;
  return false;
}

}  // namespace pippin::kv
