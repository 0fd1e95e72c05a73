#include <algorithm>
#include <unordered_map>
#include <vector>

#include "rdma/sim/links.h"
#include "rdma/sim/memory_node.h"

namespace pippin::rdma::sim {
namespace {

/// Executes each verb, or each piece of a torn verb, at a random time, subject only to the ordering
/// that `Transport` guarantees.
class UnrulyLink final : public Link {
 public:
  UnrulyLink(MemoryNode& node, runtime::Core& core, const Membership& membership)
      : Link{node, core, membership},
        disorder_{node.settings().disorder},
        random_{node.simulation().random().next()},
        alarm_{node.simulation(), [this] { land_due_pieces(); }} {}

  void submit(Doorbell verbs) override {
    for (std::size_t i = 0; i < verbs.size(); ++i)
      post(verbs[i], /*is_last=*/i + 1 == verbs.size() || verbs[i + 1].opens_batch);
    alarm_.ring_by(pieces_.begin()->first);
  }

  bool send(ClientId to, Bytes message) override {
    if (happens(disorder_.refused_messages)) return false;
    const bool is_slow = disorder_.slow_messages != 0 && happens(disorder_.slow_messages);
    const Time sent = is_slow ? now() + disorder_.longest_stall : now();
    dispatch(to, message, happens(disorder_.lost_messages) ? sched::kNever : after_delay(sent));
    return true;
  }

  Duration request_delay() override { return after_delay(now()) - now(); }

 private:
  /// When the verbs of a fiber's present batch will have taken effect, by kind.
  struct Schedule {
    Time writes{};
    Time atomics{};
    Time reads{};
  };

  /// A verb or part of one, with its own copy of the bytes, since it may land after the client has
  /// reused its buffer.
  struct Piece {
    Verb verb;
    std::vector<std::byte> bytes;
    /// An atomic lands in two steps: its read, and at this time its write.
    Time writes_at{};
    std::optional<MemoryNode::OpenAtomics::iterator> open{};
  };

  void post(const Verb& verb, bool is_last) {
    Schedule& order = orders_[verb.issuer];
    if (verb.opens_batch) order = {};
    const bool is_write = verb.opcode == Opcode::kWrite;
    Time earliest = std::max(now(), order.writes);
    if (verb.opcode == Opcode::kRead || verb.fenced) earliest = std::max(earliest, order.atomics);
    if (verb.fenced) earliest = std::max(earliest, order.reads);
    if (is_write && is_last && disorder_.slow_writes != 0 && happens(disorder_.slow_writes))
      earliest += disorder_.longest_stall;

    const Time done = verb.is_atomic() ? split(verb, earliest)
                      : happens(disorder_.torn_transfers)
                          ? tear(verb, earliest)
                          : add_piece(verb, 0, verb.length, earliest);
    Time& of_kind = is_write ? order.writes : verb.is_atomic() ? order.atomics : order.reads;
    of_kind = std::max(of_kind, done);
    complete_at(after_delay(is_write ? now() : done));
  }

  /// Splits a transfer at a few random word boundaries. Returns when the last piece lands.
  Time tear(const Verb& verb, Time earliest) {
    constexpr std::uint64_t kWord = sizeof(std::uint64_t);
    Time done = earliest;
    for (std::uint64_t from = 0; from < verb.length;) {
      const std::uint64_t step = 1 + random_.below(verb.length / 2 + 1);
      const std::uint64_t boundary = round_up(verb.remote.offset + from + step, kWord);
      const std::uint64_t to = std::min<std::uint64_t>(boundary - verb.remote.offset, verb.length);
      done = std::max(done, add_piece(verb, from, to - from, earliest));
      from = to;
    }
    return done;
  }

  /// Returns when the atomic writes.
  Time split(const Verb& verb, Time earliest) {
    const Time reads_at = after_delay(earliest);
    const Time writes_at = happens(disorder_.split_atomics) ? after_delay(reads_at) : reads_at;
    pieces_.emplace(reads_at, Piece{verb, std::vector<std::byte>(verb.length), writes_at});
    return writes_at;
  }

  /// An atomic that changes its word undoes the WRITEs since its read, but not other atomics.
  void finish_atomic(const Piece& piece) {
    MemoryNode::OpenAtomics& all = node().open_atomics();
    const Verb& verb = piece.verb;
    std::byte* const word = &node().region()[verb.remote.offset];
    if (piece.open) {
      const std::uint64_t read = (*piece.open)->second;
      const bool writes = verb.opcode == Opcode::kFetchAndAdd || read == verb.compare;
      if (writes && !is_fenced()) std::memcpy(word, &read, sizeof read);
      all.erase(*piece.open);
    }
    take_effect(verb);
    if (is_fenced()) return;
    const auto [first, last] = all.equal_range(verb.remote.offset);
    for (auto other = first; other != last; ++other) other->second = load<std::uint64_t>(word);
  }

  Time add_piece(const Verb& whole, std::uint64_t from, std::uint64_t length, Time earliest) {
    Piece piece{whole, std::vector<std::byte>(length)};
    piece.verb.remote = whole.remote + from;
    piece.verb.local += from;
    piece.verb.length = static_cast<std::uint32_t>(length);
    if (whole.opcode == Opcode::kWrite) std::copy_n(piece.verb.local, length, piece.bytes.begin());
    return pieces_.emplace(after_delay(earliest), std::move(piece))->first;
  }

  void land_due_pieces() {
    while (!pieces_.empty() && pieces_.begin()->first <= now()) {
      auto entry = pieces_.extract(pieces_.begin());
      auto& [verb, bytes, writes_at, open] = entry.mapped();
      if (entry.key() < writes_at) {
        const auto read = load<std::uint64_t>(&node().region()[verb.remote.offset]);
        open = node().open_atomics().emplace(verb.remote.offset, read);
        entry.key() = writes_at;
        pieces_.insert(std::move(entry));
        continue;
      }
      std::byte* const clients_memory = std::exchange(verb.local, bytes.data());
      verb.is_atomic() ? finish_atomic(entry.mapped()) : take_effect(verb);
      if (verb.opcode != Opcode::kWrite && !is_cut()) std::ranges::copy(bytes, clients_memory);
    }
    if (!pieces_.empty()) alarm_.ring_by(pieces_.begin()->first);
  }

  Time now() const { return simulation().now(); }
  bool happens(unsigned per_mille) { return random_.below(1'000) < per_mille; }

  /// A random time strictly after `from`, so that a completion never ties with its verb's effect.
  Time after_delay(Time from) {
    const Duration most = happens(disorder_.stalls) ? disorder_.longest_stall : disorder_.jitter;
    return from + Duration{1 + random_.below(static_cast<std::uint64_t>(most.count()))};
  }

  const Disorder& disorder_;
  Random random_;
  std::unordered_map<const void*, Schedule> orders_;
  std::multimap<Time, Piece> pieces_;
  runtime::Simulation::Alarm alarm_;
};

}  // namespace

std::shared_ptr<Link> make_unruly_link(MemoryNode& node, runtime::Core& core,
                                       const Membership& membership) {
  return std::make_shared<UnrulyLink>(node, core, membership);
}

}  // namespace pippin::rdma::sim
