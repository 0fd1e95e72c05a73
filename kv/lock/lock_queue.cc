#include "kv/lock/lock_queue.h"

#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using Kind = LockQueues::Message::Kind;

constexpr Duration kCloseTimeout = std::chrono::milliseconds{30};

bool is_after(Ticket ticket, Ticket other) {
  return static_cast<std::int32_t>(ticket.number - other.number) > 0;
}

}  // namespace

LockQueues::LockQueues(rdma::Connection& connection, Duration lease)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      between_looks_{lease / kLooksPerLease},
      table_{connection} {
  connection.messenger().listen([this](Bytes bytes) { deliver(bytes); });
}

LockQueues::~LockQueues() { connection_.messenger().listen(nullptr); }

void LockQueues::stop() noexcept {
  if (!last_hand_overs_.empty()) flush_messages();
  scheduler_.wait_for(freeing_);
  connection_.messenger().listen(nullptr);
}

// Closing the connection drops the messages that have not left yet. If one of them is a hand-over,
// nobody holds the lock, and the next waiter loses a whole lease.
void LockQueues::flush_messages() noexcept {
  const Time deadline = scheduler_.now() + kCloseTimeout;
  try {
    do {
      rdma::read_word(connection_, last_hand_overs_.begin()->second.lock);
    } while (connection_.messenger().has_backlog() && scheduler_.now() < deadline);
  } catch (const Error&) {
    // The connection is lost, and the messages with it.
  }
}

void LockQueues::send(const Message& message) {
  connection_.messenger().send(message.to.client, bytes_of(message));
}

void LockQueues::tell_freed(const LockEntry& entry, const LockEntry::Queue& queue, LockWord word) {
  if (queue.counter.length() != 0 && queue.watcher)
    send({.kind = Kind::kFreed, .lock = entry.start, .to = queue.watcher, .word = word.bits()});
}

void LockQueues::deliver(Bytes bytes) {
  if (bytes.size() != sizeof(Message)) return;
  const auto message = load<Message>(bytes.data());
  if (message.magic_and_version != Message::kMagicAndVersion) return;
  const auto found = places_.find({message.lock.offset, message.to.number});
  if (found != places_.end() && message.to.client == connection_.membership().client) {
    found->second->receive(message);
  } else {
    answer_for_the_departed(message);
  }
}

void LockQueues::answer_for_the_departed(const Message& message) {
  if (message.kind == Kind::kHandOver) {
    scheduler_.spawn(freeing_, {sched::Role::kService}, [this, message] {
      free_unwanted(LockEntry{message.lock}, LockWord{message.word});
    });
  }
  if (message.kind != Kind::kLink && message.kind != Kind::kRetreated) return;
  const auto last = last_hand_overs_.find(message.lock.offset);
  if (last != last_hand_overs_.end() && last->second.to == message.from) return send(last->second);
  send({.kind = Kind::kGrant, .lock = message.lock, .to = message.from, .from = message.to});
}

void LockQueues::free_unwanted(const LockEntry& entry, LockWord word) {
  try {
    std::uint64_t found = 0;
    LockEntry::Queue queue;
    rdma::Batch batch{connection_};
    batch.compare_and_swap(entry.word(), word.bits(), word.left().bits(), found);
    batch.read(entry.queue(), mutable_bytes_of(queue));
    batch.wait();
    if (found == word.bits()) tell_freed(entry, queue, word.left());
  } catch (const Error&) {
    // The connection is lost. The next waiter takes the lock over when its lease has ended.
  }
}

void LockQueues::Place::send(Kind kind, Ticket to, Ticket from, std::uint64_t word) {
  queues_.send({.kind = kind,
                .lock = entry_.start,
                .to = to,
                .from = from,
                .word = word,
                .time = queues_.scheduler_.now()});
}

void LockQueues::Place::receive(const Message& message) {
  // The predecessor may have seen this waiter in the ring before this waiter saw the predecessor.
  if (!predecessor_ && message.from.number + 1 == ticket_.number) predecessor_ = message.from;
  switch (message.kind) {
    case Kind::kLink:
      // The link may be a late one from a waiter that has given up since.
      if (!is_after(message.from, last_.ticket) ||
          (successor_ && is_after(successor_, message.from)))
        return;
      successor_ = message.from;
      successor_clock_.reset();
      if (message.word == name_) successor_clock_ = {message.time, queues_.scheduler_.now()};
      send(Kind::kStay, successor_, message.to);
      if (!stepping_out_) return;
      break;
    case Kind::kStay:
      unanswered_ = 0;
      predecessor_lives_ = true;
      break;
    case Kind::kSkip:
      // Do not let the sender leave while this waiter is leaving too: this waiter's successor may
      // already have been redirected to the sender, which must then still be in the queue.
      if (stepping_out_) return;
      if (message.from == predecessor_) {
        predecessor_ = Ticket::in(message.word);
        predecessor_lives_ = false;
      }
      send(Kind::kSkipped, message.from, ticket_);
      break;
    case Kind::kGrant:
      // Ignore a grant from a former predecessor. After it has left the queue, it still answers a
      // late `kLink` with `kGrant`.
      granted_ |= message.from == predecessor_;
      break;
    case Kind::kFreed: news_ = LockWord{message.word}; break;
    case Kind::kSkipped:
    case Kind::kAdopted: is_out_ = stepping_out_; break;
    case Kind::kRetreated:
      adopt_number(queues_.table_.position_at(entry_.counter(), QueueCounter{message.word}));
      send(Kind::kAdopted, message.from, message.to);
      break;
    case Kind::kHandOver:
    case Kind::kHandOverAgain:
      if (std::exchange(was_handed_over_, true)) return;
      granted_ = true;
      handed_ = {LockWord{message.word}, message.stamp,
                 message.kind == Kind::kHandOver ? message.time : Time{}};
      break;
  }
  queues_.scheduler_.unpark_boosted(fiber_);
}

LockQueues::Place::Place(LockQueues& queues, LockEntry& entry, bool shared)
    : queues_{queues},
      entry_{entry},
      name_{entry.seen.name.hash()},
      fiber_{queues.scheduler_.current()},
      is_writer_{!shared},
      last_{queues.table_.join(entry.counter())},
      ticket_{last_.ticket},
      has_predecessor_{last_.has_predecessor()} {
  queues.places_[{entry.start.offset, ticket_.number}] = this;
  ++queues.waiting_;
}

// A predecessor on the same core may have adopted the number.
void LockQueues::Place::unregister(Ticket ticket) {
  const auto found = queues_.places_.find({entry_.start.offset, ticket.number});
  if (found != queues_.places_.end() && found->second == this) queues_.places_.erase(found);
}

/// Makes `position` the end of this waiter's place. Whoever was between has left.
void LockQueues::Place::adopt_number(const QueueTable::Position& position) {
  if (!is_after(position.ticket, last_.ticket)) return;
  if (last_.ticket != ticket_) unregister(last_.ticket);
  last_ = position;
  queues_.places_[{entry_.start.offset, last_.ticket.number}] = this;
  successor_ = {};
  successor_clock_.reset();
  must_meet_ = true;
}

void LockQueues::Place::meet_neighbours() {
  must_meet_ = false;
  const QueueTable::Position own = last_;
  const auto [predecessor, successor] = queues_.table_.meet(own, 0);
  if (!predecessor_ && own.ticket == ticket_) predecessor_ = predecessor;
  if (successor_ || !successor || own.ticket != last_.ticket) return;
  successor_ = successor;
  send(Kind::kStay, successor, own.ticket);
}

bool LockQueues::Place::await_message(Time deadline) {
  if (!must_meet_) return queues_.scheduler_.park_until(deadline) != sched::Woken::kByDeadline;
  meet_neighbours();
  return true;
}

void LockQueues::Place::wait_for_turn(FunctionRef<bool()> is_unwanted, const bool& closing,
                                      FunctionRef<void(bool is_silent)> before_probe) {
  for (bool is_first = true; !is_head() && unanswered_++ < kLooksPerLease; is_first = false) {
    if (!is_first) before_probe(unanswered_ > 1);
    // Another queue may have overwritten an entry in the ring before the neighbour read it.
    if (!predecessor_ || !successor_) meet_neighbours();
    const Ticket asked = predecessor_;
    if (asked && !is_head())
      send(Kind::kLink, asked, ticket_, is_writer_ ? name_ : NameWord::kNone);
    const Time next = queues_.scheduler_.now() + queues_.between_looks_;
    do {
      if (closing) return step_out(std::min(queues_.between_looks_, kCloseTimeout));
      // Leave only once the predecessor has answered. If waiters left from behind a silent
      // predecessor, callers with short deadlines would never wait long enough to get past a dead
      // client.
      if (is_unwanted() && predecessor_lives_) return step_out(queues_.between_looks_);
    } while (!is_head() && await_message(next) && predecessor_ == asked);
    if (predecessor_ != asked) unanswered_ = 0;
  }
}

void LockQueues::Place::step_out(Duration timeout) {
  stepping_out_ = true;
  for (int silences = 0; !is_head() && !is_out_ && silences < kLooksPerLease;) {
    const Ticket offered = successor_;
    const Ticket last = last_.ticket;
    if (predecessor_ && offered) {
      send(Kind::kSkip, offered, last, predecessor_.word());
    } else if (predecessor_) {
      if (const auto added = queues_.table_.try_to_join_behind(last_))
        return finish_retreat(*added, timeout);
    }
    if (!predecessor_ || !offered) meet_neighbours();
    const bool has_news = is_head() || is_out_ || successor_ != offered || last_.ticket != last;
    if (!has_news && !await_message(queues_.scheduler_.now() + timeout)) ++silences;
  }
}

// If the predecessor has left the queue meanwhile, this waiter keeps the added number, and leaves
// as the head does.
void LockQueues::Place::finish_retreat(const QueueTable::Position& last, Duration timeout) {
  constexpr int kMostTries = 3;
  adopt_number(last);
  must_meet_ = false;
  for (int tries = 0; !is_out_ && !is_head() && tries < kMostTries; ++tries) {
    send(Kind::kRetreated, predecessor_, ticket_, last.joined.bits());
    const Time deadline = queues_.scheduler_.now() + timeout;
    while (!is_out_ && !is_head() && await_message(deadline)) {
    }
  }
}

// The head writes the watcher and then reads the word, while a holder changes the word and then
// reads the watcher. So at least one of them sees the other's write, and no release is missed.
void LockQueues::Place::watch() {
  rdma::Batch batch{queues_.connection_};
  batch.write(entry_.watcher(), bytes_of(ticket_));
  batch.read(entry_.start, mutable_bytes_of(entry_.seen).first(offsetof(LockEntry::Layout, queue)));
  batch.wait();
}

std::optional<LockWord> LockQueues::Place::await_news() {
  if (!news_ && !handed_ && !await_message(queues_.scheduler_.now() + queues_.between_looks_))
    must_meet_ |= !successor_;
  return std::exchange(news_, std::nullopt);
}

// The successor's clock showed `theirs` before this core's showed `ours`. So the successor may add
// to `theirs` what this core has left after `ours`, less what the two clocks may have drifted.
void LockQueues::Place::hand_over(const Hold& next) {
  constexpr std::size_t kMostRemembered = 65'536;
  const auto [theirs, ours] = successor_clock_.value();
  const Duration drift = (queues_.scheduler_.now() - ours) * 2 / kClockDrift;
  Message message{.kind = Kind::kHandOver,
                  .lock = entry_.start,
                  .to = successor_,
                  .from = last_.ticket,
                  .word = next.word.bits(),
                  .stamp = next.stamp,
                  .time = theirs + (next.valid_until - ours) - drift};
  queues_.send(message);
  is_out_ = true;
  message.kind = Kind::kHandOverAgain;
  if (queues_.last_hand_overs_.size() == kMostRemembered) queues_.last_hand_overs_.clear();
  queues_.last_hand_overs_[entry_.start.offset] = message;
}

// A successor whose `kLink` has not arrived yet gets its grant from `answer_for_the_departed`. It
// finds this waiter in the ring, or this waiter finds it there.
void LockQueues::Place::leave() {
  if (handed_) queues_.free_unwanted(entry_, handed_->word);
  if (is_out_ || (!successor_ && queues_.table_.try_to_empty(last_))) return;
  const Ticket successor = successor_ ? successor_ : queues_.table_.meet(last_, 0).successor;
  if (successor) send(Kind::kGrant, successor, last_.ticket);
}

LockQueues::Place::~Place() {
  unregister(ticket_);
  unregister(last_.ticket);
  --queues_.waiting_;
  try {
    leave();
  } catch (const Error&) {
    // The connection is lost. The other waiters will get no answer, and take this client for dead.
  }
}

}  // namespace pippin::kv
