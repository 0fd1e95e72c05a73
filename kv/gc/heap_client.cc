#include "kv/gc/heap_client.h"

#include "kv/gc/sweeper.h"
#include "kv/heap/reservation.h"

namespace pippin::kv {

HeapClient::HeapClient(rdma::Connection& connection)
    : connection_{connection},
      root_{connection},
      heap_{connection, root_, Options{}.reclaim_timeout} {
  heap_.start(*this);
}

bool HeapClient::remove_expired(std::uint64_t& next_expiry) {
  return remove_all_expired(connection_, heap_, counters_, nullptr, next_expiry);
}

bool HeapClient::collect(SizeClass wanted, bool is_urgent, Reserve reserve) {
  return is_urgent && Collector{connection_, heap_, counters_}.collect(wanted, is_urgent, reserve);
}

void make_inner_area(rdma::Connection& connection, Heap& heap, const rdma::Name& name,
                     std::uint64_t size) {
  if (size > SizeClass{SizeClass::kCount - 1}.bytes()) heap.throttle().refuse(size);
  const auto ask = [&](std::uint64_t bytes, rdma::RemoteAddress start) {
    return connection.ask({.kind = rdma::NodeRequest::Kind::kOpenArea,
                           .size = bytes,
                           .offset = start.offset,
                           .name = name});
  };
  for (Reservation room{heap}; ask(0, {}).found == 0;) {
    // Small areas may use the reserve. The tables that every client opens fit in it, so a client
    // can still open and read a full node.
    room.allocate(SizeClass::at_least(size),
                  size <= reserve_of(connection) / 2 ? Reserve::kUse : Reserve::kKeep);
    const Pin pin{heap.reclaimer()};
    if (!room.is_valid()) continue;
    const rdma::NodeReply reply = ask(size, room.chunk().address());
    if (reply.found == 0) heap.throttle().refuse(size);
    if (reply.extent.start == room.chunk().address()) room.release();
  }
}

void open_with_areas(rdma::Connection& connection, FunctionRef<void()> open) {
  for (;;) {
    std::optional<NoRoomForArea> lack;
    try {
      return open();
    } catch (const NoRoomForArea& error) {
      lack = error;
    }
    try {
      make_inner_area(connection, std::make_unique<HeapClient>(connection)->heap(), lack->name,
                      lack->size);
    } catch (const Error& error) {
      if (error.code() != Errc::kFull) throw;
      if (connection.ask({.kind = rdma::NodeRequest::Kind::kOpenArea, .name = lack->name}).found ==
          0)
        throw NoRoomForArea{*lack};
    }
  }
}

}  // namespace pippin::kv
