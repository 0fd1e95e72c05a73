#pragma once

#include <memory>
#include <string_view>

#include "kv/heap/draft.h"
#include "kv/index/slot.h"
#include "kv/registry.h"

namespace pippin::kv {

inline constexpr std::uint64_t kDefaultKeys = 10'000'000;

/// Throws unless an index may be sized for so many keys.
void check_key_count(std::uint64_t keys);

/// What a look-up found. It means something only under the `Heap::Pin` that it was made under.
struct Probe {
  explicit Probe(rdma::Connection& connection) : record{connection} {}

  /// The key's slot. For an absent key, whatever the index wants to tell its own `link`.
  rdma::RemoteAddress slot;
  SlotWord word;
  RecordCopy record;
};

/// One core's way to map a key to its slot. Once a key has a slot, writers swing that without the
/// index. Calls park, and need a `Heap::Pin`.
class Index {
 public:
  virtual ~Index() = default;

  /// Returns whether the key is present, and if so, has fetched `part` of its record. With
  /// dedicated slots, `Part::kKey` needs no fetch.
  virtual bool find(const Key& key, Part part, Probe& probe) = 0;

  /// Gives `draft` a slot, after `find` said that its key is absent. Of several racers at most one
  /// succeeds; the others get false, perhaps an empty draft, and must look again. `failures` counts
  /// the caller's earlier tries. Throws `Errc::kFull`.
  virtual bool link(const Key& key, Draft& draft, Probe& probe, unsigned failures) = 0;

  /// How many keys it was sized for.
  virtual std::uint64_t capacity() const = 0;

  /// Whether a slot can only ever hold one key.
  virtual bool dedicates_slots() const { return false; }
};

/// Writes `draft`, and commits it in the place of `expected`, whose fingerprint it keeps. Returns
/// what the slot held. The draft is released if that is `expected`, or if the outcome is unknown.
[[gnu::always_inline]] inline SlotWord commit_draft(rdma::Connection& connection,
                                                    rdma::RemoteAddress slot, SlotWord expected,
                                                    Draft& draft) {
  rdma::Batch batch{connection};
  draft.write(batch);
  try {
    const SlotWord found = commit(batch, slot, expected, {expected.fingerprint(), draft.chunk()});
    if (found == expected) draft.release();
    return found;
  } catch (const Error&) {
    draft.release();
    throw;
  }
}

struct IndexKind {
  static std::vector<IndexKind> built_in();

  /// Throws `Errc::kInvalidArgument`.
  static const IndexKind& named(std::string_view name);

  std::string_view name;

  /// Opens the store's index, or creates it for `keys` keys (0 for the default). Parks.
  std::unique_ptr<Index> (*open)(rdma::Connection& connection, Heap& heap, std::uint64_t keys);

  /// Whether its keys are the decimal numbers below its capacity.
  bool integer_keys = false;
};

using Indexes = Registry<IndexKind>;

}  // namespace pippin::kv
