#pragma once

#include <bit>
#include <cstdint>

#include "rdma/verb.h"

namespace pippin::kv {

/// Names one stay in a queue, so that a message that comes after it has ended is ignored. A queue's
/// tail on the memory node is one of these, or 0.
struct Ticket {
  static Ticket in(std::uint64_t word) { return std::bit_cast<Ticket>(word); }
  std::uint64_t word() const { return std::bit_cast<std::uint64_t>(*this); }

  explicit operator bool() const { return client.incarnation != 0; }
  bool operator==(const Ticket&) const = default;

  rdma::ClientId client;
  std::uint32_t number = 0;
};

}  // namespace pippin::kv
