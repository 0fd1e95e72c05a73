#include "kv/index/tree_index.h"

#include "base/pool.h"
#include "kv/index/context.h"
#include "kv/index/index.h"
#include "kv/index/tree_walker.h"

namespace pippin::kv {
namespace {

std::size_t common_length(std::string_view one, std::string_view other) {
  return static_cast<std::size_t>(std::ranges::mismatch(one, other).in1 - one.begin());
}

class TreeIndex final : public Index {
 public:
  explicit TreeIndex(Context& context)
      : Index{{.keeps_fingerprints = true}},
        context_{context},
        connection_{context.connection},
        cache_{context.heap, context.options.index_cache_bytes} {}

  bool find(const Key& key, Part part, Probe& probe) override {
    rdma::Buffer buffer{connection_.buffers()};
    const End end = descend(key.text, buffer);
    probe.slot = end.at.slot;
    probe.word = end.at.word;
    probe.hint = static_cast<std::uint8_t>(end.byte);
    return probe.word.has_key() && probe.record.fetch(probe.word, key, part);
  }

  Link link(const Key& key, Draft& draft, Probe& probe, unsigned /*failures*/) override {
    if (!probe.slot || probe.word.is_frozen()) return Link::kBlocked;
    if (probe.word.chunk()) return fork(key.text, draft, probe);
    const SlotSnapshot empty = probe.snapshot();
    probe.word = draft.word(static_cast<std::uint8_t>(probe.hint));
    const bool won = draft.commit(empty, probe.word) == empty.word;
    return won ? Link::kLinked : Link::kLost;
  }

  void grow(const Key& key, unsigned /*failures*/) override {
    Reservation room{context_.heap};
    Reserve reserve = Reserve::kKeep;
    for (SizeClass needed = TreeNode::class_of(0, key.text.size());;
         room.allocate(needed, reserve)) {
      const Pin pin{context_.heap.reclaimer()};
      const std::optional<SlotSnapshot> obstacle =
          search(key.text, [&](SlotSnapshot, SlotSnapshot next) {
            // No key can be erased from a frozen node until the node is replaced, so the
            // replacement may use the reserve.
            if (next.word.is_frozen()) reserve = Reserve::kUse;
            return !next.slot || next.word.is_frozen();
          });
      // If no node is full or frozen, the writer may have been blocked because `fork` had no
      // memory.
      if (obstacle ? replace(*obstacle, 1, room, needed) != Replaced::kNoRoom : room.obtain(needed))
        return;
    }
  }

  void shrink(const Key& key) override {
    const Pin pin{context_.heap.reclaimer()};
    rdma::Buffer buffer{connection_.buffers()};
    for (;;) {
      const SlotWord last = descend(key.text, buffer).node;
      if (!last.is_inner()) return;
      const std::size_t children = read_whole(last, buffer).count_children();
      const bool is_roomy = TreeNode::shape_for(4 * children) < TreeNode::shape_of(last);
      if (children > 1 && !is_roomy) return;
      const std::optional<SlotSnapshot> link =
          search(key.text, [&](SlotSnapshot at, SlotSnapshot next) {
            return at.word.chunk() == last.chunk() || next.word.is_frozen();
          });
      if (link && shrink_node(*link) == Replaced::kNoRoom) return;
    }
  }

  void walk(Position& position, WalkBatch& walked) override {
    walkers_.take(context_, cache_)->walk(position, walked);
  }

  bool move(const IndexPart& part) override {
    rdma::Buffer buffer{connection_.buffers()};
    const SlotWord node{part.hint};
    const std::optional<SlotSnapshot> link =
        search(read_whole(node, buffer).prefix(),
               [&](SlotSnapshot at, SlotSnapshot) { return at.word.chunk() == part.chunk; });
    return link && !link->word.is_frozen() &&
           shrink_node(*link, Reserve::kUseHeadroom) == Replaced::kYes;
  }

 private:
  /// Where the descent to a key ends: at a leaf, at an empty slot, at a node with another prefix,
  /// or in a full node that has no slot for the key.
  struct End {
    SlotSnapshot at;
    int byte = 0;   ///< The key byte that the slot is for.
    SlotWord node;  ///< The node that contains the slot; none for the root slot.
  };

  enum class Replaced { kYes, kByAnother, kNoRoom };

  TreeNode read_whole(SlotWord word, rdma::Buffer& buffer) {
    const MutableBytes copy = buffer.prepare(word.chunk().size());
    rdma::read(connection_, word.chunk().address(), copy);
    return {word, copy};
  }

  /// Reads the node's prefix and at least the key's slot. `depth` is a guess at the prefix's
  /// length.
  [[gnu::always_inline]] TreeNode read_for(std::string_view key, SlotWord word, std::size_t depth,
                                           rdma::Buffer& buffer) {
    const rdma::RemoteAddress address = word.chunk().address();
    const MutableBytes copy = buffer.prepare(word.chunk().size());
    const TreeNode node{word, copy};
    rdma::Batch batch{connection_};
    const auto read_slot = [&](std::size_t at_depth) {
      if (at_depth >= key.size()) return;
      const std::size_t offset = static_cast<std::uint8_t>(key[at_depth]) * sizeof(SlotWord);
      batch.read(address + offset, copy.subspan(offset, sizeof(SlotWord)));
    };
    const std::size_t skipped = node.is_wide() ? TreeNode::capacity_of(word) * sizeof(SlotWord) : 0;
    batch.read(address + skipped, copy.subspan(skipped));
    if (node.is_wide()) read_slot(depth);
    batch.wait();
    if (node.is_wide() && node.prefix().size() != depth) [[unlikely]] {
      read_slot(node.prefix().size());
      batch.wait();
    }
    return node;
  }

  /// The descent may pass through frozen slots, except in the cached node where it starts. If a
  /// slot was in the tree during this call, so was every node below it, and so a frozen slot in
  /// such a node held a current word at some instant of the call.
  [[gnu::always_inline]] End descend(std::string_view key, rdma::Buffer& buffer) {
    const std::uint64_t begun = cache_.begin();
    auto [word, depth] = cache_.find(key);
    End end;
    for (bool is_cached = word.is_inner();; is_cached = false) {
      if (!is_cached && !end.at.slot) {
        end.at = {context_.store.index_words(),
                  word = SlotWord{rdma::read_word(connection_, context_.store.index_words())}};
        depth = 0;
      }
      if (!word.is_inner()) return end;
      const TreeNode node = read_for(key, word, depth, buffer);
      const std::string_view prefix = node.prefix();
      const int byte = TreeNode::byte_of(key, prefix.size());
      const bool is_on_the_way = key.starts_with(prefix);
      const SlotSnapshot next = is_on_the_way ? node.slot_for(byte) : SlotSnapshot{};
      if (is_cached && (!is_on_the_way || next.word.is_frozen())) [[unlikely]] {
        cache_.forget(key.substr(0, depth));
        continue;
      }
      if (!is_on_the_way) return end;
      // Do not cache a node of the smallest shape that is just above the leaves: it is seldom
      // needed again.
      if (!is_cached && (TreeNode::shape_of(word) != 0 || next.word.is_inner())) {
        cache_.remember(prefix, word, begun);
      }
      end = {next, byte, word};
      if (!next.word.is_inner()) return end;
      word = next.word;
      depth = prefix.size() + 1;
    }
  }

  /// Puts a new node in the slot. Its two children are the draft and the slot's old contents.
  Link fork(std::string_view key, Draft& draft, Probe& probe) {
    const SlotSnapshot old = probe.snapshot();
    rdma::Buffer buffer{connection_.buffers()};
    RecordCopies leaf{connection_};
    if (!old.word.is_inner()) leaf.fetch_heads({&old, 1});
    const std::string_view other =
        old.word.is_inner() ? read_for({}, old.word, 0, buffer).prefix() : leaf[0].key();
    const std::size_t depth = common_length(key, other);
    const std::array<TreeNode::Child, 2> children{{{TreeNode::byte_of(key, depth), draft.word(0)},
                                                   {TreeNode::byte_of(other, depth), old.word}}};

    Reservation room{context_.heap};
    if (!room.obtain(TreeNode::class_of(0, depth))) return Link::kBlocked;
    const SlotWord word = TreeNode::word_for(room.chunk(), 0, old.word.fingerprint());
    const MutableBytes image = TreeNode::encode(0, key.substr(0, depth), children, buffer);
    const SlotSnapshot own = TreeNode{word, image}.slot_for(children[0].byte);

    rdma::Batch batch{connection_};
    batch.write(room.chunk().address(), image);
    draft.write(batch);
    // If `commit` throws, nobody knows whether the two chunks were published. Giving them back is
    // harmless then, because the heap is lost with the connection.
    if (commit(batch, old.slot, old.word, word) != old.word) return Link::kLost;
    room.release();
    draft.release();
    probe.slot = own.slot;
    probe.word = own.word;
    return Link::kLinked;
  }

  /// Goes down from the root towards `key`, until `stop(parents_slot, next_slot)` holds for a node.
  /// Returns that node's slot in its parent.
  std::optional<SlotSnapshot> search(std::string_view key,
                                     FunctionRef<bool(SlotSnapshot, SlotSnapshot)> stop) {
    rdma::Buffer buffer{connection_.buffers()};
    SlotSnapshot at{context_.store.index_words(),
                    SlotWord{rdma::read_word(connection_, context_.store.index_words())}};
    for (std::size_t depth = 0; at.word.is_inner();) {
      const TreeNode node = read_for(key, at.word, depth, buffer);
      if (!key.starts_with(node.prefix())) break;
      depth = node.prefix().size();
      const SlotSnapshot next = node.slot_for(TreeNode::byte_of(key, depth++));
      if (stop(at, next)) return at;
      at = next;
    }
    return std::nullopt;
  }

  /// Replaces the node that `link` points to by the smallest node that holds its children.
  Replaced shrink_node(SlotSnapshot link, Reserve reserve = Reserve::kKeep) {
    Reservation room{context_.heap};
    SizeClass needed{0};
    return replace(link, 0, room, needed, reserve);
  }

  /// Replaces the node that `link` points to by a node with space for `extra` more children. A node
  /// with only one child is replaced by that child, and a node with none by an emptied slot. On
  /// `kNoRoom`, `needed` is the size class that the caller should allocate in `room`.
  Replaced replace(SlotSnapshot link, std::size_t extra, Reservation& room, SizeClass& needed,
                   Reserve reserve = Reserve::kKeep) {
    rdma::Buffer buffer{connection_.buffers()};
    const TreeNode node = read_whole(link.word, buffer);
    std::size_t shape = 0;
    const auto has_room = [&](std::size_t most_without) {
      const std::size_t children = node.count_children();
      shape = TreeNode::shape_for(children + extra);
      needed = TreeNode::class_of(shape, node.prefix().size());
      return children <= most_without || room.obtain(needed) ||
             (reserve != Reserve::kKeep && room.obtain(needed, reserve));
    };
    // Allocate before freezing, because no key can be erased from a frozen node until the node is
    // replaced. Check again afterwards, because a child may be added before the freeze.
    if (!has_room(0)) return Replaced::kNoRoom;
    freeze(connection_, link.word.chunk().address(), node.slots());
    if (!has_room(1)) return Replaced::kNoRoom;

    std::vector<TreeNode::Child> children;
    for (std::size_t index = 0; index < node.slots().size(); ++index) {
      if (node.slots()[index].chunk())
        children.push_back({node.byte_at(index), node.slots()[index]});
    }
    // Sorted children save later scans some work.
    std::ranges::sort(children, {}, &TreeNode::Child::byte);
    const std::uint8_t fingerprint = link.word.fingerprint();
    SlotWord word =
        children.empty() ? emptied(link.word) : children[0].word.with_fingerprint(fingerprint);
    rdma::Buffer image{connection_.buffers()};
    std::uint64_t found = 0;
    rdma::Batch batch{connection_};
    if (children.size() > 1) {
      word = TreeNode::word_for(room.chunk(), shape, fingerprint);
      batch.write(room.chunk().address(), TreeNode::encode(shape, node.prefix(), children, image));
    }
    batch.compare_and_swap(link.slot, link.word.bits(), word.bits(), found);
    batch.wait();
    if (found != link.word.bits()) return Replaced::kByAnother;

    if (children.size() > 1) room.release();
    context_.heap.reclaimer().retire_part(link.word.chunk());
    cache_.forget(node.prefix());
    ++(extra != 0 ? context_.counters.growths : context_.counters.shrinks);
    return Replaced::kYes;
  }

  Context& context_;
  rdma::Connection& connection_;
  NodeCache cache_;
  Pool<TreeWalker> walkers_;
};

}  // namespace

std::unique_ptr<Index> open_tree_index(Context& context) {
  return std::make_unique<TreeIndex>(context);
}

}  // namespace pippin::kv
