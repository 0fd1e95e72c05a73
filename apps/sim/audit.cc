#include "apps/sim/audit.h"

#include <algorithm>

#include "kv/heap/spare_lists.h"

namespace pippin::sim {
namespace {

using kv::Chunk;
using kv::SlotWord;
using rdma::Opcode;
using rdma::RemoteAddress;
using rdma::sim::Link;

constexpr std::uint64_t kWordSize = sizeof(std::uint64_t);
constexpr std::uint64_t kUnitSize = kv::SizeClass::kUnit;

bool contains(rdma::Extent extent, RemoteAddress address) {
  return address >= extent.start && address < extent.start + extent.size;
}

std::uint32_t number_of(const Link& client) {
  return std::bit_cast<std::uint32_t>(client.membership().client);
}

bool is_won_swap(const rdma::Verb& verb) {
  return verb.opcode == Opcode::kCompareAndSwap && load<std::uint64_t>(verb.local) == verb.compare;
}

}  // namespace

Audit::Audit(rdma::sim::MemoryNode& node, Tally& tally) : node_{node}, tally_{tally} {
  node.observers().push_back(this);
}

void Audit::on_request(Link& asker, const rdma::NodeRequest& request,
                       const rdma::NodeReply& reply) {
  if (reply.found == 0) return;
  const rdma::Extent extent = reply.extent;
  if (request.kind == rdma::NodeRequest::Kind::kAllocate) {
    blocks_[extent.start.offset + extent.size] = {
        extent, std::vector<Unit>(extent.size / kUnitSize, {.owner = number_of(asker)})};
  }
  if (request.name.view() == "kv/root") root_ = extent;
  if (request.name.view() == "kv/queues") queues_ = extent;
  if (request.name.view().ends_with("-index")) index_ = extent;
}

void Audit::on_lost(Link& client) { lost_.insert(number_of(client)); }

void Audit::on_effect(Link& sender, const rdma::Verb& verb) {
  ++tick_;
  if (contains(index_, verb.remote)) return on_index_verb(sender, verb);
  if (!contains(root_, verb.remote)) return on_heap_verb(verb);

  // What the fiber reads next is a manifest, though it may once have seen a record there.
  sightings_.erase(verb.issuer);
  const RemoteAddress spare_lists = root_.start + kv::Root::offset_of_spare_list(kv::SizeClass{0});
  if (verb.remote < spare_lists || !is_won_swap(verb) || verb.compare == 0) return;
  const Chunk old_top{verb.compare};
  if (word_at(old_top.address()) != verb.operand) return;  // It was a push.
  read_manifest(old_top, [&](Chunk chunk) {
    for (Unit& unit : units_of(chunk)) unit.owner = number_of(sender);
  });
}

void Audit::on_index_verb(Link& sender, const rdma::Verb& verb) {
  if (is_won_swap(verb)) {
    return on_swing(sender, verb.issuer, SlotWord{verb.compare}, SlotWord{verb.operand});
  }
  for (std::size_t at = 0; at + kWordSize <= verb.length; at += kWordSize) {
    const Chunk chunk = SlotWord{load<std::uint64_t>(verb.local + at)}.chunk();
    if (chunk) sightings_[verb.issuer][chunk.address().offset] = tick_;
  }
}

void Audit::on_swing(Link& sender, const void* fiber, SlotWord old, SlotWord next) {
  if (old.chunk()) check_unchanged(fiber, old.chunk(), "replaced");
  for (Unit& unit : units_of(old.chunk())) {
    unit.in_index = false;
    unit.retired = true;
    if (old.is_committed()) unit.owner = number_of(sender);  // A claim goes back to its maker.
  }
  const std::span<Unit> record = units_of(next.chunk());
  for (Unit& unit : record) {
    if (std::exchange(unit.in_index, true) || record.front().written == 0) {
      report(fmt::format("a slot was pointed at offset {}, which holds no new record",
                         next.chunk().address().offset));
    }
  }
  if (next.chunk()) sightings_[fiber][next.chunk().address().offset] = tick_;
}

void Audit::on_heap_verb(const rdma::Verb& verb) {
  const std::span<Unit> units = units_of(verb.remote, verb.length);
  if (units.empty()) return;
  if (verb.opcode == Opcode::kRead) {
    const kv::SizeClass size = kv::SizeClass::within(verb.length);
    return check_unchanged(verb.issuer, {verb.remote, size}, "read");
  }
  if (units.front().retired) ++tally_.counts[Tally::kReusedRecords];
  for (Unit& unit : units) {
    if (unit.in_index) {
      report(fmt::format("offset {} was written while a slot pointed to it", verb.remote.offset));
    }
    unit.written = tick_;
    unit.retired = false;
  }
}

void Audit::check_unchanged(const void* fiber, Chunk chunk, std::string_view deed) {
  const Sightings& sightings = sightings_[fiber];
  const auto seen = sightings.find(chunk.address().offset);
  if (seen == sightings.end() || chunk.address().offset % kUnitSize != 0) return;
  if (std::ranges::any_of(units_of(chunk),
                          [&](const Unit& unit) { return unit.written > seen->second; })) {
    report(fmt::format(
        "the record at offset {} was reused, and then {} by a client that had found it before",
        chunk.address().offset, deed));
  }
}

void Audit::close_books() {
  for (std::uint64_t at = 0; at < index_.size; at += kWordSize) {
    const SlotWord word{word_at(index_.start + at)};
    if (word.chunk()) account_for(word.chunk());
    if (word.chunk() && !word.is_committed() && lost_.empty()) report("a slot was left tentative");
  }
  for (std::size_t index = 0; index < kv::SizeClass::kCount && root_.start; ++index) {
    Chunk manifest{word_at(root_.start + kv::Root::offset_of_spare_list(kv::SizeClass{index}))};
    while (manifest && violation_.empty()) {
      manifest = read_manifest(manifest, [this](Chunk chunk) { account_for(chunk); });
    }
  }
  for (const auto& [end, block] : blocks_) {
    const auto leak = std::ranges::find_if(block.units, [this](const Unit& unit) {
      return !unit.accounted_for && !lost_.contains(unit.owner);
    });
    if (leak == block.units.end()) continue;
    report(fmt::format(
        "offset {} has leaked: it is neither in the index nor free, and no lost client had it",
        block.extent.start.offset +
            kUnitSize * static_cast<std::uint64_t>(leak - block.units.begin())));
  }
  if (lost_.empty()) check_queues_are_empty();
}

void Audit::check_queues_are_empty() {
  for (std::uint64_t at = 0; at < queues_.size; at += kWordSize) {
    if (word_at(queues_.start + at) == 0) continue;
    report("a writer has left itself as a queue's tail, so the next must wait out a time-out");
  }
}

void Audit::account_for(Chunk chunk) {
  const std::span<Unit> units = units_of(chunk);
  if (units.empty() || std::ranges::any_of(units, &Unit::accounted_for)) {
    report(fmt::format("offset {} has two owners, or lies in no block", chunk.address().offset));
  }
  for (Unit& unit : units) unit.accounted_for = true;
}

Chunk Audit::read_manifest(Chunk manifest, FunctionRef<void(Chunk)> visit) {
  using Header = kv::SpareLists::Header;
  visit(manifest);
  if (units_of(manifest).empty()) return {};
  const auto header = load<Header>(&node_.region()[manifest.address().offset]);
  const auto count =
      std::min<std::uint64_t>(header.count, kv::SpareLists::capacity_of(manifest.size_class()));
  for (std::uint64_t i = 0; i < count; ++i) {
    visit(Chunk{word_at(manifest.address() + sizeof header + i * kWordSize)});
  }
  return Chunk{header.next};
}

std::span<Audit::Unit> Audit::units_of(RemoteAddress start, std::uint64_t size) {
  const auto block = blocks_.upper_bound(start.offset);
  if (block == blocks_.end() || start < block->second.extent.start ||
      start.offset + size > block->first) {
    return {};
  }
  const std::uint64_t from = start.offset - block->second.extent.start.offset;
  return std::span{block->second.units}
      .first(divide_up(from + size, kUnitSize))
      .subspan(from / kUnitSize);
}

std::uint64_t Audit::word_at(RemoteAddress address) const {
  return load<std::uint64_t>(&node_.region()[address.offset]);
}

void Audit::report(std::string violation) {
  if (!violation_.empty()) return;
  violation_ =
      fmt::format("at {} ns, {}", node_.simulation().now().time_since_epoch().count(), violation);
}

}  // namespace pippin::sim
