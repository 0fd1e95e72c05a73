#pragma once

#include "kv/gc/collector.h"

namespace pippin::kv {

/// A client of a memory node that opens the heap, but no store. No other client may be using its
/// connection. The constructor and the destructor park.
class HeapClient final : private MemoryPressureHandler {
 public:
  explicit HeapClient(rdma::Connection& connection);
  ~HeapClient() override { heap_.stop(); }

  rdma::Connection& connection() const { return connection_; }
  Root& root() { return root_; }
  Heap& heap() { return heap_; }
  Statistics& counters() { return counters_; }

 private:
  bool remove_expired(std::uint64_t& next_expiry) override;
  bool collect(SizeClass wanted, bool is_urgent, Reserve reserve) override;

  rdma::Connection& connection_;
  Statistics counters_;
  Root root_;
  Heap heap_;
};

/// Allocates the named area from the heap, unless the node already has the area or another client
/// creates it first. Throws `Errc::kFull`. Parks.
void make_inner_area(rdma::Connection& connection, Heap& heap, const rdma::Name& name,
                     std::uint64_t size);

/// Calls `open`, which creates a client on `connection`. Once the heap has grown over all of the
/// node's memory, opening a new area fails with `NoRoomForArea`; this function then allocates the
/// area from the heap, and calls `open` again. Parks.
void open_with_areas(rdma::Connection& connection, FunctionRef<void()> open);

}  // namespace pippin::kv
