#pragma once

#include <deque>

#include "fs/client/session.h"

namespace pippin::fs {

/// The blocks and the metadata credit (see `Reserve`) that a client was granted and has not used
/// yet. They guarantee that a write that has returned has space on disk. More are requested in the
/// background before they run out.
class BlockReservation {
 public:
  struct Amount {
    std::uint32_t blocks = 0;
    std::uint32_t credit = 0;
  };

  bool has(Amount amount) const { return blocks_ >= amount.blocks && credit_ >= amount.credit; }

  // The caller must have checked with `has` that there is enough.
  std::uint32_t next_block() const { return runs_.front().first; }
  void use_block(Session& session);
  void use_credit(Session& session, std::uint32_t credit);

  /// Parks until `has(amount)` is true. Throws `ENOSPC`.
  void fill(Session& session, Amount amount);

  std::uint32_t blocks() const { return blocks_; }

 private:
  void order(Session& session, Amount least);

  std::deque<BlockRun> runs_;
  std::uint32_t blocks_ = 0;
  std::uint32_t credit_ = 0;
  Amount batch_{64, 16 * kKiB};  // The size of the next request; doubles each time.
  Amount low_;                   // More is requested when less than this is left.
  std::uint64_t deliveries_ = 0;
  bool is_ordering_ = false;
};

}  // namespace pippin::fs
