#include "fs/client/block_reservation.h"

namespace pippin::fs {

void BlockReservation::use_block(Session& session) {
  ++runs_.front().first;
  if (--runs_.front().count == 0) runs_.pop_front();
  if (--blocks_ < low_.blocks) order(session, {.blocks = 1});
}

void BlockReservation::use_credit(Session& session, std::uint32_t credit) {
  credit_ -= credit;
  if (credit_ < low_.credit) order(session, {.credit = 1});
}

void BlockReservation::order(Session& session, Amount least) {
  static constexpr Amount kLargestBatch{16'384, 2 * kMiB};
  if (std::exchange(is_ordering_, true)) return;
  const Reserve request{session.id(), least.blocks != 0 ? std::max(batch_.blocks, least.blocks) : 0,
                        least.blocks, least.credit != 0 ? batch_.credit : 0};
  session.in_background([this, &session, request] {
    const Allotment given = session.call(kReserve, request);
    const std::uint32_t before = blocks_;
    for (const BlockRun run : given.runs) blocks_ += runs_.emplace_back(run).count;
    credit_ += given.credit;
    deliveries_ += given.runs.empty() && given.credit == 0 ? 0 : 1;
    if (request.blocks != 0) {
      low_.blocks = (blocks_ - before) / 2;
      batch_.blocks = std::min(2 * batch_.blocks, kLargestBatch.blocks);
    }
    if (request.credit != 0) {
      low_.credit = given.credit / 2;
      batch_.credit = std::min(2 * batch_.credit, kLargestBatch.credit);
    }
    is_ordering_ = false;
  });
}

void BlockReservation::fill(Session& session, Amount amount) {
  for (bool has_flushed = false;;) {
    while (is_ordering_) session.wait();
    if (has(amount)) return;
    const std::uint64_t deliveries = deliveries_;
    order(session, {amount.blocks - std::min(amount.blocks, blocks_),
                    amount.credit - std::min(amount.credit, credit_)});
    while (is_ordering_) session.wait();
    if (deliveries != deliveries_) continue;
    if (std::exchange(has_flushed, true)) {
      throw FileError{ENOSPC, amount.blocks > blocks_
                                  ? "the file system has no free blocks; remove files"
                                  : "the file system has no room for more names; remove files"};
    }
    // Space that the log has overwritten or removed becomes free only once the log is published.
    session.flush(session.log().head());
  }
}

}  // namespace pippin::fs
