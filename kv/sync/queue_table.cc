#include "kv/sync/queue_table.h"

#include <array>

#include "kv/sync/lock_table.h"

namespace pippin::kv {
namespace {

constexpr std::size_t kEntriesPerRead = rdma::kSmallTransfer / sizeof(QueueEntry);

}  // namespace

QueueTable::QueueTable(rdma::Connection& connection) : connection_{connection} {
  const rdma::Extent area = open_lock_area(connection, "kv/queues");
  counters_ = area.start;
  size_ = static_cast<std::uint32_t>(std::bit_floor(area.size / 2 / sizeof(std::uint64_t)));
}

rdma::RemoteAddress QueueTable::counter_of(const Key& key) const {
  return counters_ + scale_to(key.hash, size_) * sizeof(QueueCounter);
}

rdma::RemoteAddress QueueTable::entry_at(std::uint32_t number) const {
  return counters_ + size_ * sizeof(QueueCounter) + number % size_ * sizeof(QueueEntry);
}

void QueueTable::read_ring(rdma::Batch& batch, std::uint32_t first,
                           std::span<QueueEntry> entries) const {
  const std::size_t before_end = std::min<std::size_t>(entries.size(), size_ - first % size_);
  batch.read(entry_at(first), std::as_writable_bytes(entries.first(before_end)));
  if (before_end != entries.size())
    batch.read(entry_at(0), std::as_writable_bytes(entries.subspan(before_end)));
}

bool QueueTable::is_empty(const Key& key) const {
  return QueueCounter{rdma::read_word(connection_, counter_of(key))}.length() == 0;
}

// Each queue numbers its writers from a start of its own, which spreads the queues over the ring.
QueueTable::Position QueueTable::position_at(rdma::RemoteAddress counter,
                                             QueueCounter joined) const {
  const auto start = static_cast<std::uint32_t>(Random{counter.offset}.next());
  return {counter, joined, {connection_.membership().client, start + joined.joins()}};
}

QueueTable::Position QueueTable::join(rdma::RemoteAddress counter) {
  const std::uint64_t found = rdma::fetch_and_add(connection_, counter, QueueCounter::kOneWriter);
  return position_at(counter, QueueCounter{found + QueueCounter::kOneWriter});
}

std::optional<QueueTable::Position> QueueTable::try_to_join_behind(const Position& position) {
  const std::uint64_t own = position.joined.bits();
  const QueueCounter next{own + QueueCounter::kOneWriter};
  if (rdma::compare_and_swap(connection_, position.counter, own, next.bits()) != own)
    return std::nullopt;
  return position_at(position.counter, next);
}

QueueTable::Neighbours QueueTable::meet(const Position& position, QueueEntry::KeyTag tag) {
  const std::uint32_t number = position.ticket.number;
  const QueueEntry own{position.counter, position.ticket, tag};
  std::array<QueueEntry, 3> near;
  rdma::Batch batch{connection_};
  batch.write(entry_at(number), bytes_of(own));
  read_ring(batch, number - 1, near);
  batch.wait();
  return {position.has_predecessor() ? near[0].ticket(position.counter, number - 1) : Ticket{},
          near[2].ticket(position.counter, number + 1)};
}

std::size_t QueueTable::read_followers(const Position& position, QueueEntry::KeyTag tag,
                                       std::span<Ticket> found) {
  std::size_t count = 0;
  for (std::uint32_t number = position.ticket.number + 1; count < found.size();) {
    QueueCounter counter;
    std::array<QueueEntry, kEntriesPerRead> entries;
    rdma::Batch batch{connection_};
    batch.read(position.counter, mutable_bytes_of(counter));
    read_ring(batch, number, entries);
    batch.wait();
    // An entry's check may match by chance, so only the counter proves that a writer has joined.
    const std::uint32_t joined_since = counter.joins() - position.joined.joins();
    for (const QueueEntry& entry : entries) {
      const Ticket ticket = entry.ticket(position.counter, number++);
      if (count == std::min<std::size_t>(joined_since, found.size()) || !ticket ||
          entry.tag() != tag)
        return count;
      found[count++] = ticket;
    }
  }
  return count;
}

bool QueueTable::try_to_empty(const Position& position) {
  const std::uint64_t own = position.joined.bits();
  return rdma::compare_and_swap(connection_, position.counter, own,
                                position.joined.emptied().bits()) == own;
}

}  // namespace pippin::kv
