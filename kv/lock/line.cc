#include "kv/lock/line.h"

#include "rdma/batch.h"

namespace pippin::kv {

Lines::Lines(rdma::Connection& connection, Duration lease)
    : connection_{connection},
      scheduler_{connection.scheduler()},
      between_looks_{lease / kLooksPerLease} {
  connection.messenger().listen([this](Bytes bytes) { deliver(bytes); });
}

Lines::~Lines() { connection_.messenger().listen(nullptr); }

Ticket Lines::issue_ticket(Place& place) {
  while (!places_.try_emplace(++last_number_, &place).second) {
  }
  return {connection_.membership().client, last_number_};
}

void Lines::send(const Message& message) {
  connection_.messenger().send(message.to.client, bytes_of(message));
}

void Lines::deliver(Bytes bytes) {
  using enum Message::Kind;
  if (bytes.size() != sizeof(Message)) return;
  const auto message = load<Message>(bytes.data());
  if (message.magic_and_version != Message::kMagicAndVersion) return;
  const auto found = places_.find(message.to.number);
  const bool is_here = found != places_.end() && found->second->ticket_ == message.to;

  if (message.kind == kLink) {
    if (is_here) found->second->successor_ = message.from;
    return send({.kind = is_here ? kStay : kGrant, .to = message.from});
  }
  if (!is_here) return;
  Place& place = *found->second;
  place.unanswered_ = 0;
  if (message.kind == kStay) return;
  if (message.kind == kGrant) place.granted_ = true;
  if (message.kind == kFreed) place.news_ = message.word;
  scheduler_.unpark_ahead(place.fiber_);
}

// The ticket is listed first, since a successor may write before the swap returns.
Lines::Place::Place(Lines& lines, const LockEntry& entry)
    : lines_{lines},
      entry_{entry},
      fiber_{lines.scheduler_.current()},
      ticket_{lines.issue_ticket(*this)},
      listing_{lines, ticket_} {
  std::uint64_t previous = 0;
  rdma::Batch batch{lines.connection_};
  batch.masked_swap(entry.tail(), {.swap = ticket_.word()}, previous);
  batch.wait();
  predecessor_ = Ticket::in(previous);
}

void Lines::Place::wait_for_turn(const bool& gives_up) {
  const auto is_over = [&] {
    return !predecessor_ || granted_ || gives_up || lines_.connection_.has_failed();
  };
  while (!is_over() && unanswered_++ < kLooksPerLease) {
    lines_.send({.kind = Message::Kind::kLink, .to = predecessor_, .from = ticket_});
    const Time next = lines_.scheduler_.now() + lines_.between_looks_;
    while (!is_over() && lines_.scheduler_.park_until(next) != sched::Woken::kByDeadline) {
    }
  }
}

// A holder changes the word and then reads the watcher, so one of the two sees the other.
LockWord Lines::Place::watch() {
  LockWord word;
  rdma::Batch batch{lines_.connection_};
  batch.write(entry_.watcher(), bytes_of(ticket_));
  batch.read(entry_.word(), mutable_bytes_of(word));
  batch.wait();
  return word;
}

std::optional<LockWord> Lines::Place::await_news() {
  if (!news_) lines_.scheduler_.park_until(lines_.scheduler_.now() + lines_.between_looks_);
  return std::exchange(news_, std::nullopt);
}

// A successor that has yet to link itself will be granted when it does.
Lines::Place::~Place() {
  try {
    if (!successor_) rdma::compare_and_swap(lines_.connection_, entry_.tail(), ticket_.word(), 0);
    if (successor_) lines_.send({.kind = Message::Kind::kGrant, .to = successor_});
  } catch (const Error&) {
    // The connection is lost. The others will find this client silent.
  }
}

}  // namespace pippin::kv
