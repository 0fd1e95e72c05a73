#pragma once

#include "kv/access/write_step.h"

namespace pippin::kv {

/// Walks a store's keys in repeated laps, and removes the keys that the caller picks. Only one
/// fiber may use it at a time.
class KeyRemover {
 public:
  /// Receives a batch of slots and the heads of their records, and appends to the vector the
  /// positions of the keys to remove.
  using Pick = FunctionRef<void(std::span<const SlotSnapshot>, const RecordCopies&,
                                std::vector<std::size_t>&)>;

  struct Progress {
    std::size_t seen = 0;
    std::size_t keys = 0;
    std::uint64_t bytes = 0;
    bool ended_a_lap = false;
  };

  explicit KeyRemover(Context& context) : context_{context} {}

  /// Offers the next few hundred keys to `pick`, or with `only_expiring` just those that have an
  /// expiry, and removes the picked keys. Call without a `Pin`. Parks.
  Progress step(bool only_expiring, Pick pick);

  /// A `step` that removes the expired keys, and lowers `next_expiry` to the earliest expiry among
  /// the batch's other keys.
  Progress remove_expired(Expiry& next_expiry);

  Key key_of(RecordView record) const { return context_.key_of(record.key()); }

 private:
  void remove_victims(const RecordCopies& records, Progress& progress);
  void remove_from_replicas(const RecordCopies& records, Progress& progress);

  Context& context_;
  Position position_;
  WalkBatch walked_{.wanted = 256};
  std::vector<std::size_t> victims_;
};

}  // namespace pippin::kv
