#include "kv/heap/heap.h"

#include <mutex>

#include <pippin/size.h>

#include "base/fail.h"
#include "rdma/batch.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr std::uint64_t kSmallestBlock = 16 * kKiB;
constexpr std::uint64_t kVersionsAtOnce = 1 << 20;

/// Before a writer calls the node full, other cores get this long to share what they do not use.
constexpr Duration kGrace = 100ms;

}  // namespace

Heap::Heap(rdma::Connection& connection, const Root& root, Duration reclaim_timeout)
    : retired_limit_{std::min(connection.membership().region_size / 8, 256 * kMiB)},
      epochs_{connection, root},
      connection_{connection},
      scheduler_{connection.scheduler()},
      root_{root},
      spares_{connection, root},
      reclaim_timeout_{reclaim_timeout},
      block_size_{std::clamp(std::bit_floor(connection.membership().region_size / 128),
                             kSmallestBlock, kLargestBlock)},
      restocking_{scheduler_},
      keeper_{scheduler_},
      awaiting_keeper_{scheduler_} {}

void Heap::wait_for_announcement() {
  while (epochs_.newest() == nullptr) {
    if (keeper_failure_) std::rethrow_exception(keeper_failure_);
    keeper_.wake_one();
    awaiting_keeper_.wait();
  }
}

Heap::Allocation Heap::allocate(SizeClass size_class) {
  const Time started = scheduler_.now();
  const Time grace_ends = started - 10 * kGrace < found_full_at_ ? started : started + kGrace;
  std::optional<std::uint64_t> awaited;  // How many chunks were retired when none could be had.
  for (;; awaiting_keeper_.wait(scheduler_.now() + kGrace / 10)) {
    if (keeper_failure_) std::rethrow_exception(keeper_failure_);
    if (retired_bytes_ < retired_limit_) {
      if (const Allocation made = restock_and_allocate(size_class); made.chunk) return made;
      if (!awaited) awaited = retired_count();
      const Time now = scheduler_.now();
      // While chunks of this size come and go, other writers were merely quicker.
      const bool outrun = last_harvest_.largest >= size_class.bytes() &&
                          now < last_harvest_.when + kGrace / 10 &&
                          now - started < reclaim_timeout_;
      if (reclaimed_count_ >= *awaited && now >= grace_ends && !outrun) break;
    }
    if (scheduler_.now() - started >= kGrace / 2) check_for_laggard();  // It may just have woken.
  }
  found_full_at_ = scheduler_.now();
  fail(Errc::kFull,
       "the memory node of {} has no room for a record of {}; erase keys, or raise --memory "
       "(Options::memory)",
       format_size(connection_.membership().region_size), format_size(size_class.bytes()));
}

// The time counts from the stall, so that writers who take turns do not each wait it out.
void Heap::check_for_laggard() const {
  if (laggard_.empty() || scheduler_.now() - seals_.front().since < reclaim_timeout_) return;
  fail(Errc::kTimedOut,
       "{} of old records cannot be reused, because {} has not moved on for {} ms; resume or end "
       "it, keep its fibers from blocking their core, or raise Options::reclaim_timeout",
       format_size(retired_bytes_), laggard_, reclaim_timeout_ / 1ms);
}

Heap::Allocation Heap::restock_and_allocate(SizeClass size_class) {
  const std::scoped_lock turn{restocking_};
  for (;;) {
    if (next_version_ == version_limit_) {
      next_version_ = rdma::fetch_and_add(connection_, root_.next_version(), kVersionsAtOnce);
      version_limit_ = next_version_ + kVersionsAtOnce;
    }
    if (const Chunk chunk = allocator_.take(size_class)) return {chunk, next_version_++};
    if (!restock(size_class)) return {};
  }
}

bool Heap::restock(SizeClass size_class) {
  if (take_spares(size_class) || take_block(size_class)) return true;
  // Splitting comes last, as the pieces are never joined again.
  if (allocator_.carve_from_larger_than(size_class)) return true;
  const std::optional<SizeClass> larger = spares_.first_larger_than(size_class);
  return larger && take_spares(*larger);
}

bool Heap::take_spares(SizeClass size_class) {
  const Pin pin{*this};
  const Chunk manifest = spares_.pop(size_class, allocator_);
  if (manifest) retire(manifest);
  return manifest && allocator_.count(size_class) != 0;
}

bool Heap::take_block(SizeClass size_class) {
  // A large record gets a block of its own, lest most of a shared one be left over.
  const bool is_large = size_class.bytes() > block_size_ / 8;
  // Blocks grow with what the core has taken, so one that soon closes leaves little of its last.
  const std::uint64_t shared =
      std::clamp(std::max(block_bytes_, 8 * size_class.bytes()), kSmallestBlock, block_size_);
  const rdma::Extent block = ask_for_block(is_large ? size_class.bytes() : shared, size_class);
  if (!block.start) return false;
  if (is_large) {
    allocator_.put({block.start, size_class});
  } else {
    allocator_.carve_from(block);
  }
  return true;
}

rdma::Extent Heap::ask_for_block(std::uint64_t size, SizeClass least) {
  const rdma::NodeReply reply = connection_.ask(
      {.kind = rdma::NodeRequest::Kind::kAllocate, .size = size, .least = least.bytes()});
  block_bytes_ += reply.extent.size;
  return reply.extent;
}

}  // namespace pippin::kv
