#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/registry.h"
#include "kv/heap/draft.h"

namespace pippin::kv {

class HomeBuckets;

/// The result of a look-up. It is valid only under the `Pin` under which the look-up ran.
struct Probe {
  explicit Probe(rdma::Connection& connection,
                 RecordCopy::Needed needed = RecordCopy::Needed::kForGood)
      : record{connection, needed} {}

  SlotSnapshot snapshot() const { return {slot, word}; }

  /// The key's slot and its word. For an absent key, the index uses these fields and `hint` to pass
  /// whatever it needs from `find` to `link`.
  rdma::RemoteAddress slot;
  SlotWord word;
  std::uint64_t hint = 0;
  RecordCopy record;
};

/// One key of a batch of look-ups, and what is known of it. It is valid only under the batch's
/// `Pin`.
struct Lookup {
  enum class State : std::uint8_t { kUnknown, kAbsent, kFound };

  Lookup(Key its_key, Part its_part) : key{its_key}, part{its_part} {}

  Key key;
  Part part;  ///< A batch lowers this for a record that is too long to read whole.
  State state = State::kUnknown;
  /// The key's slot. For an absent key, the slot that `Index::begin_links` would take, if any.
  SlotSnapshot seen{};
  std::uint64_t hint = 0;  ///< For the index's own use.
  const std::byte* record = nullptr;
};

/// How far a walk over an index has come. It holds no address, so any core may resume the walk from
/// it at any time.
struct Position {
  /// A hash index can resume from any `number`. A number below this limit names a place in the
  /// index.
  static constexpr std::uint64_t kPlaces = 1 << 29;

  bool is_over = false;
  std::uint64_t number = 0;

  // For an ordered index: the remaining keys are those from `from` on, and below `to`.
  std::string from{};
  std::optional<std::string> to{};
};

/// Changes `prefix` to the first key that is greater than every key with that prefix. False if
/// there is none.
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

/// One batch of a walk: what the caller wants, and what the index found.
struct WalkBatch {
  /// About how many keys to take. An index may have to take several hundred.
  std::size_t wanted = 0;
  bool wants_parts = false;

  /// The slots whose words have a key, frozen or not. An ordered index gives them in key order, but
  /// may repeat a key.
  std::vector<SlotSnapshot> slots{};
  std::vector<IndexPart> parts{};
};

/// One core's handle on an index, which maps a key to its slot. Once a key has a slot, writers
/// update the slot by CAS without involving the index. Calls park, and need a `Pin` unless they say
/// otherwise.
class Index {
 public:
  enum class Link { kLinked, kLost, kBlocked };

  struct Traits {
    bool dedicates_slots = false;     ///< A slot can only ever hold one key.
    bool keeps_fingerprints = false;  ///< An emptied slot keeps its fingerprint.
    /// The index keeps `SlotWord::is_reused`, and needs only one READ to find most slots.
    bool is_hashed = false;
  };

  /// The most links that `begin_links` takes.
  static constexpr std::size_t kMostLinks = 128;

  /// A slot that has a key, which may be that of one of the look-ups passed to `guess`.
  struct Guess {
    SlotSnapshot seen;
    std::uint32_t lookup = 0;  ///< The position of that look-up.
    std::uint32_t bytes = 0;   ///< For the caller's use.
  };

  /// An insert that `begin_links` takes as far as its last CAS.
  struct PendingLink {
    std::uint32_t lookup = 0;
    Draft* draft = nullptr;
    rdma::Swap commit{};  ///< From `commit_of`.
    /// Whether the link has taken its slot. The caller then owns the chunk, and must either commit
    /// or `withdraw` the link.
    bool has_slot = false;
    bool may_commit = false;  ///< Whether no other insert of the key can succeed after the commit.
  };

  explicit Index(Traits traits) : traits_{traits} {}
  virtual ~Index() = default;

  /// Returns whether the key has a slot, and if so, fetches `part` of its record. The record may be
  /// an intent, or may have expired. If the word is frozen, it was still the key's current word at
  /// some instant of the call.
  virtual bool find(const Key& key, Part part, Probe& probe) = 0;

  /// For the hash index: the first step of `find`, which callers may inline, and the rest of it.
  virtual HomeBuckets* homes() { return nullptr; }
  virtual bool find_after_miss(const Key& key, Part part, Probe& probe) {
    return find(key, part, probe);
  }

  /// Appends candidate slots for the look-ups whose state is unknown, sharing round trips between
  /// them. Marks a look-up as absent if the key can have no slot but its candidates. Returns
  /// whether it has searched everywhere, which it must if `is_thorough`.
  virtual bool guess(rdma::Connection& connection, std::span<Lookup> lookups, bool is_thorough,
                     std::vector<Guess>& guesses);

  /// Starts the inserts of many absent keys in one round trip. `others` are the guesses that have
  /// turned out to be other keys. Only an index that offers slots to absent look-ups needs this.
  virtual void begin_links(std::span<PendingLink> /*links*/, std::span<const Lookup> /*lookups*/,
                           std::span<const Guess> /*others*/) {}

  /// The swap that confirms a tentative word, in the slot that was offered to an absent key.
  static rdma::Swap commit_of(const Lookup& lookup, const Draft& draft) {
    return commit_of(lookup.key, draft, lookup.seen);
  }

  /// The swap that gives up the slot of a pending link.
  rdma::Swap withdraw(const PendingLink& link) const {
    return {link.commit.word, link.commit.expected,
            withdrawn(SlotWord{link.commit.expected}).bits()};
  }

  /// Gives `draft` a slot, after `find` has said that the key has none. If several writers race, at
  /// most one gets `kLinked`, with its slot and word in `probe`. The others must look the key up
  /// again, and may find their draft emptied; after `kBlocked` they must call `grow` first.
  /// `failures` counts the caller's earlier tries.
  virtual Link link(const Key& key, Draft& draft, Probe& probe, unsigned failures) = 0;

  /// Tries to remove whatever blocks a write of the key, such as a frozen slot or a full table.
  /// Call without a `Pin`, then look the key up again. Throws as `WriteThrottle::allocate` does.
  virtual void grow(const Key& /*key*/, unsigned /*failures*/) {}

  /// Frees the parts of the index that only the key's slot needed. Call without a `Pin`, after
  /// emptying the slot.
  virtual void shrink(const Key& /*key*/) {}

  /// Appends the next slots to `walked`. A complete walk sees every key and every part that exists
  /// for the whole walk.
  virtual void walk(Position& position, WalkBatch& walked) = 0;

  // A walk of an unordered index goes through numbered *places*, and can start at any of them. That
  // lets the walks of several nodes be merged. By default, the whole index is a single place.

  virtual std::uint64_t place_of(const Key& /*key*/) const { return 0; }

  /// The next place, if the walk is between two places. `Position::number` can be set to it.
  virtual std::optional<std::uint64_t> place_at(const Position& /*position*/) const { return {}; }

  /// Tries to replace a part by a copy in another chunk, and returns whether it did. The part must
  /// come from `walk` under the current `Pin`.
  virtual bool move(const IndexPart& /*part*/) { return false; }

  /// The most keys that the index can hold; 0 if it grows.
  virtual std::uint64_t capacity() const { return 0; }

  bool dedicates_slots() const { return traits_.dedicates_slots; }
  bool can_shrink() const { return traits_.keeps_fingerprints; }

  bool is_hashed() const { return traits_.is_hashed; }

  /// The word that replaces `word` when its key is removed.
  SlotWord emptied(SlotWord word) const {
    if (traits_.keeps_fingerprints) return {word.fingerprint(), {}, SlotWord::kTentative};
    return traits_.is_hashed ? SlotWord{0, {}, SlotWord::kTentative} : SlotWord{};
  }

 protected:
  static rdma::Swap commit_of(const Key& key, const Draft& draft, SlotSnapshot vacancy) {
    const SlotWord word = draft.word(fingerprint_of(key)).as_reused(vacancy.word != SlotWord{});
    return {vacancy.slot, SlotWord{0, draft.chunk(), SlotWord::kTentative}.in_place_of(word).bits(),
            word.bits()};
  }

  /// What the slot of a tentative word held before.
  SlotWord withdrawn(SlotWord tentative) const {
    return tentative.is_reused() ? emptied(tentative) : SlotWord{};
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

  /// Whether its walks go in the order of the keys' bytes, and respect the bounds of a `Position`.
  bool is_ordered = false;
};

using Indexes = Registry<IndexKind>;

}  // namespace pippin::kv
