#pragma once

#include <bit>
#include <cstdint>

#include "rdma/verb.h"

namespace pippin::kv {

/// Identifies one entry in a queue, so that a message that arrives after the client has left the
/// queue is ignored.
struct Ticket {
  static Ticket in(std::uint64_t word) { return std::bit_cast<Ticket>(word); }
  std::uint64_t word() const { return std::bit_cast<std::uint64_t>(*this); }

  explicit operator bool() const { return client.incarnation != 0; }
  bool operator==(const Ticket&) const = default;

  rdma::ClientId client;
  std::uint32_t number = 0;
};

}  // namespace pippin::kv
