#include "kv/lock/lock_queue.h"

#include "rdma/batch.h"

namespace pippin::kv {

LockQueues::LockQueues(rdma::Connection& connection, Duration lease)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      between_looks_{lease / kLooksPerLease} {
  connection.messenger().listen([this](Bytes bytes) { deliver(bytes); });
}

LockQueues::~LockQueues() { connection_.messenger().listen(nullptr); }

Ticket LockQueues::issue_ticket(Place& place) {
  while (!places_.try_emplace(++last_number_, &place).second) {
  }
  return {connection_.membership().client, last_number_};
}

void LockQueues::send(const Message& message) {
  connection_.messenger().send(message.to.client, bytes_of(message));
}

void LockQueues::deliver(Bytes bytes) {
  using enum Message::Kind;
  if (bytes.size() != sizeof(Message)) return;
  const auto message = load<Message>(bytes.data());
  if (message.magic_and_version != Message::kMagicAndVersion) return;
  const auto found = places_.find(message.to.number);
  if (found != places_.end() && found->second->ticket_ == message.to) {
    found->second->receive(message);
  } else if (message.kind == kLink || message.kind == kRetreated) {
    send({.kind = kGrant, .to = message.from, .from = message.to});
  }
}

void LockQueues::Place::receive(const Message& message) {
  using enum Message::Kind;
  switch (message.kind) {
    case kLink:
      successor_ = message.from;
      queues_.send({.kind = kStay, .to = successor_});
      if (!stepping_out_) return;
      break;
    case kStay:
      unanswered_ = 0;
      predecessor_lives_ = true;
      break;
    case kSkip:
      // Do not let the sender leave while this waiter is leaving too: this waiter's successor may
      // already have been redirected to the sender, which must then still be in the queue.
      if (stepping_out_) return;
      if (message.from == predecessor_) {
        predecessor_ = Ticket::in(message.word);
        predecessor_lives_ = false;
      }
      queues_.send({.kind = kSkipped, .to = message.from});
      break;
    case kGrant:
      // Ignore a grant from a former predecessor. After it has left the queue, it still answers a
      // late `kLink` with `kGrant`.
      granted_ |= message.from == predecessor_;
      break;
    case kFreed: news_ = LockWord{message.word}; break;
    case kSkipped: is_out_ = stepping_out_; break;
    case kRetreated:
      if (successor_ == message.from) successor_ = {};
      queues_.send({.kind = kStay, .to = message.from});
      break;
  }
  queues_.scheduler_.unpark_boosted(fiber_);
}

// The ticket is registered before the swap, since a successor's message may arrive before the swap
// returns.
LockQueues::Place::Place(LockQueues& queues, const LockEntry& entry)
    : queues_{queues},
      entry_{entry},
      fiber_{queues.scheduler_.current()},
      ticket_{queues.issue_ticket(*this)},
      registration_{queues, ticket_} {
  std::uint64_t previous = 0;
  rdma::Batch batch{queues.connection_};
  batch.masked_swap(entry.tail(), {.swap = ticket_.word()}, previous);
  batch.wait();
  predecessor_ = Ticket::in(previous);
}

bool LockQueues::Place::await_message(Time deadline) {
  return queues_.scheduler_.park_until(deadline) != sched::Woken::kByDeadline;
}

void LockQueues::Place::wait_for_turn(const bool& unwanted, const bool& closing) {
  constexpr Duration kCloseTimeout = std::chrono::milliseconds{30};
  while (!is_head() && unanswered_++ < kLooksPerLease) {
    const Ticket asked = predecessor_;
    queues_.send({.kind = Message::Kind::kLink, .to = asked, .from = ticket_});
    const Time next = queues_.scheduler_.now() + queues_.between_looks_;
    do {
      if (closing) return step_out(std::min(queues_.between_looks_, kCloseTimeout));
      // Leave only once the predecessor has answered. If waiters left from behind a silent
      // predecessor, callers with short deadlines would never wait long enough to get past a dead
      // client.
      if (unwanted && predecessor_lives_) return step_out(queues_.between_looks_);
    } while (await_message(next) && !is_head() && predecessor_ == asked);
    if (predecessor_ != asked) unanswered_ = 0;
  }
}

void LockQueues::Place::step_out(Duration timeout) {
  stepping_out_ = true;
  for (int silences = 0; !is_head() && !is_out_ && silences < kLooksPerLease;) {
    const Ticket offered = successor_;
    if (offered) {
      queues_.send({.kind = Message::Kind::kSkip,
                    .to = offered,
                    .from = ticket_,
                    .word = predecessor_.word()});
    }
    if (move_tail(ticket_, predecessor_)) return finish_retreat(timeout);
    const bool has_news = is_head() || is_out_ || successor_ != offered;
    if (!has_news && !await_message(queues_.scheduler_.now() + timeout)) ++silences;
  }
}

// Called after the tail was moved back to the predecessor. If the predecessor has left the queue
// meanwhile, this clears the tail. Otherwise the predecessor's client might close, and the next
// waiter would have to time out on it.
void LockQueues::Place::finish_retreat(Duration timeout) {
  is_out_ = true;
  predecessor_lives_ = false;
  queues_.send({.kind = Message::Kind::kRetreated, .to = predecessor_, .from = ticket_});
  const Time deadline = queues_.scheduler_.now() + timeout;
  while (!predecessor_lives_ && !granted_ && await_message(deadline)) {
  }
  if (granted_) move_tail(predecessor_, {});
}

bool LockQueues::Place::move_tail(Ticket from, Ticket to) {
  return rdma::compare_and_swap(queues_.connection_, entry_.tail(), from.word(), to.word()) ==
         from.word();
}

// The head writes the watcher and then reads the word, while a holder changes the word and then
// reads the watcher. So at least one of them sees the other's write, and no release is missed.
LockWord LockQueues::Place::watch() {
  LockWord word;
  rdma::Batch batch{queues_.connection_};
  batch.write(entry_.watcher(), bytes_of(ticket_));
  batch.read(entry_.word(), mutable_bytes_of(word));
  batch.wait();
  return word;
}

std::optional<LockWord> LockQueues::Place::await_news() {
  if (!news_) await_message(queues_.scheduler_.now() + queues_.between_looks_);
  return std::exchange(news_, std::nullopt);
}

// A successor whose `kLink` has not arrived yet gets its grant from `deliver`. The CAS on the tail
// is needed even if a successor is known, because that successor may have given up and moved the
// tail back here.
LockQueues::Place::~Place() {
  queues_.places_.erase(ticket_.number);
  if (is_out_) return;
  try {
    if (successor_)
      queues_.send({.kind = Message::Kind::kGrant, .to = successor_, .from = ticket_});
    move_tail(ticket_, {});
  } catch (const Error&) {
    // The connection is lost. The other waiters will get no answer, and take this client for dead.
  }
}

}  // namespace pippin::kv
