#include "kv/gc/inspection.h"

#include "kv/gc/collector.h"
#include "kv/gc/heap_client.h"
#include "sched/parallel_for.h"

namespace pippin::kv {
namespace {

class Inspector {
 public:
  Inspector(rdma::Connection& connection, Heap& heap, bool verifies)
      : connection_{connection},
        heap_{heap},
        blocks_{heap.blocks()},
        verifies_{verifies},
        walker_{connection, heap, counters_} {}

  Inspection run() {
    constexpr std::size_t kKeysPerStep = 256;
    report_.node_bytes = connection_.membership().region_size;
    collection_ = rdma::read_word(connection_, heap_.root().collection());
    report_.collections = collection_ / 2;
    read_open_blocks();
    extent_ = blocks_.ask_for_heap();
    walker_.walk(kKeysPerStep, [this](const IndexWalker::Step& step) { visit(step); });

    const rdma::Extent rest = connection_.ask({.kind = rdma::NodeRequest::Kind::kAllocate}).extent;
    report_.heap_bytes = rest.start.offset - extent_.start.offset;
    for (const rdma::Extent area : blocks_.ask_for_inner_areas()) report_.heap_bytes -= area.size;
    report_.untouched_bytes = rest.size;
    return std::move(report_);
  }

 private:
  void read_open_blocks() {
    const std::vector<Blocks::Summary> summaries = blocks_.read_summaries();
    maps_.resize(summaries.size());
    rdma::Extent gap;
    for (std::size_t block = 0; block < summaries.size(); ++block) {
      if (!summaries[block].is_open()) continue;
      maps_[block] = blocks_.read_map(block);
      maps_[block].for_each_gap([&](std::size_t first, std::size_t end) {
        const rdma::RemoteAddress start = blocks_.start_of(block) + first * SizeClass::kUnit;
        if (gap.start + gap.size != start) {
          gap = {start, 0};
          ++report_.gaps;
        }
        gap.size += (end - first) * SizeClass::kUnit;
        report_.listed_bytes += (end - first) * SizeClass::kUnit;
        report_.largest_gap = std::max(report_.largest_gap, gap.size);
      });
    }
  }

  void visit(const IndexWalker::Step& step) {
    connection_.scheduler().check_may_park();
    const std::string name = step.store.name + (step.store.is_replica ? " (cluster)" : "");
    if (report_.stores.empty() || report_.stores.back().name != name) {
      report_.stores.push_back({name, step.store.index->name, step.store.evicts});
    }
    Inspection::OfStore& store = report_.stores.back();
    for (const IndexPart& part : step.walked.parts) {
      check_place(part.chunk);
      store.index_bytes += part.chunk.size();
    }
    // Check long records one at a time. With a fiber for each, too many would be in memory at once.
    std::vector<SlotSnapshot> short_ones;
    for (const SlotSnapshot seen : step.walked.slots) {
      if (!check_place(seen.word.chunk())) continue;
      if (seen.word.chunk().size() > RecordCopy::kLongestGuess) {
        check_record(step, seen, store);
      } else {
        short_ones.push_back(seen);
      }
    }
    parallel_for(connection_.scheduler(), short_ones.size(),
                 [&](std::size_t i) { check_record(step, short_ones[i], store); });
  }

  /// Reports a fault if the chunk is outside the heap or listed as free. Returns whether the chunk
  /// is safe to read.
  bool check_place(Chunk chunk) {
    const auto is_inside = [&] {
      return chunk.size() != 0 && chunk.address() >= extent_.start &&
             chunk.address() + chunk.size() <= extent_.start + extent_.size;
    };
    if (!is_inside()) extent_ = blocks_.ask_for_heap();
    if (!is_inside()) {
      add_fault(
          fmt::format("an index points to offset {}, outside the heap", chunk.address().offset));
      return false;
    }
    blocks_.for_each_piece(chunk.extent(), [&](std::size_t block, rdma::Extent piece) {
      if (maps_[block].size() == 0) return;
      const std::size_t first =
          (piece.start.offset - blocks_.start_of(block).offset) / SizeClass::kUnit;
      if (maps_[block].find(false, first) >= first + piece.size / SizeClass::kUnit) return;
      if (blocks_.read_summaries()[block].is_open() && collection_ % 2 == 0 &&
          rdma::read_word(connection_, heap_.root().collection()) == collection_) {
        add_fault(fmt::format("offset {} is both in use and listed as free", piece.start.offset));
      }
      // Drop the map: either the fault has been reported, or the map is out of date.
      maps_[block] = {};
    });
    return true;
  }

  void check_record(const IndexWalker::Step& step, SlotSnapshot seen, Inspection::OfStore& store) {
    const Chunk chunk = seen.word.chunk();
    store.record_bytes += chunk.size();
    try {
      if (seen.word.is_intent()) {
        ++store.intents;
        walker_.follow_intent(seen.word, [this](Chunk kept) { check_place(kept); });
      }
      RecordCopies records{connection_};
      verifies_ ? records.fetch({&seen, 1}, SIZE_MAX) : records.fetch_heads({&seen, 1});
      const RecordView record = records[0];
      const Key key{record.key(), step.store.hash_seed};
      if (verifies_) {
        record.verify(chunk, key);
        check_path(step.index, key, seen);
      }
      store.intents += seen.word.is_lock_record() ? 1 : 0;
      if (!seen.word.has_value()) return;
      ++store.keys;
      store.expiring_keys += seen.word.expires() ? 1 : 0;
      store.payload_bytes += key.text.size() + record.header().value_size();
    } catch (const Error& error) {
      if (error.code() != Errc::kCorrupt) throw;
      add_fault(fmt::format("in the store {}, {}", quote(store.name), error.what()));
    }
  }

  /// Checks that a look-up of the key leads to its slot. A miss is a fault only if the slot is
  /// unchanged and not frozen.
  void check_path(Index& index, const Key& key, SlotSnapshot seen) {
    // An intent may come and go between look-up and re-read.
    for (int tries = 0; tries < 3; ++tries) {
      Probe probe{connection_};
      if (index.find(key, Part::kKey, probe) && probe.slot == seen.slot) return;
      if (seen.word.is_frozen() || SlotWord{rdma::read_word(connection_, seen.slot)} != seen.word)
        return;
    }
    fail(Errc::kCorrupt, "the key {} has a slot where the index does not look for it",
         quote(key.text));
  }

  void add_fault(std::string text) {
    if (++report_.fault_count <= Inspection::kMostFaultsKept)
      report_.faults.push_back(std::move(text));
  }

  rdma::Connection& connection_;
  Heap& heap_;
  Blocks& blocks_;
  bool verifies_;
  Statistics counters_;
  IndexWalker walker_;
  Inspection report_;
  std::uint64_t collection_ = 0;
  rdma::Extent extent_;
  std::vector<Bitmap> maps_;
};

}  // namespace

Inspection Inspection::of(rdma::Connection& connection, Request request) {
  const auto client = std::make_unique<HeapClient>(connection);
  if (request.compacts) Collector{connection, client->heap(), client->counters()}.compact();
  return of(connection, client->heap(), request.verifies);
}

Inspection Inspection::of(rdma::Connection& connection, Heap& heap, bool verifies) {
  return Inspector{connection, heap, verifies}.run();
}

std::uint64_t Inspection::used_bytes() const {
  std::uint64_t bytes = 0;
  for (const OfStore& store : stores) bytes += store.record_bytes + store.index_bytes;
  return bytes;
}

}  // namespace pippin::kv
