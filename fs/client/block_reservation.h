#pragma once

#include <deque>

#include "fs/client/session.h"

namespace pippin::fs {

/// The blocks and the credit that a client was given, and has not used. So a write that has
/// returned is sure of its room. It asks for more before it runs out.
class BlockReservation {
 public:
  struct Amount {
    std::uint32_t blocks = 0;
    std::uint32_t credit = 0;
  };

  bool has(Amount amount) const { return blocks_ >= amount.blocks && credit_ >= amount.credit; }

  // There must be enough.
  std::uint32_t next_block() const { return runs_.front().first; }
  void use_block(Session& session);
  void use_credit(Session& session, std::uint32_t credit);

  /// Parks until it `has` so much. Throws `ENOSPC`.
  void fill(Session& session, Amount amount);

  std::uint32_t blocks() const { return blocks_; }

 private:
  void order(Session& session, Amount least);

  std::deque<BlockRun> runs_;
  std::uint32_t blocks_ = 0;
  std::uint32_t credit_ = 0;
  Amount batch_{64, 16 * kKiB};  // It doubles with each order.
  Amount low_;                   // Below this, it orders.
  std::uint64_t deliveries_ = 0;
  bool is_ordering_ = false;
};

}  // namespace pippin::fs
