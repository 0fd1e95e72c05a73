#pragma once

#include "kv/gc/collector.h"

namespace pippin::kv {

/// A client of a memory node that has a heap, and no store. No other may be using its connection.
/// Making it and ending it park.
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

/// Makes an area of a part of the heap, unless the node has it by then. Throws `Errc::kFull`.
/// Parks.
void make_inner_area(rdma::Connection& connection, Heap& heap, const rdma::Name& name,
                     std::uint64_t size);

/// Calls `open`, which makes a client on `connection`, until the node has all its areas. Once the
/// heap has grown over all the memory, a new area must come out of that. Parks.
void open_with_areas(rdma::Connection& connection, FunctionRef<void()> open);

}  // namespace pippin::kv
