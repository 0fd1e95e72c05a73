#pragma once

#include <deque>
#include <string>
#include <vector>

#include "base/mapping.h"
#include "rdma/verb.h"
#include "rdma/verbs/core_port.h"
#include "rdma/verbs/watchdog.h"

namespace pippin::rdma::verbs {

/// A core's reliable queue pair to a memory node: turns verbs into work requests, and completions
/// into counts. Each of the core's connections to that node has a `Lane` of its own.
///
/// Verb `n` uses slot `n` of a ring. Each slot has a work request, permanently chained to the next
/// slot's, and a registered bounce area. The device touches the caller's memory only in a long
/// transfer. Any other verb's bytes are inlined or copied at `submit`, or copied back at `reap`.
class SendQueue final : CorePort::Receiver {
 public:
  /// One connection's verbs. If it is destroyed while any is in flight, the queue pair is destroyed
  /// too, since nothing else stops a verb. The other lanes then fail.
  class Lane {
   public:
    explicit Lane(SendQueue& queue) : queue_{queue} {}
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;
    ~Lane();

    bool is_idle() const { return completed_ == submitted_; }

    /// Tries the atomics on a word that nobody else uses, and learns the byte order of their
    /// results. Call before the queue's first other verb. Parks, cancellably.
    void try_atomics(RemoteAddress word);

    // As in `Transport`.
    void submit(Doorbell verbs);
    std::size_t reap();
    void register_memory(MutableBytes memory);
    bool prepare_to_sleep() noexcept;

   private:
    friend SendQueue;

    std::uint32_t key_of(const Verb& verb) const;

    SendQueue& queue_;
    std::uint64_t submitted_ = 0;
    std::uint64_t completed_ = 0;
    std::uint64_t reaped_ = 0;
    std::vector<Owned<ibv_mr>> buffers_;  // By address.
  };

  /// `url` names the node in error messages. The caller must still connect the queue pair. Parks.
  SendQueue(CorePort& port, const RemoteRegion& region, bool has_atomics, const Options& options,
            std::string url);

  ibv_qp& queue_pair() const { return pair_->handle(); }
  bool has_failed() const { return !failure_.empty(); }

  /// Destroys the queue pair. Every lane then throws this reason.
  void close(std::string why) noexcept;

 private:
  struct Slot {
    ibv_send_wr request;
    ibv_sge local;
    std::byte* result;  ///< Where the bounce area is copied on completion, if anywhere.
    Lane* lane;
  };

  /// Verbs for which other lanes have left no room yet.
  struct Waiting {
    Lane* lane;
    Doorbell verbs;
  };

  std::size_t room() const { return depth_ - (submitted_ - delivered_); }
  void send(Lane& lane, Doorbell verbs);
  void send_waiting();
  void advance();
  void complete(const ibv_wc& completion) noexcept override;
  int post(std::uint64_t first);
  int build(std::uint64_t first, ibv_qp_ex& builder);
  Slot& slot(std::uint64_t verb) { return slots_[verb & mask_]; }
  std::byte* bounce_area(const Slot& slot) const;
  void describe(const Verb& verb, Slot& slot) const;
  void place_local_bytes(const Verb& verb, Slot& slot) const;
  void deliver_result(const Slot& slot) const;

  std::uint64_t submitted_ = 0;
  std::uint64_t completed_ = 0;
  std::uint64_t delivered_ = 0;
  std::size_t depth_;
  std::deque<Waiting> waiting_;
  std::string failure_;
  ibv_wc_status first_error_ = IBV_WC_SUCCESS;
  std::vector<Slot> slots_;
  std::uint64_t mask_;
  RemoteRegion region_;
  bool results_are_swapped_ = false;

  CorePort& port_;
  std::string url_;
  std::chrono::milliseconds timeout_;
  Watchdog watchdog_;
  Mapping bounce_;
  Owned<ibv_mr> bounce_region_;
  // Declared last so that it is destroyed first, which stops the device from using the buffers.
  std::optional<CorePort::Pair> pair_;
};

}  // namespace pippin::rdma::verbs
