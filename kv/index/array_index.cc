#include "kv/index/array_index.h"

#include "kv/index/context.h"
#include "kv/index/index.h"

namespace pippin::kv {
namespace {

class ArrayIndex final : public Index {
 public:
  ArrayIndex(rdma::Connection& connection, rdma::Extent slots)
      : Index{{.dedicates_slots = true}}, connection_{connection}, slots_{slots} {}

  bool find(const Key& key, Part part, Probe& probe) override {
    probe.slot = slot_of(key);
    probe.word = SlotWord{probe.slot ? rdma::read_word(connection_, probe.slot) : 0};
    if (!probe.word.has_key()) return false;
    if ((part == Part::kKey && probe.word.is_plain()) || probe.record.fetch(probe.word, key, part))
      return true;
    fail(Errc::kCorrupt, "the slot of key {} points to another's record; put or erase the key",
         quote(key.text));
  }

  Link link(const Key& key, Draft& draft, Probe& probe, unsigned /*failures*/) override {
    if (!probe.slot) {
      fail(Errc::kFull,
           "the index is full: it has the keys below {}, and so not {}; create the store with a "
           "larger Options::keys (in pippin ycsb, recordcount)",
           capacity(), key.text);
    }
    probe.word = draft.word(0);
    const SlotWord found = draft.commit({probe.slot, {}}, probe.word);
    return found == SlotWord{} ? Link::kLinked : Link::kLost;
  }

  void walk(Position& position, WalkBatch& walked) override {
    const std::uint64_t count = std::min<std::uint64_t>(capacity() - position.number,
                                                        std::max<std::size_t>(walked.wanted, 64));
    const rdma::RemoteAddress first = slots_.start + position.number * sizeof(SlotWord);
    position.is_over = (position.number += count) == capacity();
    if (count == 0) return;
    rdma::Buffer buffer{connection_.buffers()};
    const MutableBytes copy = buffer.prepare(count * sizeof(SlotWord));
    rdma::read(connection_, first, copy);
    for (std::size_t i = 0; i < count; ++i) {
      const SlotWord word = words_in(copy)[i];
      if (word.has_key()) walked.slots.push_back({first + i * sizeof word, word});
    }
  }

  std::uint64_t place_of(const Key& key) const override {
    return parse_integer<std::uint64_t>(key.text).value_or(0);
  }

  std::optional<std::uint64_t> place_at(const Position& position) const override {
    return position.number;
  }

  std::uint64_t capacity() const override { return slots_.size / sizeof(SlotWord); }

 private:
  /// The key's slot, or a null address if the key is past the end of the array.
  rdma::RemoteAddress slot_of(const Key& key) const {
    const std::optional<std::uint64_t> number = parse_integer<std::uint64_t>(key.text);
    if (!number || (key.text.starts_with('0') && key.text.size() > 1)) {
      fail(Errc::kInvalidArgument,
           "the array index cannot hold the key {}; write a whole number without leading zeros, or "
           "use the hash index",
           quote(key.text));
    }
    return *number < capacity() ? slots_.start + *number * sizeof(SlotWord) : rdma::RemoteAddress{};
  }

  rdma::Connection& connection_;
  rdma::Extent slots_;
};

std::uint64_t array_size_for(std::uint64_t keys, std::uint64_t region_size) {
  constexpr std::uint64_t kDefaultKeys = 10'000'000;
  constexpr std::uint64_t kMostKeys = std::uint64_t{1} << 40;
  if (keys > kMostKeys) {
    fail(Errc::kInvalidArgument, "an array cannot hold {} keys; the limit is {}", keys, kMostKeys);
  }
  if (keys != 0) return keys * sizeof(SlotWord);
  return std::min(kDefaultKeys * sizeof(SlotWord), round_down(region_size / 4, sizeof(SlotWord)));
}

}  // namespace

std::string array_area_of(rdma::RemoteAddress words) {
  return fmt::format("kv/array/{}", words.offset);
}

// The index's first word is set once the array's area exists.
std::unique_ptr<Index> open_array_index(Context& context) {
  rdma::Connection& connection = context.connection;
  rdma::Extent slots;
  if (context.options.keys || rdma::read_word(connection, context.store.index_words()) != 0) {
    slots = open_area(
        connection, array_area_of(context.store.index_words()),
        array_size_for(context.options.keys.value_or(0), connection.membership().region_size),
        "fewer keys (Options::keys)");
    set_once(connection, context.store.index_words(), 1);
  }
  return std::make_unique<ArrayIndex>(connection, slots);
}

}  // namespace pippin::kv
