#pragma once

#include <vector>

#include "kv/access/write.h"
#include "kv/index/context.h"

namespace pippin::kv {

/// Looks many keys up on one fiber, stage by stage: first the index for all of them, then all their
/// records. It never waits for another client, and so leaves a key unanswered if it meets an
/// intent, an expired record or a frozen table. It allocates nothing once it has grown.
class BatchLookup {
 public:
  enum class Search {
    kLikeliestFirst,  ///< Reads the least, usually in three round trips.
    kAllAtOnce,       ///< On the hash index, reads each key's slots together, and in key order.
  };

  explicit BatchLookup(Context& context) : context_{context} {}

  /// Starts a new batch, with no keys.
  void clear() { lookups_.clear(); }

  [[gnu::always_inline]] void add(std::string_view key, Part part) {
    lookups_.emplace_back(context_.key_of(key), part);
  }

  /// Lets other fibers run if it is their turn. Call it before taking the `Pin`, since a batch on a
  /// mapped connection never parks. Throws as `Scheduler::yield` does.
  static void give_way(const Context& context) {
    sched::Scheduler& scheduler = context.connection.scheduler();
    context.connection.is_mapped() ? scheduler.yield() : scheduler.yield_if_due();
  }

  /// Parks.
  void run(const Pin& pin, Search search, RecordCopy::Needed needed);

  std::span<const Lookup> lookups() const { return lookups_; }

  /// The slots whose records the last stage has read.
  std::span<const Index::Guess> guesses() const { return guesses_; }

  /// Whether the key was found with a committed value that has not expired, and a slot that is not
  /// frozen.
  [[gnu::always_inline]] bool is_present(const Lookup& lookup) const {
    const SlotWord word = lookup.seen.word;
    return lookup.state == Lookup::State::kFound &&
           (word.is_plain() || (word.expires() && !word.is_frozen() &&
                                !context_.clock().has_passed(RecordView{lookup.record}.expiry())));
  }

  /// Whether a key that is present was also read whole, and is intact.
  [[gnu::always_inline]] bool has_value(const Lookup& lookup) const {
    return is_present(lookup) && lookup.part == Part::kWhole &&
           RecordView{lookup.record}.is_sound(lookup.seen.word.chunk(), lookup.key.hash);
  }

 private:
  // Each reads the records of the guesses, and returns how many keys it has found.
  std::size_t borrow_records();
  std::size_t copy_records(rdma::Buffer& buffer);

  bool accept(const Index::Guess& guess, const std::byte* record);

  Context& context_;
  std::vector<Lookup> lookups_;
  std::vector<Index::Guess> guesses_;
  std::array<rdma::Buffer, 2> records_{rdma::Buffer{context_.connection.buffers()},
                                       rdma::Buffer{context_.connection.buffers()}};
};

}  // namespace pippin::kv
