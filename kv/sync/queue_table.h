#pragma once

#include <optional>
#include <span>

#include "kv/format/key.h"
#include "kv/format/queue_words.h"
#include "rdma/batch.h"

namespace pippin::kv {

/// What the memory node holds of the keys' queues: a table of counters, hashed by key, and one ring
/// that all queues share. Joining takes the same few verbs however many writers join at once.
///
/// A fetch-and-add on the counter gives a writer its number. The writer then writes its identity
/// into the ring at that number, and reads the entries next to it. Of two neighbours, the later to
/// write thus sees the other. Another queue may overwrite an entry at any time, so a writer that
/// still lacks a neighbour repeats that step. Calls park.
class QueueTable {
 public:
  /// A writer's position in its queue.
  struct Position {
    rdma::RemoteAddress counter;
    QueueCounter joined;  ///< The counter just after the writer's fetch-and-add.
    Ticket ticket;

    bool has_predecessor() const { return joined.length() > 1; }
  };

  /// Each is empty unless its entry was in the ring.
  struct Neighbours {
    Ticket predecessor;
    Ticket successor;
  };

  explicit QueueTable(rdma::Connection& connection);

  rdma::RemoteAddress counter_of(const Key& key) const;

  bool is_empty(const Key& key) const;

  /// `counter` may also be a word outside the table, as a lock's is.
  Position join(rdma::RemoteAddress counter);

  /// Takes the next number if nobody has joined behind `position`.
  std::optional<Position> try_to_join_behind(const Position& position);

  /// This client's position as the writer that has left the counter at `joined`. It never parks.
  Position position_at(rdma::RemoteAddress counter, QueueCounter joined) const;

  /// Writes the writer's entry, and reads its neighbours' in the same round trip.
  Neighbours meet(const Position& position, QueueEntry::KeyTag tag);

  /// Fills `found` with the writers that directly follow `position`, up to the first whose entry is
  /// missing or has another tag, and returns how many. Each has joined before this call returns.
  std::size_t read_followers(const Position& position, QueueEntry::KeyTag tag,
                             std::span<Ticket> found);

  /// Empties the queue if nobody has joined behind `position`, and returns whether it did.
  bool try_to_empty(const Position& position);

 private:
  rdma::RemoteAddress entry_at(std::uint32_t number) const;
  void read_ring(rdma::Batch& batch, std::uint32_t first, std::span<QueueEntry> entries) const;

  rdma::Connection& connection_;
  rdma::RemoteAddress counters_;
  std::uint32_t size_;  // Of the table and of the ring, in words. A power of two.
};

}  // namespace pippin::kv
