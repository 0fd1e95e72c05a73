#pragma once

#include <exception>
#include <span>
#include <vector>

#include "kv/heap/change_log.h"
#include "kv/heap/epochs.h"
#include "sched/wait_list.h"

namespace pippin::kv {

/// Epoch-based reclamation for one core: it holds the chunks that the core has unlinked until no
/// client can still be reading them, and then gives them to its `Listener`.
///
/// A fiber of its own works in rounds of a millisecond, or longer among over 100 busy cores. Each
/// round advances the epoch if anything has been retired, reads the node's `GlobalState`, and
/// exchanges announcements with the other clients, as `Epochs` describes. The fiber sleeps while
/// the core has no operations.
class Reclaimer {
 public:
  /// The total size of some chunks, and the size of the largest.
  struct Freed {
    std::uint64_t bytes = 0;
    std::size_t largest = 0;
  };

  /// The owner of the memory. Its calls come from the reclaimer's fiber, and may park.
  class Listener {
   public:
    virtual ~Listener() = default;

    /// Is called before new operations may pin the epoch that was read with `state`.
    virtual void on_global_state(const GlobalState& state, bool was_idle) = 0;
    virtual void on_round() = 0;

    /// Nobody can be reading these any more. Some may be empty. This call must not park.
    virtual Freed on_reclaimed(std::span<const Chunk> chunks) = 0;

    /// When an idle reclaimer should do a round although no operation needs one.
    virtual Time next_round_when_idle() const = 0;
  };

  /// While one exists the core keeps its announcement, so others notice if the core stalls.
  class KeepAwake {
   public:
    /// Parks if the core has been idle.
    explicit KeepAwake(Reclaimer& reclaimer) : reclaimer_{reclaimer} {
      reclaimer.wait_for_announcement();
      ++reclaimer.kept_awake_;
    }
    KeepAwake(const KeepAwake&) = delete;
    KeepAwake& operator=(const KeepAwake&) = delete;
    ~KeepAwake() { --reclaimer_.kept_awake_; }

   private:
    Reclaimer& reclaimer_;
  };

  /// How often a fiber that waits for the reclaimer checks whether it should give up.
  static constexpr Duration kCheckInterval = std::chrono::milliseconds{10};

  /// Parks.
  Reclaimer(rdma::Connection& connection, const Root& root, Duration timeout, Listener& listener);

  void start();

  /// Makes every wait for a grace period throw `Errc::kCancelled`.
  void begin_to_stop();
  bool is_stopping() const { return is_stopping_; }

  /// Throws `Errc::kCancelled` after `begin_to_stop`. Long work calls it at each step.
  void check_not_stopping() const;

  /// No operation may be running. Parks.
  void stop() noexcept;

  /// Throws the error that has ended the reclaimer's fiber, if one has.
  void check_running() const {
    if (failure_) std::rethrow_exception(failure_);
  }

  /// Takes a record that this fiber has unlinked. The fiber must still hold its `Pin`.
  [[gnu::always_inline]] void retire(Chunk chunk) {
    retired_.push_back(chunk);
    retired_bytes_ += chunk.size();
  }

  /// The same for a table or node of an index. Caches may hold its address, so it is retired only
  /// together with a new `generation()`, which empties them.
  void retire_part(Chunk chunk) {
    dead_parts_.push_back(chunk);
    dead_part_bytes_ += chunk.size();
  }

  /// Under a `Pin`, an address inside an index is valid if this number has not changed since before
  /// the look-up that found the address.
  std::uint64_t generation() const { return generation_; }

  std::uint64_t rounds() const { return rounds_; }

  /// Makes a CAS on a chunk that was found under the caller's `Pin`, without waiting for it. The
  /// chunk is not reused until the CAS has completed. Parks only if the send queue is full.
  void swap_later(const rdma::Swap& swap);

  /// Whether a new `Pin` would not park.
  bool admits_pins() const { return epochs_.open() != nullptr; }

  /// Parks for a grace period: until every operation that is running now, on any client, has ended,
  /// and every client has read the `GlobalState`. Throws as `check_for_laggard` does.
  void await_grace() { await_passed(passed_.graces, ++graces_); }

  /// The two halves of a grace period that leaves out this core, for a caller that holds a `Pin`.
  std::uint64_t begin_grace();
  void await_grace_of_others(std::uint64_t grace) { await_passed(graces_of_others_, grace); }

  /// Whether another client had operations in the last round.
  bool are_others_busy() const { return are_others_busy_; }

  std::uint64_t busy_cores() const { return epochs_.busy_cores(); }

  // For snapshots.

  /// Whether a snapshot holds new operations back, and waits for the running ones to end.
  bool is_gated() const { return epochs_.open() != epochs_.newest(); }

  /// Parks until the gate is open. The caller must hold no `Pin`.
  void wait_at_gate();

  /// As `ChangeLog::note`.
  [[gnu::always_inline]] void note_commit(std::uint16_t store, SlotWord old, SlotWord next) {
    log_.note(store, old, next);
  }

  // For the heap.

  const GlobalState& global_state() const { return epochs_.global_state(); }

  /// Whether so much awaits reclamation that writers must wait.
  bool is_backlogged() const { return retired_bytes_ >= retired_limit_; }
  std::uint64_t retired_bytes() const { return retired_bytes_; }
  std::uint64_t retired_limit() const { return retired_limit_; }
  std::uint64_t dead_part_bytes() const { return dead_part_bytes_; }

  /// How many chunks have ever been retired, and how many of those have been reclaimed.
  std::uint64_t retired_count() const { return passed_.count + retired_.size(); }
  std::uint64_t reclaimed_count() const { return passed_.count; }

  /// Whether a chunk of at least this size has just been reclaimed, and more chunks are to come.
  bool is_reclaiming(std::size_t size) const;

  /// Reclaims the parts of indexes now, at the price of every client's caches. Parks.
  void reclaim_dead_parts();

  /// Forgets the chunks that a collection will free instead.
  void drop_if(FunctionRef<bool(Chunk)> is_collected);
  void drop_dead_parts();

  /// Parks until the next chunks are reclaimed, or for `longest`.
  void await_progress(Duration longest = kCheckInterval);

  /// Throws `Errc::kTimedOut` if a client that the node cannot cut off has held reclamation up for
  /// the whole time-out.
  void check_for_laggard() const;
  Duration timeout() const { return timeout_; }

 private:
  friend class Pin;

  /// Once no announcement is below `epoch`, the first `count` chunks that were ever retired are
  /// free, and the first `graces` grace periods are over.
  struct LimboBatch {
    Epochs::Epoch epoch = 0;
    std::uint64_t count = 0;
    std::uint64_t graces = 0;
    Time since{};
  };

  /// How long a client has held up the same batch, and how often the node was asked to cut it off.
  struct Stall {
    Epochs::Laggard laggard;
    Duration length{};
    unsigned expulsions = 0;
  };

  void wait_for_announcement();
  void await_passed(const std::uint64_t& passed, std::uint64_t grace);

  // These run on the reclaimer's fiber.
  void run();
  void work_until_idle();
  void do_round();
  Duration round_length() const;
  Epochs::Need need() const;
  void await_swaps();
  void adopt_global_state(bool was_idle);
  void deal_with_laggards(Epochs::Epoch oldest_of_others);
  void retire_dead_parts();
  void reclaim(const LimboBatch& batch);

  std::uint64_t retired_bytes_ = 0;
  std::uint64_t retired_limit_;
  std::uint64_t generation_ = 0;
  std::vector<Chunk> retired_;  // A chunk that was dropped leaves an empty one in its place.
  ChangeLog log_;
  Epochs epochs_;

  rdma::Connection& connection_;
  sched::Scheduler& scheduler_;
  const Root& root_;
  Duration timeout_;
  Listener& listener_;

  std::vector<Chunk> dead_parts_;
  std::uint64_t dead_part_bytes_ = 0;
  bool wants_dead_parts_ = false;

  std::vector<LimboBatch> limbo_;
  LimboBatch passed_;
  std::uint64_t graces_ = 0;
  std::uint64_t graces_of_others_ = 0;  // Those that only this core's own pins still hold up.
  Time last_reclaimed_at_{};
  std::size_t largest_last_reclaimed_ = 0;
  bool are_others_busy_ = false;
  bool has_unawaited_swaps_ = false;
  std::uint64_t unawaited_result_ = 0;
  std::uint64_t rounds_ = 0;
  Time next_full_reading_{};
  SnapshotWord::Phase snapshot_{};
  unsigned kept_awake_ = 0;

  Epochs::Epoch stalled_at_ = 0;
  std::vector<Stall> stalls_;
  bool is_awaited_ = false;  // A fiber has waited for the reclaimer since the last inquiry.
  Time next_inquiry_{};

  bool is_running_ = false;
  bool is_stopping_ = false;
  std::exception_ptr failure_;
  sched::WaitList sleeping_{scheduler_};
  sched::WaitList waiters_{scheduler_};
  sched::FiberSet fiber_;
};

/// While a pin exists, no chunk that its fiber finds in an index is reused.
class Pin {
 public:
  /// Takes the pin although a snapshot has closed the gate. A fiber that may already hold a pin
  /// needs that, or it would deadlock with the snapshot. It must change no slot while the gate is
  /// closed.
  struct PastTheGate {};

  /// Parks if the core has been idle, or while a snapshot begins.
  explicit Pin(Reclaimer& reclaimer) {
    if (reclaimer.epochs_.open() == nullptr) [[unlikely]]
      reclaimer.wait_at_gate();
    cohort_ = reclaimer.epochs_.open();
    ++cohort_->started;
  }
  Pin(Reclaimer& reclaimer, PastTheGate /*tag*/) {
    reclaimer.wait_for_announcement();
    cohort_ = reclaimer.epochs_.newest();
    ++cohort_->started;
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() { ++cohort_->ended; }

  /// A chunk that was found under one pin is not reused while another pin has the same epoch.
  Epochs::Epoch epoch() const { return cohort_->epoch; }

  /// Whether the pin holds back an epoch that the core could otherwise leave.
  bool is_stale(const Reclaimer& reclaimer) const { return cohort_ != reclaimer.epochs_.open(); }

 private:
  Epochs::Cohort* cohort_;
};

}  // namespace pippin::kv
