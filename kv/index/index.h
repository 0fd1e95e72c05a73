#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/registry.h"
#include "kv/heap/draft.h"

namespace pippin::kv {

/// What a look-up found. It means something only under the `Pin` that it was made under.
struct Probe {
  explicit Probe(rdma::Connection& connection) : record{connection} {}

  SlotSnapshot snapshot() const { return {slot, word}; }

  /// The key's slot and its word. For an absent key, these and `hint` are whatever the index wants
  /// to tell its own `link`.
  rdma::RemoteAddress slot;
  SlotWord word;
  std::uint64_t hint = 0;
  RecordCopy record;
};

/// How far a walk over an index has come. It holds no address, so any core may go on from it at any
/// time.
struct Position {
  /// A hash index can go on from any `number`. One below this is some place in it.
  static constexpr std::uint64_t kPlaces = 1 << 29;

  bool is_over = false;
  std::uint64_t number = 0;

  // For an ordered index: the keys yet to come are those from `from` on, and below `to`.
  std::string from{};
  std::optional<std::string> to{};
};

/// Makes `prefix` the first key past all that start with it. False if there is none.
inline bool pass_prefix(std::string& prefix) {
  while (prefix.ends_with('\xff')) prefix.pop_back();
  if (prefix.empty()) return false;
  prefix.back() = static_cast<char>(static_cast<std::uint8_t>(prefix.back()) + 1);
  return true;
}

/// A chunk that the index itself is made of.
struct IndexPart {
  Chunk chunk;
  bool is_movable = false;
  std::uint64_t hint = 0;  ///< For the index's own `move`.
};

/// One step of a walk.
struct WalkBatch {
  /// About how many keys to take. An index may have to take several hundred.
  std::size_t wanted = 0;
  bool wants_parts = false;

  /// Those whose words have a key, frozen or not. In an ordered index they are in order, except
  /// that a key may come again.
  std::vector<SlotSnapshot> slots{};
  std::vector<IndexPart> parts{};
};

/// One core's way to map a key to its slot. Once a key has a slot, writers swing that without the
/// index. Calls park, and unless they say otherwise need a `Pin`.
class Index {
 public:
  enum class Link { kLinked, kLost, kBlocked };

  struct Traits {
    bool dedicates_slots = false;     ///< A slot can only ever hold one key.
    bool keeps_fingerprints = false;  ///< A slot that is emptied keeps its own.
  };

  /// So many look-ups overlap their misses of the cache without any other fiber's.
  static constexpr std::size_t kKeysWorthADoorbell = 8;

  /// A slot that may be a key's.
  struct Guess {
    SlotSnapshot seen;
    std::uint32_t key = 0;    ///< Which of those that were asked for.
    std::uint32_t bytes = 0;  ///< For the caller's use.
  };

  explicit Index(Traits traits) : traits_{traits} {}
  virtual ~Index() = default;

  /// Returns whether the key has a slot, and if so, has fetched `part` of its record. That may be
  /// an intent, or have expired. If the word is frozen, it was still the key's during the call.
  virtual bool find(const Key& key, Part part, Probe& probe) = 0;

  /// Adds guesses for many keys, in shared round trips. It may miss any.
  virtual void guess(rdma::Connection& connection, std::span<const Key> keys,
                     std::vector<Guess>& guesses);

  /// Gives `draft` a slot, after `find` said that its key has none. Of several racers at most one
  /// is linked, and has its slot and word in `probe`. The others, perhaps with an empty draft, must
  /// look again; if blocked, after `grow`. `failures` counts the caller's earlier tries.
  virtual Link link(const Key& key, Draft& draft, Probe& probe, unsigned failures) = 0;

  /// Works on what keeps a writer from the key, such as a frozen slot or a full table. Call without
  /// a `Pin`, then look again. Throws as `WriteThrottle::allocate` does.
  virtual void grow(const Key& /*key*/, unsigned /*failures*/) {}

  /// Frees what the key's slot was the last use of. Call without a `Pin`, having emptied the slot.
  virtual void shrink(const Key& /*key*/) {}

  /// Adds the next slots to `walked`. A whole walk sees each key and each part that is there
  /// throughout.
  virtual void walk(Position& position, WalkBatch& walked) = 0;

  // For an index without order, so that the walks of several nodes can be merged: a walk goes
  // through numbered places, and can start at any. An index that has none is one single place.

  virtual std::uint64_t place_of(const Key& /*key*/) const { return 0; }

  /// The next place, if the walk is between two. `Position::number` can be set to it.
  virtual std::optional<std::uint64_t> place_at(const Position& /*position*/) const { return {}; }

  /// Tries to put a copy in the place of a part that `walk` gave under this `Pin`. Returns whether
  /// it did.
  virtual bool move(const IndexPart& /*part*/) { return false; }

  /// How many keys it holds at most; 0 if it grows.
  virtual std::uint64_t capacity() const { return 0; }

  bool dedicates_slots() const { return traits_.dedicates_slots; }
  bool can_shrink() const { return traits_.keeps_fingerprints; }

  /// What takes the place of `word` when its key is removed.
  SlotWord emptied(SlotWord word) const {
    return traits_.keeps_fingerprints ? SlotWord{word.fingerprint(), {}, SlotWord::kTentative}
                                      : SlotWord{};
  }

 private:
  Traits traits_;
};

struct Context;

struct IndexKind {
  static std::vector<IndexKind> built_in();

  /// Throws `Errc::kInvalidArgument`.
  static const IndexKind& named(std::string_view name);

  std::string_view name;

  /// May park, but not allocate from the heap.
  std::unique_ptr<Index> (*open)(Context& context);

  /// Whether its keys are the decimal numbers below its capacity.
  bool integer_keys = false;

  /// Whether its walks go by the order of the keys' bytes, and heed the bounds of a `Position`.
  bool is_ordered = false;
};

using Indexes = Registry<IndexKind>;

}  // namespace pippin::kv
