#pragma once

#include "base/random.h"
#include "kv/format/ticket.h"

namespace pippin::kv {

/// The word of one queue. The high half counts the writers that have ever joined, and the low half
/// those that have joined since the queue was last empty.
class QueueCounter {
 public:
  static constexpr std::uint64_t kOneWriter = std::uint64_t{1} << 32 | 1;

  constexpr QueueCounter() = default;
  constexpr explicit QueueCounter(std::uint64_t bits) : bits_{bits} {}

  std::uint64_t bits() const { return bits_; }
  std::uint32_t joins() const { return static_cast<std::uint32_t>(bits_ >> 32); }
  std::uint32_t length() const { return static_cast<std::uint32_t>(bits_); }
  QueueCounter emptied() const { return QueueCounter{bits_ - length()}; }

 private:
  std::uint64_t bits_ = 0;
};

/// A word of the ring: the client that has a certain number in a certain queue.
class QueueEntry {
 public:
  /// Four bits of the key's hash for a write that may be combined, and 0 for any other.
  using KeyTag = std::uint32_t;
  static KeyTag tag_of(std::uint64_t key_hash) { return 1 + key_hash % (kTags - 1); }

  QueueEntry() = default;
  QueueEntry(rdma::RemoteAddress queue, Ticket ticket, KeyTag tag)
      : client_{ticket.client}, check_and_tag_{check_of(queue, ticket.number) + tag} {}

  /// Empty if the entry was written for another queue or number.
  Ticket ticket(rdma::RemoteAddress queue, std::uint32_t number) const {
    return check_and_tag_ - tag() == check_of(queue, number) ? Ticket{client_, number} : Ticket{};
  }
  KeyTag tag() const { return check_and_tag_ % kTags; }

 private:
  static constexpr std::uint32_t kTags = 16;

  static std::uint32_t check_of(rdma::RemoteAddress queue, std::uint32_t number) {
    return static_cast<std::uint32_t>(Random{queue.offset << 32 ^ number}.next()) * kTags;
  }

  rdma::ClientId client_;
  std::uint32_t check_and_tag_ = 0;
};

}  // namespace pippin::kv
