#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include <pippin/rdma/address.h>
#include <pippin/rdma/options.h>

namespace pippin::runtime {
template <class T>
class PerCore;
}  // namespace pippin::runtime

namespace pippin::rdma {

class Connection;
struct ConnectionInUse;
class Reconnector;

struct MemoryOptions {
  /// The size of the embedded memory node of `shm://`, as in `kv::Options`.
  std::uint64_t memory = 0;

  Options fabric{};
};

/// Direct access to a memory node, for a program's own data structures. Like a `Store`, it is a
/// handle that every core of its runtime may use or copy, and each call parks. Verbs are
/// bounds-checked against the node's whole region, not against areas.
///
/// After a lost connection, the next call connects again. It throws `Errc::kConnectionLost` if the
/// node is still out of reach, or has restarted without its memory.
class RemoteMemory {
 public:
  /// Takes the URLs of `kv::Store::open`, but not a cluster's.
  static RemoteMemory open(std::string_view url, const MemoryOptions& options = {});

  // Moving copies, so that no handle is ever empty.
  RemoteMemory(const RemoteMemory&) = default;
  RemoteMemory& operator=(const RemoteMemory&) = default;
  ~RemoteMemory() = default;

  /// Returns the area called `name`, which is the same for every client of the node. A name has 1
  /// to 59 bytes. The first request creates the area: `size` zeroed bytes, aligned to 64. It lasts
  /// as long as the node. Throws `Errc::kFull`, or `kInvalidArgument` if the area exists with
  /// another size.
  Extent area(std::string_view name, std::uint64_t size) const;

  // Each of these calls sends one verb, waits for it, and throws as `Verbs` does. An atomic needs
  // an aligned word, and returns the word's previous value.

  void read(RemoteAddress from, std::span<std::byte> into) const;
  std::uint64_t read_word(RemoteAddress word) const;
  std::uint64_t compare_and_swap(RemoteAddress word, std::uint64_t expected,
                                 std::uint64_t desired) const;
  std::uint64_t fetch_and_add(RemoteAddress word, std::uint64_t addend) const;

  /// Returns once the bytes are visible to every client.
  void write(RemoteAddress to, std::span<const std::byte> from) const;

 private:
  friend class Verbs;

  explicit RemoteMemory(std::shared_ptr<runtime::PerCore<Reconnector>> connections)
      : connections_{std::move(connections)} {}

  std::shared_ptr<runtime::PerCore<Reconnector>> connections_;
};

/// The verbs that one fiber sends in one round trip: queue any number, then `wait` once. Their
/// local buffers must stay untouched until then, so declare the buffers before the `Verbs`. A
/// transfer has up to 64 MiB.
///
/// - No verb overtakes an earlier WRITE, and no READ an earlier atomic. All else may be reordered.
/// - An aligned 8-byte word never tears. A longer transfer can, in any order.
/// - A WRITE is known to be visible only once a READ or an atomic behind it has completed.
class Verbs {
 public:
  /// Parks, and may throw, if the connection was lost.
  explicit Verbs(const RemoteMemory& memory);
  explicit Verbs(const RemoteMemory&& memory) = delete;  // The handle must outlive the verbs.
  Verbs(const Verbs&) = delete;
  Verbs& operator=(const Verbs&) = delete;

  /// Waits for the verbs that are in flight.
  ~Verbs();

  /// Each queues a verb, and may park. Each throws `Errc::kInvalidArgument` for an address outside
  /// the region or a misaligned atomic, and `kMisuse` on any fiber but the creator of this object.
  void read(RemoteAddress from, std::span<std::byte> into);
  void write(RemoteAddress to, std::span<const std::byte> from);
  void compare_and_swap(RemoteAddress word, std::uint64_t expected, std::uint64_t desired,
                        std::uint64_t& found);
  void fetch_and_add(RemoteAddress word, std::uint64_t addend, std::uint64_t& found);

  /// Makes the next verb wait for the READs and atomics before it.
  void fence() { fence_next_ = true; }

  /// Parks until every verb has completed; more can then be queued. Throws `Errc::kConnectionLost`,
  /// and each verb then may or may not have taken effect.
  void wait();

 private:
  friend RemoteMemory;

  /// A long transfer is copied through a buffer that is registered with the NIC.
  struct Staged {
    std::span<std::byte> buffer;
    std::byte* destination;  ///< Null for a WRITE.
  };

  template <class Queue>
  void add(Queue queue);
  std::span<std::byte> stage(std::size_t size, std::byte* destination);
  void unstage(bool deliver) noexcept;

  ConnectionInUse& in_use_;
  Connection& connection_;
  const void* owner_;
  bool pending_ = false;
  bool fence_next_ = false;
  std::vector<Staged> staged_;
};

}  // namespace pippin::rdma
