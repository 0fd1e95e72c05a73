#include <algorithm>

#include "kv/heap/heap.h"

namespace pippin::kv {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 1ms;
constexpr unsigned kRoundsBetweenSharing = 16;

/// After this many rounds without an operation, a core with nothing retired goes idle, and one that
/// only waits for a laggard slows down.
constexpr unsigned kQuietRoundsToIdle = 3;
constexpr unsigned kQuietRoundsToSlow = 100;
constexpr Duration kSlowRound = 25ms;

/// How long retired chunks wait before the memory node is asked whether the laggards live.
constexpr Duration kPatience = 20ms;

/// A closing client leaves behind what it cannot reclaim within this time.
constexpr Duration kPatienceToStop = 250ms;

/// What a core keeps of each class however long it lies unused.
constexpr std::size_t kKeptBytes = 16 * kKiB;

}  // namespace

void Heap::start() {
  scheduler_.spawn(keeper_family_, {sched::Role::kService}, [this] {
    set_fiber_name("heap keeper");
    try {
      keep();
    } catch (const std::exception& error) {
      connection_.break_down(error);  // Or its last announcement would hold up every client.
      keeper_failure_ = std::current_exception();
      awaiting_keeper_.wake_all();
    }
  });
}

void Heap::stop() noexcept {
  stopping_ = true;
  keeper_.wake_one();
  scheduler_.wait_for(keeper_family_);
}

void Heap::keep() {
  while (!stopping_) {
    if (awaiting_keeper_.empty()) {
      keeper_.wait();
      continue;
    }
    epochs_.announce();
    awaiting_keeper_.wake_all();
    work_until_idle();
    if (!stopping_) epochs_.withdraw();
  }
  hand_everything_over();
}

void Heap::work_until_idle() {
  for (unsigned round = 1, quiet = 0; !stopping_; ++round) {
    keeper_.wait(scheduler_.now() + (quiet < kQuietRoundsToSlow ? kRound : kSlowRound));
    reclaim();
    if (round % kRoundsBetweenSharing == 0) share_unused();
    quiet = epochs_.was_used() ? 0 : quiet + 1;
    if (quiet < kQuietRoundsToIdle || !retired_.empty()) continue;

    // Nothing is in use any more. Sharing parks, and an operation may start meanwhile.
    share_unused();
    share_unused();
    if (!epochs_.was_used() && retired_.empty()) return;
  }
}

void Heap::reclaim() {
  // Only what was retired before the epoch moves is covered by the move.
  const std::uint64_t count = retired_count();
  const bool any_new = count != (seals_.empty() ? reclaimed_count_ : seals_.back().count);
  const Epochs::Epoch epoch = epochs_.catch_up(any_new);
  if (any_new) seals_.push_back({epoch, count, scheduler_.now()});

  const Epochs::Epoch oldest = epochs_.exchange_announcements();
  const auto held = std::ranges::upper_bound(seals_, oldest, {}, &Seal::epoch);
  if (held != seals_.begin()) {
    const auto safe = static_cast<std::ptrdiff_t>(held[-1].count - reclaimed_count_);
    std::size_t largest = 0;
    for (const Chunk chunk : std::span{retired_.begin(), retired_.begin() + safe}) {
      allocator_.put(chunk);
      retired_bytes_ -= chunk.size();
      largest = std::max(largest, chunk.size());
    }
    last_harvest_ = {scheduler_.now(), largest};
    retired_.erase(retired_.begin(), retired_.begin() + safe);
    reclaimed_count_ = held[-1].count;
    seals_.erase(seals_.begin(), held);
    laggard_.clear();
    next_inquiry_ = {};  // Another may hold up the next seal.
    awaiting_keeper_.wake_all();
  }

  const Time now = scheduler_.now();
  if (!seals_.empty() && now >= std::max(seals_.front().since + kPatience, next_inquiry_)) {
    laggard_ = epochs_.look_into_laggards(seals_.front().epoch);
    next_inquiry_ = now + 5 * kPatience;
  }
}

void Heap::share_unused() {
  for (std::size_t index = 1; index < SizeClass::kCount; ++index) {
    const SizeClass size_class{index};
    const std::size_t unused = allocator_.count_unused(size_class);
    const std::size_t kept = kKeptBytes / size_class.bytes();
    // Half at least, so that a stock that merely wavers is left alone.
    if (unused > 2 * kept) share(size_class, unused - kept);
  }
}

void Heap::share(SizeClass size_class, std::size_t count) {
  // One taker gets at most about a block's worth.
  const std::size_t per_manifest = std::min(SpareLists::capacity_of(SpareLists::kFullManifest),
                                            block_size_ / size_class.bytes() + 1);
  std::vector<Chunk>& chunks = sharing_;
  for (std::size_t manifests = 0; count != 0 && allocator_.count(size_class) != 0; ++manifests) {
    // The others must not wait for this core's announcement while it shares a great deal.
    if (manifests % 64 == 63) reclaim();

    Chunk manifest;
    if (SpareLists::capacity_of(size_class) < std::min(count - 1, per_manifest)) {
      manifest = take_full_manifest();
    }
    if (!manifest) {  // One of the chunks lists the others.
      // A taker must wait an epoch for the manifest itself, so one alone is better kept.
      if (std::min(count, allocator_.count(size_class)) < (stopping_ ? 1U : 2U)) return;
      manifest = allocator_.take(size_class);
      --count;
    }
    chunks.resize(std::min({count, allocator_.count(size_class), per_manifest,
                            SpareLists::capacity_of(manifest.size_class())}));
    std::ranges::generate(chunks, [&] { return allocator_.take(size_class); });
    count -= chunks.size();
    spares_.push(size_class, manifest, chunks);
  }
}

Chunk Heap::take_full_manifest() {
  constexpr SizeClass kClass = SpareLists::kFullManifest;
  if (!stopping_) return restock_and_allocate(kClass).chunk;
  // A closing client must not be left with more than it had.
  if (const Chunk own = allocator_.take(kClass)) return own;
  const rdma::Extent block = ask_for_block(kClass.bytes(), kClass);
  return block.start ? Chunk{block.start, kClass} : Chunk{};
}

void Heap::hand_everything_over() {
  if (epochs_.newest() == nullptr) epochs_.announce();
  const Time deadline = scheduler_.now() + kPatienceToStop;
  for (reclaim(); !retired_.empty() && scheduler_.now() < deadline; reclaim()) {
    scheduler_.pause(kRound);
  }
  const auto share_all = [this] {
    for (std::size_t index = 1; index < SizeClass::kCount; ++index) {
      share(SizeClass{index}, allocator_.count(SizeClass{index}));
    }
  };
  share_all();  // While the block can still yield manifests.
  allocator_.carve_from({});
  share_all();
  epochs_.withdraw();
}

}  // namespace pippin::kv
