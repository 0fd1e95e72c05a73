#include "kv/sync/key_queue.h"

#include <algorithm>

namespace pippin::kv {
namespace {

using Message = KeyQueues::Message;
using Kind = Message::Kind;

constexpr std::size_t kMessageHeader = offsetof(Message, payload);
static_assert(sizeof(Message) == rdma::kMaxMessageSize);

}  // namespace

KeyQueues::KeyQueues(rdma::Connection& connection, Statistics& counters, Duration timeout,
                     std::uint16_t store)
    : connection_{connection},
      counters_{counters},
      timeout_{timeout},
      store_{store},
      table_{connection} {
  connection.messenger().listen([this](Bytes bytes) { deliver(bytes); });
}

KeyQueues::~KeyQueues() { connection_.messenger().listen(nullptr); }

void KeyQueues::report(runtime::Metrics& metrics) const {
  metrics.latencies({"pippin_store_queue_wait_seconds", "Time that writers waited in a queue."},
                    waits_);
}

void KeyQueues::send(const Message& message, std::size_t payload_size) {
  connection_.messenger().send(message.to.client,
                               bytes_of(message).first(kMessageHeader + payload_size));
}

void KeyQueues::deliver(Bytes bytes) {
  Message message;
  std::memcpy(static_cast<void*>(&message), bytes.data(), std::min(bytes.size(), sizeof message));
  if (message.magic_and_version != Message::kMagicAndVersion ||
      bytes.size() < kMessageHeader + message.key_size || bytes.size() > sizeof message) {
    return;
  }
  IntrusiveList<Place>& candidates = places_like(message.to);
  const auto place = std::ranges::find(candidates, message.to, &Place::ticket);
  if (place != candidates.end()) place->receive(message, bytes.size() - kMessageHeader);
}

void KeyQueues::Place::receive(const Message& message, std::size_t payload_size) {
  if (message.kind == Kind::kLink) {
    successor_ = message.from;
  } else if (!std::exchange(has_turn_, true)) {
    news_ = message;
    payload_size_ = payload_size;
  }
  if (message.kind == Kind::kOverwritten) must_pass_on_ = false;
  if (waiter_ != nullptr) queues_.connection_.scheduler().unpark_boosted(*waiter_);
}

KeyQueues::Place::Place(KeyQueues& queues, const Key& key, bool blind)
    : queues_{queues},
      key_{key.text},
      tag_{blind && key_.size() <= Message::kLongestKey ? QueueEntry::tag_of(key.hash) : 0},
      position_{queues.table_.join(queues.table_.counter_of(key))} {
  queues.places_like(ticket()).push_back(*this);
  ++queues.counters_.queued;
}

void KeyQueues::Place::meet_neighbours() {
  const auto [predecessor, successor] = queues_.table_.meet(position_, tag_);
  if (successor) successor_ = successor;
  if (predecessor && !std::exchange(is_linked_, true))
    queues_.send({.kind = Kind::kLink, .to = predecessor, .from = ticket()});
}

// A writer that finds the queue empty stays out of the ring until it finds that it has a successor.
KeyQueues::Place::Turn KeyQueues::Place::wait() {
  const Time start = queues_.connection_.scheduler().now();
  if (position_.has_predecessor())
    await([this] { return has_turn_; }, [this] { return !is_linked_; });
  has_turn_ = true;
  const Duration waited = queues_.connection_.scheduler().now() - start;
  queues_.waits_.record(static_cast<std::uint64_t>(waited.count()));

  // The coordinator saw this writer's number taken before it began its write. So its commit came
  // after this write began, and may count as overwriting it.
  if (tag_ != 0 && news_.kind != Kind::kGrant && is_key_named()) return Turn::kOverwritten;
  if (tag_ != 0 && successor_ && must_pass_on_)
    batch_size_ = queues_.table_.read_followers(position_, tag_, batch_);
  return Turn::kWrite;
}

bool KeyQueues::Place::is_key_named() const {
  return news_.store == queues_.store_ &&
         key_ == std::string_view{news_.payload.data(), news_.key_size};
}

void KeyQueues::Place::name_key() {
  news_.store = queues_.store_;
  payload_size_ = key_.copy(news_.payload.data(), key_.size());
  news_.key_size = static_cast<std::uint8_t>(payload_size_);
}

std::optional<CommitHint> KeyQueues::Place::hint() const {
  const Bytes rest = bytes_of(news_.payload).first(payload_size_).subspan(news_.key_size);
  if (!is_key_named() || rest.size() < sizeof(CommitHint::Location)) return std::nullopt;
  return CommitHint{load<CommitHint::Location>(rest.data()),
                    rest.subspan(sizeof(CommitHint::Location))};
}

void KeyQueues::Place::report_commit(const CommitHint& commit) {
  if (key_.size() > Message::kLongestKey) return;
  name_key();
  for (const Bytes part : {Bytes{bytes_of(commit.location)}, commit.record}) {
    if (part.size() > news_.payload.size() - payload_size_) return;
    payload_size_ += as_text(part).copy(&news_.payload[payload_size_], part.size());
  }
}

void KeyQueues::Place::leave() noexcept {
  try {
    if (std::exchange(must_pass_on_, false))
      overwrote_&& batch_size_ != 0 ? release_batch() : pass_on();
  } catch (const Error&) {
    // The connection is lost, which does not undo the write. The other waiters will time out.
  }
}

void KeyQueues::Place::send_news(Kind kind, Ticket to) {
  news_.kind = kind;
  news_.to = to;
  queues_.send(news_, kind == Kind::kOverwritten ? news_.key_size : payload_size_);
}

// The last writer goes first, since the rest of the queue waits for it.
void KeyQueues::Place::release_batch() {
  if (!is_key_named()) name_key();
  send_news(Kind::kOverwrittenAndGrant, batch_[batch_size_ - 1]);
  for (const Ticket writer : std::span{batch_}.first(batch_size_ - 1))
    send_news(Kind::kOverwritten, writer);
}

void KeyQueues::Place::pass_on() {
  if (!successor_ && queues_.table_.try_to_empty(position_)) return;
  await([this] { return static_cast<bool>(successor_); }, [] { return true; });
  if (successor_) send_news(Kind::kGrant, successor_);
}

void KeyQueues::Place::await(FunctionRef<bool()> is_over, FunctionRef<bool()> is_alone) {
  sched::Scheduler& scheduler = queues_.connection_.scheduler();
  const Time deadline = sched::after(scheduler.now(), queues_.timeout_);
  for (Duration pause = std::chrono::microseconds{50}; !is_over(); pause *= 2) {
    if (scheduler.now() >= deadline) {
      ++queues_.counters_.queue_timeouts;
      return;
    }
    if (is_alone()) meet_neighbours();
    const Time until = is_alone() ? std::min(deadline, scheduler.now() + pause) : deadline;
    waiter_ = &scheduler.current();
    while (!is_over() && scheduler.park_until(until) != sched::Woken::kByDeadline) {
    }
    waiter_ = nullptr;
  }
}

}  // namespace pippin::kv
