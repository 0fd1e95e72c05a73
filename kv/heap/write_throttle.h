#pragma once

#include "kv/heap/blocks.h"
#include "sched/wait_list.h"

namespace pippin::kv {

class Heap;

/// The memory for a new record, and a version that no other write has.
struct Allocation {
  Chunk chunk;
  std::uint64_t version = 0;
};

/// The `Errc::kFull` of a heap.
struct NoRoom : Error {
  NoRoom(const std::string& message, const Heap& full) : Error{Errc::kFull, message}, heap{&full} {}

  const Heap* heap;
};

/// The ways to free memory that need more than the heap knows. All but `evicts` park.
class MemoryPressureHandler {
 public:
  virtual ~MemoryPressureHandler() = default;

  /// Whether the store allows `evict`.
  virtual bool evicts() const { return false; }

  /// Removes about so many bytes of keys, if the store allows that. Returns whether it did.
  virtual bool evict(std::uint64_t /*bytes*/) { return false; }

  /// Removes all keys that have expired. Returns whether there were any, and lowers `next_expiry`
  /// to the earliest expiry that is left.
  virtual bool remove_expired(std::uint64_t& next_expiry) = 0;

  /// Collects garbage, and returns whether there may now be room for a chunk of the class.
  virtual bool collect(SizeClass wanted, bool is_urgent, Reserve reserve) = 0;
};

/// Holds a core's writers back while its heap has no chunk for them. They first wait for what the
/// core has retired. Then a background fiber evicts, collects garbage or removes expired keys.
/// Meanwhile the writers go on in the node's headroom, slowly enough for it to last. So each waits
/// a little, where otherwise one would wait for the whole collection.
///
/// A node that is small or nearly full has no headroom. There one of the writers makes room while
/// the others wait, and only if that does not help are they refused.
class WriteThrottle {
 public:
  WriteThrottle(rdma::Connection& connection, Heap& heap)
      : connection_{connection}, scheduler_{connection.scheduler()}, heap_{heap} {}

  /// Parks until there is a chunk. The caller must hold no `Pin`, since that would hold reclamation
  /// up. Throws `NoRoom`, or `Errc::kTimedOut` naming a client that holds reclamation up.
  Allocation allocate(SizeClass size_class, Reserve reserve = Reserve::kKeep);

  /// Throws `NoRoom`, and counts the refusal on the node. Parks.
  [[noreturn]] void refuse(std::uint64_t bytes) const;

  /// How often a writer of this core has found no memory, and has turned to the collector.
  std::uint64_t urgent_collections() const { return urgent_collections_; }

  /// Parks until the background fiber, if any, has ended.
  void join() { scheduler_.wait_for(background_); }

 private:
  /// The latest collection that left no room. It is not repeated before `until`, unless a writer
  /// wants less or some memory has been freed.
  struct FailedCollection {
    Time until{};
    std::size_t size = 0;
    Reserve reserve = Reserve::kKeep;
    std::int64_t slack = 0;
  };

  void await_reclamation();
  bool may_draw_on_headroom(Time waiting_since) const;
  Allocation draw_on_headroom(SizeClass size_class);
  bool make_room_in_foreground(SizeClass size_class, Reserve reserve);
  void make_room_in_background(SizeClass size_class);
  bool make_room(SizeClass size_class, Reserve reserve);
  std::int64_t current_slack();

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  Heap& heap_;
  sched::WaitList waiting_{scheduler_};
  bool has_polling_waiter_ = false;
  sched::LocalMutex making_room_{scheduler_};
  std::uint64_t times_room_was_made_ = 0;
  std::uint64_t urgent_collections_ = 0;
  FailedCollection failed_;
  sched::FiberSet background_;
  bool is_collecting_ = false;
  std::uint64_t drawn_ = 0;  // An estimate for all cores, since this collection began.
  Time next_draw_{};
};

}  // namespace pippin::kv
