#pragma once

#include <string>
#include <vector>

#include "kv/gc/index_walker.h"

namespace pippin::kv {

/// A report on what a memory node's stores hold, and on whether their indexes agree with the heap.
/// While other clients write, the figures are approximate, but every reported fault is real.
struct Inspection {
  struct OfStore {
    std::string name;
    std::string_view index;
    bool evicts = false;
    std::uint64_t keys = 0;
    std::uint64_t expiring_keys = 0;
    std::uint64_t intents = 0;
    std::uint64_t payload_bytes = 0;  ///< Of keys and values.
    std::uint64_t record_bytes = 0;
    std::uint64_t index_bytes = 0;
  };

  static constexpr std::size_t kMostFaultsKept = 20;

  struct Request {
    bool verifies = true;   ///< Read every record in full, check it, and look its key up.
    bool compacts = false;  ///< Compact the heap before inspecting it.
  };

  /// Inspects the node through a `HeapClient` of its own, so no store may be using `connection`.
  /// Parks, and may be canceled.
  static Inspection of(rdma::Connection& connection, Request request);

  /// Inspects the node through the heap of a store that is already open.
  static Inspection of(rdma::Connection& connection, Heap& heap, bool verifies);

  std::uint64_t used_bytes() const;
  std::uint64_t table_bytes() const { return node_bytes - heap_bytes - untouched_bytes; }
  std::uint64_t unlisted_bytes() const {
    return heap_bytes - std::min(used_bytes() + listed_bytes, heap_bytes);
  }

  std::vector<OfStore> stores;
  std::uint64_t node_bytes = 0;
  std::uint64_t heap_bytes = 0;
  std::uint64_t untouched_bytes = 0;  ///< Memory that the heap or an area may still grow into.
  std::uint64_t listed_bytes = 0;     ///< Gaps that any client may take.
  std::uint64_t gaps = 0;
  std::uint64_t largest_gap = 0;
  std::uint64_t collections = 0;
  std::uint64_t fault_count = 0;
  std::vector<std::string> faults;
};

}  // namespace pippin::kv
