#pragma once

#include "kv/access/write_step.h"

namespace pippin::kv {

/// Goes round and round a store's keys, and removes those that its owner picks. For one fiber at a
/// time.
class KeyRemover {
 public:
  /// Is given the slots and the heads of their records, and adds the indexes of its victims.
  using Pick = FunctionRef<void(std::span<const SlotSnapshot>, const RecordCopies&,
                                std::vector<std::size_t>&)>;

  struct Progress {
    std::size_t seen = 0;
    std::size_t keys = 0;
    std::uint64_t bytes = 0;
    bool ended_a_lap = false;
  };

  explicit KeyRemover(Context& context) : context_{context} {}

  /// Does the next few hundred keys, or only those of them that expire. Call without a `Pin`.
  /// Parks.
  Progress step(bool only_expiring, Pick pick);

  /// A step that picks those that have expired, and lowers `next_expiry` to that of any other.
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
