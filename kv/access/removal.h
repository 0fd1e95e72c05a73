#pragma once

#include <vector>

#include "kv/index/context.h"

// Removes records that no caller has asked to erase: expired ones, evicted ones, and tombstones.
namespace pippin::kv {

struct Victim {
  SlotSnapshot seen;
  std::uint64_t key_hash = 0;
};

/// Empties the victims' slots in one batch, and retires their records. It skips a slot that is
/// frozen or has changed, and leaves in `victims` those that it has emptied. Call under the `Pin`
/// under which the slots were read, and then call `shrink_index`. Parks.
void remove_records(Context& context, std::vector<Victim>& victims);

/// The same for one slot. Returns whether it has emptied it.
bool remove_record(Context& context, const Key& key, SlotSnapshot seen);

/// As `Index::shrink`, but it leaves a failure for the next operation to meet.
void shrink_index(Context& context, const Key& key) noexcept;

}  // namespace pippin::kv
